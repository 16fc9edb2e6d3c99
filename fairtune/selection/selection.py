"""Narrowing a sweep's trials by study and by setting."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairtune.core.errors import FairtuneError, InputError, match_name, quoted
from fairtune.data.values import unpacked
from fairtune.selection.trials import Trial
from fairtune.spec.model import DATA_PREFIX, StudySpec
from fairtune.spec.places import Place
from fairtune.store.rows import param_column

_VALUES_LISTED = 12


class NothingCompleteError(FairtuneError):
    """The error for a selection of trials of which none has all its seeds complete."""

    def __init__(self, message: str, trials: Sequence[Trial] = ()) -> None:
        super().__init__(message)
        self.trials = trials


def named_studies(studies: Mapping[str, StudySpec], names: Sequence[str]) -> dict[str, StudySpec]:
    """The studies of these names, or all if none is named."""
    chosen = [Place("--study").match("study", name, studies) for name in names]
    return {name: studies[name] for name in chosen or studies}


def matching(trials: list[Trial], where: Mapping[str, Any]) -> list[Trial]:
    """The trials that have these settings. Raises `InputError` if none does."""
    for written, wanted in where.items():
        key = _setting_named(written, trials)
        found = [trial.settings.get(key) for trial in trials]
        trials = [trial for trial, value in zip(trials, found, strict=True) if _same(value, wanted)]
        if not trials:
            present = list(dict.fromkeys(str(value) for value in found if value is not None))
            more = ", ..." if len(present) > _VALUES_LISTED else ""
            raise InputError(
                f"--where: {key}: no trial has {quoted(wanted)}; "
                f"they have {', '.join(present[:_VALUES_LISTED])}{more}"
            )
    return trials


def data_labels(groups: Sequence[Sequence[Trial]]) -> list[dict[str, Any]]:
    """For each group, the data settings that set it apart from the others."""
    if len(groups) == 1:
        return [{}]
    common = [
        {
            key: value
            for key, value in group[0].settings.items()
            if key.startswith(DATA_PREFIX)
            and all(each.settings.get(key) == value for each in group)
        }
        for group in groups
    ]
    return [
        {
            key: value
            for key, value in own.items()
            if any(other.get(key) != value for other in common)
        }
        for own in common
    ]


def _setting_named(written: str, trials: Sequence[Trial]) -> str:
    """The setting that a sweep file's key, with or without `params.`, or a column names."""
    keys = list(dict.fromkeys(key for trial in trials for key in trial.settings))
    by_column = {param_column(key): key for key in keys}
    if key := by_column.get(written) or by_column.get(param_column(written)):
        return key
    return Place("--where").match("setting", written.removeprefix("params."), keys)


def _same(value: object, wanted: object) -> bool:
    if isinstance(wanted, list | dict):
        return unpacked(value) == wanted
    if not isinstance(value, str):
        return value == wanted
    try:
        return bool(match_name("value", wanted, [value]))
    except ValueError:
        return False

"""From a sweep's name or file, and the options given with it, to its description."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from platformdirs import user_cache_dir

from fairtune.errors import InputError, quoted
from fairtune.plugins.importing import refuse_a_sweep_within_a_trainer
from fairtune.spec.columns import with_storable_settings
from fairtune.spec.forms import StudyForm, SweepForm
from fairtune.spec.layers import Layer, set_layers
from fairtune.spec.locate import locate
from fairtune.spec.model import SweepSpec
from fairtune.spec.places import Place, validate
from fairtune.spec.study import StudyDraft
from fairtune.spec.yaml_text import read_yaml

MAX_RUNS = 100_000
_MAX_NAME_BYTES = 200


def load_sweep(
    source: str | Path,
    *,
    name: str | None = None,
    assignments: Mapping[str, Any] | None = None,
    studies: Sequence[str] = (),
    trials: int | None = None,
    seeds: int | None = None,
    data_dir: str | Path | None = None,
) -> SweepSpec:
    """Raises `InputError` for any fault, also in a study that isn't among `studies`."""
    refuse_a_sweep_within_a_trainer()
    try:
        path = locate("sweeps", str(source))
    except ValueError as error:
        raise InputError(str(error)) from None
    top = read_sweep_form(path)
    name = _checked_name(path.stem if name is None else name)
    own_layers = _study_layers(top, path) or {name: []}
    options = [*set_layers(assignments or {}, own_layers), *_count_layers(trials, seeds)]

    drafts, runs = {}, 0
    for study, own in own_layers.items():
        applying = [layer for layer in options if layer.only_study in (None, study)]
        layers = [Layer(top, Place(str(path)), path.parent), *own, *applying]
        draft = StudyDraft(study, layers, _data_folder(data_dir))
        drafts[study] = draft
        runs += draft.runs
        if runs > MAX_RUNS:
            raise draft.place_of("space" if draft.is_grid else "trials").error(
                f"the sweep expands to {runs:,} runs or more; the limit is {MAX_RUNS:,}"
            )
    finished = {study: draft.finish() for study, draft in drafts.items()}
    resolved = with_storable_settings(finished, str(path))

    chosen = [Place("--study").match("study", each, resolved) for each in studies] or list(resolved)
    notices = list(dict.fromkeys(text for study in chosen for text in drafts[study].notices))
    if trials is not None and (grids := [study for study in chosen if resolved[study].is_grid]):
        notices.append(f"--trials doesn't apply to a grid, which runs whole: {', '.join(grids)}")
    return SweepSpec(
        name=name,
        source=str(path),
        description=top.description,
        studies={study: resolved[study] for study in chosen},
        notices=tuple(notices),
    )


def read_sweep_form(path: Path) -> SweepForm:
    return validate(SweepForm, read_yaml(path), Place(str(path)))


def _data_folder(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("FAIRTUNE_DATA") or user_cache_dir("fairtune")).expanduser()


def _study_layers(top: SweepForm, path: Path) -> dict[str, list[Layer]]:
    layers: dict[str, list[Layer]] = {}
    for key, written in top.studies.items():
        name, place = str(key), Place(str(path)) / "studies" / key
        if not _is_plain_name(name):
            raise place.error("a study's name must be short, printable text")
        form = validate(StudyForm, {} if written is None else written, place)
        layers[name] = [Layer(form, place, path.parent)]
    return layers


def _count_layers(trials: int | None, seeds: int | None) -> list[Layer]:
    for option, count in (("--trials", trials), ("--seeds", seeds)):
        if count is not None and not 1 <= count <= MAX_RUNS:
            raise InputError(f"{option}: must be from 1 to {MAX_RUNS:,}, got {count}")
    counts = {"trials": trials, "seeds": seeds and list(range(seeds))}
    return [
        Layer(StudyForm.model_validate({key: value}), Place(f"--{key}"), is_option=True)
        for key, value in counts.items()
        if value is not None
    ]


def _checked_name(name: str) -> str:
    """The name becomes a folder beside MLflow's files."""
    is_reserved = name.startswith((".", "mlflow.db", "mlflow-artifacts"))
    if is_reserved or not _is_plain_name(name) or "/" in name or "\\" in name:
        raise InputError(
            f"{quoted(name)} can't name a sweep's folder; give a plain name with --name"
        )
    return name


def _is_plain_name(name: str) -> bool:
    return bool(name.strip()) and name.isprintable() and len(name.encode()) <= _MAX_NAME_BYTES

"""The check that no study of a sweep trains on images that certify another's models."""

from collections.abc import Mapping

from fairtune.core.errors import InputError
from fairtune.core.spelling import spelled
from fairtune.spec.model import DATA_PREFIX, StudySpec, SweepSpec

_KEY = f"{DATA_PREFIX}reweighting"


def check_reweighting(sweep: SweepSpec, stored: Mapping[str, StudySpec]) -> None:
    """Raise `InputError` if studies of the same data, stored or new, differ in `reweighting`."""
    first_on: dict[str, StudySpec] = {}
    for study in {**stored, **sweep.studies}.values():
        first = first_on.setdefault(study.data_contents, study)
        theirs, own = (each.settings.get(_KEY, 0) for each in (first, study))
        if theirs != own:
            anew = f", and start a new sweep with {spelled('--name')}" if stored else ""
            raise InputError(
                f"{sweep.source}: {_KEY} is {theirs:g} in study {first.name} and {own:g} in study "
                f"{study.name}, so one would train on images that certify the other. Set it once "
                f"for all studies, in the sweep's own `data`{anew}"
            )

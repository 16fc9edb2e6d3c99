"""Loading a stored run's table again, for the questions that need its features."""

from typing import Any

from pydantic import ValidationError

from fairtune.data.dataset import Dataset
from fairtune.data.settings import TabularSettings
from fairtune.data.sources import SOURCES
from fairtune.errors import InputError
from fairtune.spec.model import DATA_PREFIX, StudySpec
from fairtune.spec.places import first_fault
from fairtune.spec.runs import split_settings
from fairtune.store.rows import Row, param_column

_loaded: dict[tuple[TabularSettings, str], Dataset] = {}


def data_settings(study: StudySpec, row: Row) -> dict[str, Any]:
    """A run's `data` keys. Empty if its trainer loads its own data."""
    swept = {
        key: each.as_written(row[param_column(key)])
        for key, each in study.space.items()
        if key.startswith(DATA_PREFIX)
    }
    return split_settings(study.settings | swept)[1]


def is_on_a_table(study: StudySpec) -> bool:
    """Whether the study's data has columns."""
    source = SOURCES.get(study.settings.get(f"{DATA_PREFIX}name", ""))
    return source is not None and issubclass(source, TabularSettings)


def table_of(study: StudySpec, row: Row) -> Dataset:
    """Load the table of a run that `is_on_a_table`. Raises `InputError` if it is gone or changed.

    Bags that fairtune would build are left out: they take time, and change no row.
    """
    written = data_settings(study, row)
    try:
        settings = SOURCES[written["name"]].model_validate(written).read_as(study.reading)
    except ValidationError as error:
        raise InputError(first_fault(error)[1]) from None
    assert isinstance(settings, TabularSettings)
    if settings.builds_bags:
        settings = settings.model_copy(update={"bags": "none"})
    if settings.contents_hash() != study.data_contents:
        raise InputError(f"{settings.title} has changed since the sweep")
    if (key := (settings, study.data_contents)) not in _loaded:
        # One command may ask several times, but a large table mustn't stay beside the next.
        _loaded.clear()
        _loaded[key] = settings.load()
    return _loaded[key]

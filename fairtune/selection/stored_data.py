"""Loading a stored run's data again, for the questions that need its features."""

from typing import Any

from pydantic import ValidationError

from fairtune.core.errors import InputError
from fairtune.data.dataset import Dataset
from fairtune.data.images.settings import ImageFileSettings
from fairtune.data.settings import DataSettings, ImageDataSettings, TabularSettings
from fairtune.data.sources import SOURCES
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
    return _has_source(study, TabularSettings)


def is_on_images(study: StudySpec) -> bool:
    """Whether the study's data is images."""
    return _has_source(study, ImageDataSettings)


def _has_source(study: StudySpec, kind: type[DataSettings]) -> bool:
    source = SOURCES.get(study.settings.get(f"{DATA_PREFIX}name", ""))
    return source is not None and issubclass(source, kind)


def table_of(study: StudySpec, row: Row) -> Dataset:
    """Load the table of a run that `is_on_a_table`. Raises `InputError` if it is gone or changed.

    Bags that fairtune would build are left out: they take time, and change no row.
    """
    settings = _source_of(study, row)
    assert isinstance(settings, TabularSettings)
    if settings.builds_bags:
        settings = settings.model_copy(update={"bags": "none"})
    if (key := (settings, study.data_contents)) not in _loaded:
        # One command may ask several times, but a large table mustn't stay beside the next.
        _loaded.clear()
        _loaded[key] = settings.load()
    return _loaded[key]


def data_of(study: StudySpec, row: Row) -> Dataset:
    """Load a run's table or images. Raises `InputError` if they are gone or changed."""
    return table_of(study, row) if is_on_a_table(study) else _source_of(study, row).load()


def split_fault_of(study: StudySpec, row: Row) -> str | None:
    """The `split_fault` of a run's data. Raises `InputError` if that is gone or changed."""
    if is_on_a_table(study):
        return table_of(study, row).split_fault
    settings = _source_of(study, row) if data_settings(study, row) else None
    if not isinstance(settings, ImageFileSettings):
        return None
    from fairtune.data.images.copies import copies_fault
    from fairtune.data.images.digests import digests_of

    listing = settings.listing()
    return listing.split_fault or copies_fault(listing, digests_of(listing.files))


def _source_of(study: StudySpec, row: Row) -> DataSettings:
    written = data_settings(study, row)
    try:
        settings = SOURCES[written["name"]].model_validate(written)
    except ValidationError as error:
        raise InputError(first_fault(error)[1]) from None
    if settings.contents_hash() != study.data_contents:
        raise InputError(f"{settings.title} has changed since the sweep")
    return settings

"""Opening a sweep's experiment, in bulk where it is local and through MLflow's client otherwise."""

from collections.abc import Mapping

from fairtune.store.folder import SweepFolder
from fairtune.tracking.connection import Expect, connect, database_path, local_uri, unwatched
from fairtune.tracking.experiment_ids import ExperimentLink, link_of
from fairtune.tracking.local import LocalExperiment, files_uri, has_known_schema, is_active
from fairtune.tracking.local_store import ensure_store, ensure_store_opens
from fairtune.tracking.records import Experiment
from fairtune.tracking.remote import RemoteExperiment, find_experiment


def open_experiment(
    folder: SweepFolder,
    uri: str | None,
    link: ExperimentLink,
    tags: Mapping[str, str],
    expect: Expect,
) -> Experiment:
    """The sweep's experiment, which is made or restored if need be."""
    if uri is not None:
        return RemoteExperiment(uri, link, tags, expect)
    results = folder.path.parent
    ensure_store(results)
    if has_known_schema(results):
        return LocalExperiment(folder, link, tags)
    ensure_store_opens(results)
    return RemoteExperiment(local_uri(results), link, tags, expect, files_uri(folder))


def existing_experiment(folder: SweepFolder, uri: str | None) -> Experiment | None:
    """The sweep's experiment, unless MLflow lacks it or a user has deleted it."""
    results, link = folder.path.parent, link_of(folder, uri)
    if uri is None:
        if not database_path(results).exists():
            return None
        if has_known_schema(results):
            return LocalExperiment(folder, link, {}) if is_active(folder, link) else None
        ensure_store_opens(results)
    uri = uri or local_uri(results)
    found = find_experiment(connect(uri), link)
    is_there = found and found.lifecycle_stage == "active"
    return RemoteExperiment(uri, link, {}, unwatched) if is_there else None

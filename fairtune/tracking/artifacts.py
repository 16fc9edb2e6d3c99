"""Logging the report. It goes with a run, since MLflow keeps files nowhere else."""

import sqlite3
from contextlib import closing
from pathlib import Path

from fairtune.store.folder import SweepFolder
from fairtune.store.rows import RowKey
from fairtune.tracking.connection import all_runs, artifacts_path, connect, database_path, local_uri
from fairtune.tracking.new_store import ensure_store
from fairtune.tracking.records import SWEEP_TAG, key_in_tags
from fairtune.tracking.ui import REPORT_TAG


def log_report(folder: SweepFolder, uri: str | None, key: RowKey, page: Path) -> str | None:
    """Returns the name of the run that now holds the page, or None if MLflow lacks that run."""
    results = folder.path.parent
    if uri is None:
        if not database_path(results).exists():
            return None
        ensure_store(results)
    client = connect(uri or local_uri(results))
    experiment = client.get_experiment_by_name(folder.name)
    if experiment is None:
        return None
    # A study's name is compared here, not in the filter, where its quotes would be read.
    own = f"tags.`{SWEEP_TAG}` = '{folder.manifest().id}'"
    trial = all_runs(
        client, experiment.experiment_id, f"{own} AND tags.`fairtune.trial` = '{key.trial}'"
    )
    run = next((each for each in trial if key_in_tags(each.data.tags) == key), None)
    if run is None:
        return None
    if uri is None:
        _keep_files_here(folder, run.info.run_id)
    client.log_artifact(run.info.run_id, str(page))
    holders = f"{own} AND tags.`{REPORT_TAG}` = 'true'"
    for earlier in list(all_runs(client, experiment.experiment_id, holders)):
        client.delete_tag(earlier.info.run_id, REPORT_TAG)
    client.set_tag(run.info.run_id, REPORT_TAG, "true")
    return str(run.info.run_name)


def _keep_files_here(folder: SweepFolder, run_id: str) -> None:
    """MLflow stores absolute paths, so a copy of the results would write into the original."""
    results = folder.path.parent
    place = (artifacts_path(results) / folder.name / run_id / "artifacts").as_uri()
    with closing(sqlite3.connect(database_path(results), timeout=30)) as database, database:
        database.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", [place, run_id])

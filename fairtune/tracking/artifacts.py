"""Logging the report. It goes with a run, since MLflow keeps files nowhere else."""

from pathlib import Path

from fairtune.environment import environment
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import RowKey
from fairtune.tracking.connection import all_runs, connect, database_path, local_uri
from fairtune.tracking.homes import home_of
from fairtune.tracking.local_store import ensure_store_opens
from fairtune.tracking.records import SWEEP_TAG, key_in_tags
from fairtune.tracking.remote import find_experiment
from fairtune.tracking.ui import REPORT_TAG


def log_report(folder: SweepFolder, uri: str | None, key: RowKey, page: Path) -> str | None:
    """Returns the name of the run that now holds the page, or None if MLflow lacks that run."""
    results = folder.path.parent
    if uri is None:
        if not database_path(results).exists():
            return None
        ensure_store_opens(results)
    client = connect(uri or local_uri(results))
    experiment = find_experiment(client, home_of(folder, uri))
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
    # Older releases of MLflow find a server's artifacts by this, and not by the client's address.
    with environment({"MLFLOW_TRACKING_URI": uri} if uri else {}):
        client.log_artifact(run.info.run_id, str(page))
    holders = f"{own} AND tags.`{REPORT_TAG}` = 'true'"
    for earlier in list(all_runs(client, experiment.experiment_id, holders)):
        client.delete_tag(earlier.info.run_id, REPORT_TAG)
    client.set_tag(run.info.run_id, REPORT_TAG, "true")
    return str(run.info.run_name)

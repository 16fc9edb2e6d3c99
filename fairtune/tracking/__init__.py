"""All that knows MLflow's tracking. MLflow itself is imported only when it is used."""

from fairtune.tracking.artifacts import log_report
from fairtune.tracking.background import mirroring
from fairtune.tracking.connection import (
    QUIET_ENVIRONMENT,
    database_path,
    import_mlflow,
    local_uri,
)
from fairtune.tracking.credentials import describe_failure
from fairtune.tracking.local_store import ensure_store_opens
from fairtune.tracking.mirror import Mirror, mirror_lock
from fairtune.tracking.options import check_experiment, check_uri, note_unused_variable
from fairtune.tracking.ui import runs_pages, server_command

__all__ = [
    "QUIET_ENVIRONMENT",
    "Mirror",
    "check_experiment",
    "check_uri",
    "database_path",
    "describe_failure",
    "ensure_store_opens",
    "import_mlflow",
    "local_uri",
    "log_report",
    "mirror_lock",
    "mirroring",
    "note_unused_variable",
    "runs_pages",
    "server_command",
]

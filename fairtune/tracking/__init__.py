"""All that knows MLflow's tracking. MLflow itself is imported only when it is used."""

from fairtune.tracking.artifacts import log_report
from fairtune.tracking.background import mirroring
from fairtune.tracking.connection import (
    QUIET_ENVIRONMENT,
    check_uri,
    database_path,
    import_mlflow,
    local_uri,
)
from fairtune.tracking.credentials import describe_failure
from fairtune.tracking.mirror import Mirror, mirror_lock
from fairtune.tracking.ui import runs_pages, server_command

__all__ = [
    "QUIET_ENVIRONMENT",
    "Mirror",
    "check_uri",
    "database_path",
    "describe_failure",
    "import_mlflow",
    "local_uri",
    "log_report",
    "mirror_lock",
    "mirroring",
    "runs_pages",
    "server_command",
]

"""All that knows MLflow's tracking. MLflow itself is imported only when it is used."""

from fairtune.tracking.artifacts import log_report
from fairtune.tracking.connection import (
    QUIET_ENVIRONMENT,
    check_uri,
    database_path,
    describe_failure,
    import_mlflow,
    local_uri,
)
from fairtune.tracking.mirror import Mirror, mirroring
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
    "mirroring",
    "runs_pages",
    "server_command",
]

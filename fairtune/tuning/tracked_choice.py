"""Showing a choice in MLflow. The results are whole without it, so a failure is only noted."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row
from fairtune.store.rule_log import model_id_of
from fairtune.tracking import ChosenRun, describe_failure, mark_choice
from fairtune.views.console import notice, say

LACKS_THE_RUN = "as MLflow lacks this sweep's runs; see `fairtune sync`"


@contextmanager
def failure_noted(what: str, uri: str | None) -> Iterator[None]:
    """Turn any failure of MLflow in the block into a note that `what` isn't logged."""
    try:
        yield
    except Exception as error:
        notice(f"{what} isn't logged to MLflow ({describe_failure(error, uri)})")


def announce_choice(folder: SweepFolder, uri: str | None, row: Row) -> ChosenRun | None:
    """Mark the chosen run in MLflow, and say where it is."""
    if run := mark_choice(folder, uri, row, model_id_of(row)):
        served = "" if uri else ", once `fairtune ui` runs"
        say(f"The chosen run in MLflow{served}: {run.link or run.id}")
    return run

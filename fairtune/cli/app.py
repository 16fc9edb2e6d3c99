"""The `fairtune` program."""

import atexit
import gc
import json
import sys
from typing import Annotated

import typer

from fairtune.cli import (
    audit,
    browse,
    cache,
    compare,
    export,
    gradcam,
    mlflow_commands,
    pareto,
    predict,
    report,
    sweep,
    train,
)
from fairtune.core.errors import FairtuneError
from fairtune.core.spelling import spelling

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(sweep.sweep)
app.command()(pareto.pareto)
app.command()(compare.compare)
app.command()(report.report)
app.command()(export.export)
app.command()(predict.predict)
app.command()(audit.audit)
app.command()(gradcam.gradcam)
app.command()(train.train)
app.command("list")(browse.list_sweeps)
app.command()(browse.status)
app.command()(cache.cache)
app.command()(mlflow_commands.sync)
app.command()(mlflow_commands.ui)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fairtune {version('fairtune')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Hyperparameter sweeps for fair machine learning. Start with: fairtune sweep fmil-adult"""


def main() -> None:
    """Run the command line, and show fairtune's own errors without a traceback."""
    # Collecting garbage during the imports, and again at exit, is a third of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A terminal that isn't UTF-8 can't show every name in a user's table.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with spelling(is_command=True):
            app(prog_name="fairtune")
    except FairtuneError as error:
        from fairtune.findings import StopError
        from fairtune.views.console import say

        if isinstance(error, StopError) and "--json" in sys.argv:
            print(json.dumps({"findings": [error.finding.to_json()]}, indent=1))
        say(f"Error: {error}", "red")
        sys.exit(error.exit_status)

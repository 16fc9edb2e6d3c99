"""`fairtune list` and `fairtune status`."""

import time

from fairtune.cli.options import ResultsDir, StoredSweep
from fairtune.core.errors import InputError


def list_sweeps(results: ResultsDir = None) -> None:
    """List the sweeps that can be run, and those that have results."""
    from fairtune.spec.load import read_sweep_form
    from fairtune.spec.yaml_files import available
    from fairtune.store.folder import results_path, sweep_folders
    from fairtune.views.console import show, show_table

    runnable = []
    for name, path in available("sweeps").items():
        try:
            description = " ".join(read_sweep_form(path).description.split())
        except InputError as error:
            description = f"Error: {error}"
        runnable.append([name, "built in" if path.is_absolute() else path, description])
    show_table("Sweeps", ["name", "from", "description"], runnable)
    show(f"\nSearch spaces: {', '.join(available('search_spaces'))}")

    stored = []
    for folder in sweep_folders(results_path(results)):
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(folder.updated()))
        try:
            stored.append([folder.name, len(folder.whole_runs()), updated])
        except InputError as error:
            stored.append([folder.name, f"Error: {error}", updated])
    if stored:
        show_table(f"Results in {results_path(results)}", ["name", "runs", "updated"], stored)
    else:
        show(f"No results in {results_path(results)} yet.")


def status(sweep: StoredSweep = None, results: ResultsDir = None) -> None:
    """Show how far a sweep has come, what it is training, and why any run failed."""
    from fairtune.store.folder import find_sweep, results_path
    from fairtune.store.in_training import read_running
    from fairtune.views.console import show
    from fairtune.views.progress import running_lines
    from fairtune.views.studies import show_standing

    folder = find_sweep(results_path(results), sweep)
    title = f"Sweep {folder.name} ({'running' if folder.is_running() else 'not running'})"
    show_standing(title, folder.manifest().studies, folder.whole_runs())
    if packs := read_running(folder):
        show("\nIn training", "bold")
        show("\n".join(running_lines(packs)))

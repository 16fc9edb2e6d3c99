"""`fairtune train`."""

from typing import Annotated

from typer import Option

from fairtune.cli.options import Assignments, DataDir, Source


def train(
    source: Source,
    assignments: Assignments = None,
    study: Annotated[str | None, Option(metavar="NAME", help="By default the first.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Train one run in this process, for debugging. Nothing is stored."""
    from fairtune.core.text import figure
    from fairtune.spec.layers import parse_assignments
    from fairtune.spec.load import load_sweep
    from fairtune.views.console import show_table

    spec = load_sweep(
        source,
        assignments=parse_assignments(assignments or [], "--set"),
        studies=[study] if study else [],
        data_dir=data_dir,
    )
    from fairtune.tuning.single import train_once

    by_split = train_once(spec)
    names = dict.fromkeys(name for metrics in by_split.values() for name in metrics)
    show_table(
        "Last epoch",
        ["metric", *by_split],
        [[name, *(figure(each.get(name)) for each in by_split.values())] for name in names],
    )

"""`fairtune export` and `fairtune predict`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairtune.cli.options import (
    Adjust,
    Against,
    ByGroup,
    Confidence,
    DataDir,
    Limits,
    Maximum,
    Metric,
    Minimum,
    ResultsDir,
    StoredSweep,
    Studies,
    Where,
)
from fairtune.errors import InputError


def export(
    to: Annotated[Path, Option(metavar="DIR", help="A new folder for the MLflow model.")],
    sweep: StoredSweep = None,
    run: Annotated[
        str | None,
        Option(metavar="ID", help="This run_id or model_id, instead of a choice under limits."),
    ] = None,
    metric: Metric = None,
    against: Against = None,
    maximum: Maximum = None,
    minimum: Minimum = None,
    limits: Limits = None,
    confidence: Confidence = None,
    studies: Studies = None,
    where: Where = None,
    adjust: Adjust = None,
    by_group: ByGroup = False,
    retrain: Annotated[
        bool, Option("--retrain", help="Train the run again if its weights are gone or damaged.")
    ] = False,
    results: ResultsDir = None,
    data_dir: DataDir = None,
) -> None:
    """Write the chosen run as an MLflow model, with a model card."""
    from fairtune.api import load
    from fairtune.report.console import say, show
    from fairtune.report.formats import figure
    from fairtune.report.fronts import certificate_text
    from fairtune.report.rule_words import rule_text
    from fairtune.spec.layers import parse_assignments

    stored = load(sweep, results=results)
    say(f"Sweep {stored.name}")
    exported = stored.export(
        to,
        run=run,
        metric=metric,
        against=against,
        max=maximum,
        min=minimum,
        limits=limits or [],
        confidence=confidence,
        studies=studies or [],
        where=parse_assignments(where or [], "--where"),
        adjust=adjust,
        by_group=by_group,
        retrain=retrain,
    )
    row = exported.row
    show(f"Run {exported.run_id}: study {row['study']}, trial {row['trial']}, seed {row['seed']}")
    if exported.rule:
        show(f"  model {exported.model_id}: {rule_text(exported.rule)}")
    names = dict.fromkeys([*exported.study.objectives, *exported.asked])
    for split, figures in exported.metrics.items():
        shown = (f"{name} {figure(figures[name])}" for name in names if name in figures)
        show(f"  {split + ':':5} {', '.join(shown)}")
    if exported.certificate:
        show(f"  {certificate_text(exported.certificate)}")
    show(f"Model: {to}, described in its MODEL_CARD.md")
    show(f"\nNext: fairtune predict {shlex.quote(str(to))} INPUT --to predictions.csv")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL_DIR", help="A folder from `fairtune export`.")],
    source: Annotated[
        Path,
        Argument(metavar="INPUT", help="A table; or an image, a folder or a table of images."),
    ],
    to: Annotated[Path, Option(metavar="FILE.csv", help="Gets one row for each input.")],
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this column, such as an id. Repeatable."),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet.")] = None,
    encoding: Annotated[
        str | None, Option(metavar="cp1252", help="Of a text file that isn't UTF-8.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="'.' or ',', where the file doesn't show it.")
    ] = None,
    results: ResultsDir = None,
    data_dir: DataDir = None,
) -> None:
    """Predict for raw rows or image files with an exported model."""
    from fairtune.export import predicting
    from fairtune.report.console import notice, say
    from fairtune.report.formats import counted
    from fairtune.store.files import write_durably

    if to.suffix.lower() != ".csv":
        raise InputError(f"--to: {to} must end in .csv")
    if to.exists() and source.exists() and to.samefile(source):
        raise InputError(f"--to: {to} is the input; name another file")
    found = predicting.predict(
        model,
        source,
        keep=keep or [],
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        notify=notice,
    )
    try:
        write_durably(to, predicting.as_csv(found))
    except OSError as error:
        raise InputError(f"--to: {to} can't be written: {error.strerror}") from None
    say(f"Wrote {counted(len(found), 'prediction')} to {to}")

"""From a stored run to an exported model's folder."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairtune.core.errors import FairtuneError, InputError, write_error
from fairtune.data.dataset import SHOWN
from fairtune.export.doubts import logged_certificate, warnings_about
from fairtune.export.package import save_mlflow_model
from fairtune.export.rule_packing import add_rule
from fairtune.export.verifying import fault_in_model
from fairtune.metrics import Interval, Metric
from fairtune.model.baseline import BASELINE_KEY, Baseline, Figure, blank_shares, group_baselines
from fairtune.model.model_file import WEIGHTS_FILE, ModelFile
from fairtune.rules.rule import Rule, has_rule
from fairtune.selection.defaults import adjusting_study
from fairtune.selection.evaluations import (
    counts_of,
    evaluation_of,
    own_numbers,
    run_figures,
    with_figures,
)
from fairtune.selection.names import MetricNames
from fairtune.selection.pareto import Pareto
from fairtune.selection.rule_figures import with_rule
from fairtune.selection.selection import named_studies
from fairtune.selection.stored_data import is_on_a_table, table_of
from fairtune.spec.places import Place
from fairtune.store.artifacts import gave_model, read_model_of
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row
from fairtune.store.rule_log import logged_rule
from fairtune.store.snapshot import Snapshot
from fairtune.views.card import CARD_FILE, Facts, model_card
from fairtune.views.card_columns import column_paragraphs
from fairtune.views.console import notice, warning
from fairtune.views.fronts import limits_text, why_no_choice

_NO_GROUPS_IN_IMAGES = "a rule by group reads a protected column, so only a table's model takes one"


def export(
    folder: SweepFolder,
    to: Path,
    run_id: str | None,
    choose: Callable[..., Pareto],
    options: Mapping[str, Any],
    retrain: bool,
) -> Facts:
    """Write a run, or else the one that `choose` picks under `pareto`'s `options`, into `to`."""
    # Checked before the choice, since a certification spends the audit data.
    if to.exists() and not (to.is_dir() and not any(to.iterdir())):
        raise InputError(f"--to: {to} exists already; remove it, or name a new folder")
    given = {
        name
        for name, value in options.items()
        if name != "metric" and value is not False and (value or value == 0)
    }
    if run_id is not None and given:
        raise InputError("--run names the run, so leave out the options that choose one")
    stored = Snapshot(folder)
    if run_id is not None:
        facts = _named(stored, run_id, options.get("metric"), options.get("adjust"))
        return _write(stored, facts, to, retrain)
    names = options.get("studies") or ()
    studies = named_studies(stored.manifest.studies, [names] if isinstance(names, str) else names)
    adjusting = adjusting_study(studies.values())
    if not given & {"max", "min", "limits"} and not (adjusting and adjusting.limits):
        raise InputError(
            "say which model to export: give a limit, like --max 0.05, or --run RUN_ID"
        )
    rows = [row for row in stored.rows if row["study"] in studies]
    if rows and not any(gave_model(studies[row["study"]], row) for row in rows):
        raise InputError(
            f"{folder.name}: your own trainer returns predictions and no model to export. Have it "
            "call run.keep(model), or save its model under run.id, which `fairtune pareto` names "
            "for the choice"
        )
    if options.get("by_group") and not all(map(is_on_a_table, studies.values())):
        raise InputError(_NO_GROUPS_IN_IMAGES)
    found = choose(**options)
    # Read again, since a running sweep may have stored the choice meanwhile.
    stored = Snapshot(folder)
    return _write(stored, _chosen(stored, found), to, retrain)


def _chosen(stored: Snapshot, found: Pareto) -> Facts:
    for text in found.notices:
        notice(text)
    if found.choice is None:
        raise FairtuneError(why_no_choice(found))
    row = _row_of(stored, found.choice.run_id, found.choice.study)
    rule = Rule.from_json(found.choice.rule) if found.choice.rule else None
    facts = _facts(stored, row, rule, found.question.records)
    chosen_as = f"the best {found.against} on val with {limits_text(found)}"
    certificate = found.certificate or facts.certificate
    return replace(facts, chosen_as=chosen_as, certificate=certificate, warnings=found.warnings)


def _row_of(stored: Snapshot, run_id: str, study: str | None) -> Row:
    """The row of the run whose id starts so. Raises `InputError` if it has no model to export."""
    row = stored.complete_row(run_id, study)
    if not row["deployable"]:
        raise InputError(f"run {row['run_id']} needs the bias as an input, so it can't be exported")
    if not gave_model(spec := stored.manifest.studies[row["study"]], row):
        raise InputError(
            f"run {row['run_id']} (study {row['study']}, trial {row['trial']}, seed {row['seed']}) "
            f"is from {spec.trainer}, which returns predictions and no model to export. Have the "
            "trainer call run.keep(model), or save its model under run.id"
        )
    return row


def _named(stored: Snapshot, written: str, metric: str | None, adjust: bool | None) -> Facts:
    """The facts of a model id, or of a run id."""
    rule = None
    if has_rule(written := written.strip().lower()):
        rule = logged_rule(stored.folder, written)
    row = _row_of(stored, written.rpartition("-")[0] if rule else written, None)
    study = stored.manifest.studies[row["study"]]
    if rule is None and study.adjust and adjust is None:
        warning(
            f"run {row['run_id']} is exported without a decision rule, so it needn't meet any "
            "limit; --run also takes the model_id that `fairtune pareto` prints"
        )
    names = MetricNames(stored, [row])
    with Place("--metric").blamed():
        asked = [names.name_of(metric)] if metric else []
    facts = _facts(stored, row, rule, {name: names.catalog[name] for name in asked})
    warnings = warnings_about(stored, facts.row, metric)
    for text in warnings:
        notice(text)
    return replace(facts, warnings=warnings)


def _facts(stored: Snapshot, row: Row, rule: Rule | None, asked: Mapping[str, Metric]) -> Facts:
    counts = stored.counts([row["run_id"]])[row["run_id"]]
    if rule:
        row = with_rule(stored, with_figures(stored, [row], asked)[0], rule, asked)
        counts = {split: counts_of(stored, row, split) for split in SHOWN}
    figures, intervals = run_figures(stored, row, asked)
    return Facts(
        sweep=stored.folder.name,
        study=stored.manifest.studies[row["study"]],
        row=row,
        metrics=figures,
        intervals=intervals,
        asked=list(asked),
        counts=counts,
        train_size=int(stored.train_counts(row["run_id"]).sum()),
        certificate=logged_certificate(stored, row),
    )


def _fault_in_weights(stored: Snapshot, facts: Facts) -> str | None:
    """Why the run's stored weights can't be exported, if they can't."""
    path, kept = stored.folder.model_path(facts.run_id), facts.study.keep_models
    if not path.exists():
        why = f"weren't kept (keep_models: {kept})" if kept != "all" else f"aren't in {path}"
        return f"the weights of run {facts.run_id} {why}"
    try:
        read_model_of(stored.folder, facts.row)
        model = ModelFile.read(path).with_paths_of(facts.study.settings)
    except InputError as error:
        return str(error)
    fault = fault_in_model(stored, stored.complete_row(facts.run_id, facts.study.name), model)
    return fault and f"{path}: {fault}"


def _write(stored: Snapshot, facts: Facts, to: Path, retrain: bool) -> Facts:
    folder, run_id = stored.folder, facts.run_id
    fault = _fault_in_weights(stored, facts)
    if fault and not retrain:
        again = ["fairtune", "export", facts.sweep, "--run", facts.model_id, "--retrain"]
        command = shlex.join([*again, "--to", str(to), "--results", str(folder.path.parent)])
        raise InputError(f"{fault}. To train it again: {command}")
    try:
        to.absolute().parent.mkdir(parents=True, exist_ok=True)
        # Built beside its place and then moved, so that a failure leaves no half of a model.
        with tempfile.TemporaryDirectory(dir=to.absolute().parent, prefix=".export-") as scratch:
            weights, built = Path(scratch, WEIGHTS_FILE), Path(scratch, "model")
            if fault:
                facts = _retrained(stored, facts, weights)
            else:
                shutil.copyfile(folder.model_path(run_id), weights)
            if facts.rule and facts.rule.by_group and not is_on_a_table(facts.study):
                raise InputError(_NO_GROUPS_IN_IMAGES)
            if facts.rule:
                add_rule(weights, stored, facts.row, facts.rule)
            model = ModelFile.read(weights).bundled(weights, facts.study.settings)
            certificate = facts.certificate and asdict(facts.certificate)
            metadata = {"sweep": facts.sweep, "run_id": run_id, "certificate": certificate}
            metadata[BASELINE_KEY] = _baseline(stored, facts).model_dump(mode="json")
            save_mlflow_model(built, weights, model, metadata | {"model_id": facts.model_id})
            card = model_card(facts, model, column_paragraphs(stored, facts.row, model))
            (built / CARD_FILE).write_text(card, encoding="utf-8")
            built.replace(to)
    except OSError as error:
        raise write_error(error, f"--to: {to} can't be written: {error.strerror}") from None
    return facts


def _baseline(stored: Snapshot, facts: Facts) -> Baseline:
    """The figures on test that the card shows too, and train's blanks if the table is at hand."""
    scores, intervals, blank = None, dict[str, Interval](), {}
    if not facts.is_another_model:
        scores, intervals = evaluation_of(stored, facts.row, "test", []).scores, {**facts.intervals}
    with suppress(InputError):
        blank = blank_shares(table_of(facts.study, facts.row)) if is_on_a_table(facts.study) else {}
    metrics = {
        name: Figure(value, intervals.get(name))
        for name, value in facts.metrics["test"].items()
        if value is not None and name not in own_numbers(facts.row)
    }
    return Baseline(
        metrics=metrics,
        groups=group_baselines(facts.counts["test"], scores),
        blank=blank,
        data_contents=facts.study.data_contents,
    )


def _retrained(stored: Snapshot, facts: Facts, weights: Path) -> Facts:
    """Train the run again. If rounding leads to another model, that one isn't certified."""
    from fairtune.export.retraining import train_again

    trained, metrics = train_again(stored, facts.row, weights)
    if facts.rule:
        new, old = trained.scores["val"].score, stored.scores(facts.row, "val").score
        if np.array_equal(np.asarray(new), np.asarray(old)):
            return facts
        raise FairtuneError(
            f"trained again, run {facts.run_id} doesn't give the scores that its rule was fitted "
            "to, as rounding differs between machines; sweep again with --name"
        )
    if all(
        np.array_equal(trained.counts[split].instances, recorded.instances)
        for split, recorded in facts.counts.items()
    ):
        return facts
    lost = ", and the certificate doesn't cover it" if facts.certificate else ""
    notice(
        "trained again, the model doesn't give the recorded counts, as rounding differs between "
        f"machines; its card has its own figures{lost}"
    )
    return replace(
        facts, metrics=metrics, counts=trained.counts, certificate=None, is_another_model=True
    )

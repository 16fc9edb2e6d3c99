"""How the search went: which settings mattered, and how fast the fronts grew."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from fairtune.core.text import figure, settings_text, study_label
from fairtune.selection.findings import Findings
from fairtune.selection.fronts import comparable_groups, rankable
from fairtune.selection.history import hypervolume_history
from fairtune.selection.trials import Trial, by_study
from fairtune.spec.model import Dimension, Point
from fairtune.views.charts import Chart, Panel, Series, colour, dodged
from fairtune.views.front_chart import MAX_PANEL_ROWS
from fairtune.views.page import Block, Text
from fairtune.views.tables import Cell, Estimate, Table

Importances = Callable[
    [Mapping[str, Dimension], Sequence[Point], Sequence[float]], dict[str, float]
]
"""From a space, its points and their costs to each setting's share."""

_FEWEST_TRIALS = 8
_MOST_TRIALS = 2000


def importance_blocks(findings: Findings, importances: Importances) -> Iterator[Block]:
    """Each setting's importance for each objective, in studies that are large enough."""
    shares: dict[str, dict[str, dict[str, float]]] = {}
    for name, trials in by_study(findings.question.trials).items():
        study = trials[0].study
        objectives = study.searched.objectives
        groups = comparable_groups(rankable(trials, objectives), objectives)
        ranked = [trial for group in groups for trial in group]
        if len(study.space) > 1 and len(ranked) >= _FEWEST_TRIALS and not study.best_of:
            shares[name] = _shares(ranked[:: 1 + (len(ranked) - 1) // _MOST_TRIALS], importances)
    shares = {name: by_metric for name, by_metric in shares.items() if by_metric}
    if not shares:
        yield Text(
            f"Ranking settings takes a study of {_FEWEST_TRIALS}+ trials that varies several, "
            "with scores that differ."
        )
        return
    metrics = list(dict.fromkeys(metric for each in shares.values() for metric in each))
    panels, rows = [], list[list[Cell]]()
    for name, by_metric in shares.items():
        keys = list(findings.studies[name].space)
        width = 0.7 / len(by_metric)
        series = [
            Series(
                metric,
                dodged(len(keys), index, len(by_metric), width),
                [share[key] for key in keys],
                "bars",
                colour(metrics.index(metric)),
                hover=[f"{key}, for {metric}: {figure(share[key])}" for key in keys],
                width=width,
            )
            for index, (metric, share) in enumerate(by_metric.items())
        ]
        panels.append(Panel(f"Study {name}", "", "share", series, categories=keys, y_span=(0, 1)))
        rows += [
            [name, key, *(Estimate(by_metric.get(metric, {}).get(key)) for metric in metrics)]
            for key in keys
        ]
    note = (
        "How much each setting sets a study's best quarter of trials on val apart from the rest "
        f"(Optuna's PED-ANOVA, on at most {_MOST_TRIALS:,} trials). Few trials give rough shares."
    )
    yield Chart("importances", "Importance for each objective", panels, note, most_columns=3)
    yield Table(
        "importances", "Importances, in figures", ["study", "setting", *metrics], rows, folded=True
    )


def _shares(trials: Sequence[Trial], importances: Importances) -> dict[str, dict[str, float]]:
    study, points = trials[0].study, [trial.swept_settings for trial in trials]
    shares = {}
    for metric, direction in study.searched.objectives.items():
        costs = [(-1 if direction == "max" else 1) * (trial.val[metric] or 0) for trial in trials]
        # Where every trial scores the same, no setting has a share.
        if len(set(costs)) > 1:
            shares[metric] = importances(study.space, points, costs)
    return shares


def hypervolume_blocks(findings: Findings) -> Iterator[Block]:
    """Each study's hypervolume, by training time and by trials."""
    pareto, question, names = findings.pareto, findings.question, list(findings.studies)
    if any(study.hypervolume is None for study in pareto.studies):
        yield Text(f"There is no hypervolume: {pareto.against} or {pareto.metric} is no fraction.")
        return
    panels = []
    for comparison in pareto.comparisons[:MAX_PANEL_ROWS]:
        by_time, by_trials = [], []
        # Rules are fitted once, after the search, so an adjusted front has no history.
        plain = (trial for trial in comparison.trials if not question.adjusts(trial.study))
        for name, trials in by_study(plain).items():
            done, seconds, volumes = zip(
                *hypervolume_history(trials, question.objectives, question.catalog), strict=True
            )
            reference = trials[0].study.reference
            label, ink = study_label(name, reference), colour(names.index(name))
            style = "steps" if len(done) > 1 else "points"
            by_time.append(Series(label, seconds, volumes, style, ink, reference))  # type: ignore[arg-type]
            by_trials.append(Series(label, done, volumes, style, ink, reference))  # type: ignore[arg-type]
        title = settings_text(comparison.data)
        if by_time:
            panels.append(Panel(title, "seconds of training", "val hypervolume", by_time))
            panels.append(Panel(title, "trials", "", by_trials))
    if not panels:
        return
    note = "A line that is still rising suggests that more trials would find better trade-offs."
    yield Chart(
        "hypervolume", f"Hypervolume of {pareto.against} against {pareto.metric}", panels, note
    )

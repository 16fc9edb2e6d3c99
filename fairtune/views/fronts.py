"""Pareto fronts as terminal tables."""

from collections.abc import Sequence

from fairtune.core.text import counted, figure, figure_within, settings_text, study_label
from fairtune.rules.rule import Rule
from fairtune.selection.candidates import Candidate
from fairtune.selection.certificate import certificate_text, percent
from fairtune.selection.floor import Floor
from fairtune.selection.pareto import Comparison, Pareto
from fairtune.selection.usefulness import advice_on_rare_labels
from fairtune.views.console import show, show_table
from fairtune.views.rule_words import rule_text
from fairtune.views.tables import Table

_MOST_SHOWN = 12


def show_pareto(pareto: Pareto, whole: bool = False) -> None:
    """Print the choice and a short front or, if `whole`, all fronts and each study's summary."""
    show(f"Sweep {pareto.sweep}", "bold")
    if pareto.description:
        show(pareto.description.strip())
    if lines := choice_lines(pareto):
        show(f"\n{lines[0]}", "bold")
        show("\n".join(f"  {line}" for line in lines[1:]))
    for comparison in pareto.comparisons:
        if whole or not comparison.front:
            _show_studies(pareto, comparison)
        if comparison.front:
            _show(front_table(comparison, pareto, whole))
        floor = comparison.floor
        show(f"\nAlways predicting {floor.predicts}: {_scores_text(pareto, floor)}")
    if not whole and (len(pareto.studies) > 1 or len(pareto.front) > _MOST_SHOWN):
        show("Add --all for every model on the front, the references, and each study's summary.")


def choice_lines(pareto: Pareto) -> list[str]:
    """The choice in words, after a heading. Empty if there is none."""
    if (choice := pareto.choice) is None:
        return []
    kind = "Certified choice" if pareto.certificate else "Choice"
    lines = [f"{kind} for {limits_text(pareto)}: study {choice.study}, trial {choice.trial}"]
    if choice.swept:
        lines.append(settings_text(choice.swept_settings))
    scores = _scores_text(pareto, choice)
    if pareto.certificate or choice.rule:
        lines += [scores, f"seed {choice.seed}, run {choice.run_id}"]
    else:
        lines.append(f"{scores} (mean of {counted(choice.n_seeds, 'seed')})")
        lines.append(f"best seed within the limits: {choice.seed}, run {choice.run_id}")
    if choice.rule:
        lines.append(f"model {choice.model_id}: {rule_text(Rule.from_json(choice.rule))}")
    if pareto.certificate:
        lines.append(certificate_text(pareto.certificate))
    return lines


def front_table(comparison: Comparison, pareto: Pareto, whole: bool = False) -> Table:
    """The pooled front on one set of data: the choice, and others spread evenly along it."""
    title = f"Front of {pareto.against} against {pareto.metric}, found on val{_on(comparison)}"
    front = comparison.front
    if not whole and len(front) > _MOST_SHOWN:
        step = (len(front) - 1) / (_MOST_SHOWN - 1)
        places = {round(step * each) for each in range(_MOST_SHOWN)}
        front = [each for at, each in enumerate(front) if at in places or _is_chosen(each, pareto)]
        title += f" ({len(front)} of its {len(comparison.front)} models)"
    return _table(title, front, pareto)


def limits_text(pareto: Pareto) -> str:
    """The question's limits, as they are written."""
    return " and ".join(map(str, pareto.limits))


def why_no_choice(pareto: Pareto) -> str:
    """Say why no model was chosen."""
    if not pareto.front:
        return "every selected study is a reference, and a reference is never chosen"
    if pareto.shortfall and pareto.question.confidence:
        return (
            f"no model can be certified for {limits_text(pareto)} with "
            f"{percent(pareto.question.confidence)} confidence: {pareto.shortfall.reason}"
        )
    return (
        f"no model meets {limits_text(pareto)} on val, leaving aside references, constant "
        "predictors, models that one of those beats, and models that need the bias as an input"
        + advice_on_rare_labels(pareto.contenders[0].floor, pareto.question)
    )


def _on(comparison: Comparison) -> str:
    return f", on {settings_text(comparison.data)}" if comparison.data else ""


def _show_studies(pareto: Pareto, comparison: Comparison) -> None:
    on_data = _on(comparison)
    show_table(
        f"Studies{on_data}",
        ["study", "trials", "on its front", "val hypervolume"],
        [
            [
                study_label(each.study, each.reference),
                each.n_trials,
                len(each.front),
                "-" if each.hypervolume is None else f"{each.hypervolume:.4f}",
            ]
            for each in comparison.studies
        ],
    )
    for study in comparison.studies:
        if study.reference:
            _show(_table(f"Front of the reference {study.study}{on_data}", study.front, pareto))


def _show(table: Table) -> None:
    show_table(table.title, table.headers, table.rows)


def _table(title: str, front: Sequence[Candidate], pareto: Pareto) -> Table:
    metrics = pareto.question.metrics
    headers = [f"val {name}" for name in metrics] + [f"test {name} (95%)" for name in metrics]
    return Table(
        "front",
        title,
        ["study", "trial", *headers, "settings"],
        [
            [
                member.study,
                member.trial,
                *(figure(member.val.get(name)) for name in metrics),
                *(_test_text(member, name) for name in metrics),
                " ".join([_identity(member), *_remarks(member, pareto)]).strip(),
            ]
            for member in front
        ],
    )


def _test_text(scored: Candidate | Floor, metric: str) -> str:
    bounds = scored.test_interval.get(metric) if isinstance(scored, Candidate) else None
    return figure_within(scored.test.get(metric), bounds)


def _identity(member: Candidate) -> str:
    return f"model {member.model_id}" if member.rule else settings_text(member.swept_settings)


def _is_chosen(member: Candidate, pareto: Pareto) -> bool:
    return pareto.choice is not None and member.is_same_as(pareto.choice)


def _remarks(member: Candidate, pareto: Pareto) -> list[str]:
    remarks = {
        "(choice)": _is_chosen(member, pareto),
        "(constant)": member.constant,
        "(needs the bias as an input)": not member.deployable,
    }
    return [remark for remark, applies in remarks.items() if applies]


def _scores_text(pareto: Pareto, scored: Candidate | Floor) -> str:
    metrics = pareto.question.metrics
    val = ", ".join(f"{name} {figure(scored.val.get(name))}" for name in metrics)
    test = ", ".join(f"{name} {_test_text(scored, name)}" for name in metrics)
    return f"val {val}; test {test}"

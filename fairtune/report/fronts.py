"""Pareto fronts as terminal tables."""

from collections.abc import Sequence

from fairtune.analysis.floor import Floor
from fairtune.analysis.pareto import Candidate, Comparison, Pareto
from fairtune.report.console import show, show_table
from fairtune.report.formats import counted, figure, settings_text


def show_pareto(pareto: Pareto) -> None:
    show(f"Sweep {pareto.sweep}", "bold")
    if pareto.description:
        show(pareto.description.strip())
    for comparison in pareto.comparisons:
        _show_comparison(pareto, comparison)
    if pareto.choice is None:
        return
    choice = pareto.choice
    show(f"\nChoice for {limits_text(pareto)}: study {choice.study}, trial {choice.trial}", "bold")
    if choice.swept:
        show(f"  {_swept_text(choice)}")
    show(f"  {_scores_text(pareto, choice)} (mean of {counted(choice.n_seeds, 'seed')})")
    show(f"  best seed within the limits: {choice.seed}, run {choice.run_id}")


def limits_text(pareto: Pareto) -> str:
    return " and ".join(map(str, pareto.limits))


def why_no_choice(pareto: Pareto) -> str:
    if not pareto.front:
        return "every selected study is a reference, and a reference is never chosen"
    return (
        f"no model meets {limits_text(pareto)} on val, leaving aside references, constant "
        "predictors, models that one of those beats, and models that need the bias as an input"
    )


def _show_comparison(pareto: Pareto, comparison: Comparison) -> None:
    on_data = f", on {settings_text(comparison.data)}" if comparison.data else ""
    show_table(
        f"Studies{on_data}",
        ["study", "trials", "on its front", "val hypervolume"],
        [
            [
                each.study + (" (reference)" if each.reference else ""),
                each.n_trials,
                len(each.front),
                f"{each.hypervolume:.4f}",
            ]
            for each in comparison.studies
        ],
    )
    for study in comparison.studies:
        if study.reference:
            _show_front(f"Front of the reference {study.study}{on_data}", study.front, pareto)
    if comparison.front:
        title = f"Front of {pareto.against} against {pareto.metric}, found on val{on_data}"
        _show_front(title, comparison.front, pareto)
    floor = comparison.floor
    show(f"\nAlways predicting {floor.predicts}: {_scores_text(pareto, floor)}")


def _show_front(title: str, front: Sequence[Candidate], pareto: Pareto) -> None:
    columns = [(split, name) for split in ("val", "test") for name in _metrics(pareto)]
    show_table(
        title,
        ["study", "trial", *(f"{split} {name}" for split, name in columns), "settings"],
        [
            [
                member.study,
                member.trial,
                *(figure(getattr(member, split).get(name)) for split, name in columns),
                " ".join([_swept_text(member), *_remarks(member, pareto)]).strip(),
            ]
            for member in front
        ],
    )


def _metrics(pareto: Pareto) -> list[str]:
    limited = [limit.metric for limit in pareto.limits]
    return list(dict.fromkeys([pareto.against, pareto.metric, *limited]))


def _remarks(member: Candidate, pareto: Pareto) -> list[str]:
    choice = pareto.choice
    remarks = {
        "(choice)": choice and (member.study, member.trial) == (choice.study, choice.trial),
        "(constant)": member.constant,
        "(needs the bias as an input)": not member.deployable,
    }
    return [remark for remark, applies in remarks.items() if applies]


def _swept_text(member: Candidate) -> str:
    return settings_text({key: member.params[key] for key in member.swept})


def _scores_text(pareto: Pareto, scored: Candidate | Floor) -> str:
    return "; ".join(
        f"{split} " + ", ".join(f"{name} {figure(metrics.get(name))}" for name in _metrics(pareto))
        for split, metrics in (("val", scored.val), ("test", scored.test))
    )

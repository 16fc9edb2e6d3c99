"""How a sweep with decision rules ends: the choice in plain words, and the next command."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fairtune.core.errors import FairtuneError
from fairtune.metrics.limits import Limit
from fairtune.selection.evaluations import counts_of
from fairtune.selection.findings import USUAL_GAP, best_within, blind_to_groups
from fairtune.selection.options import Options
from fairtune.selection.pareto import Pareto, find_fronts, with_choice
from fairtune.selection.question import ask
from fairtune.selection.trials import Trial
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import SPLIT_FAULT
from fairtune.store.rule_log import model_id_of
from fairtune.store.snapshot import Snapshot
from fairtune.views.console import notice, show, warning
from fairtune.views.fronts import why_no_choice
from fairtune.views.group_words import label_of, rates_in_words
from fairtune.views.rule_words import rule_text
from fairtune.views.sections.words import amount, figures_on_test, limits_in_words


def show_choice(folder: SweepFolder, results: Path | None = None) -> None:
    """Print the choice under the sweep's own limits. `results` is the option as it was given."""
    there = ["--results", str(results)] if results else []

    def command(name: str, *options: str) -> str:
        return shlex.join(["fairtune", name, folder.name, *options, *there])

    stored = Snapshot(folder)
    try:
        found = with_choice(find_fronts(stored, ask(stored, Options(""))), stored)
    except FairtuneError as error:
        notice(f"the runs are stored, but no model is chosen: {error}")
        show(f"\nNext: {command('pareto')}")
        return
    for text in found.notices:
        notice(text)
    is_one_pool = len(found.contenders) == 1
    best = _best(found, found.limits) if is_one_pool else None
    if best:
        show(f"\n{_headline(found, best)}", "bold")
        for line in _account(found, best, stored):
            show(f"  {line}")
    elif found.limits:
        warning(why_no_choice(found))
    if best and found.limits:
        certified = ["--confidence", "0.95"] if _can_be_certified(best) else []
        show(f"\nNext: {command('export', *certified, '--to', 'model')}")
    else:
        is_gap = found.question.catalog[found.metric].is_gap and not found.limits
        show(f"\nNext: {command('pareto', *(['--max', str(USUAL_GAP)] if is_gap else []))}")
    if best and not found.limits:
        show(f"  or: {command('export', '--run', model_id_of(best.rows[0]), '--to', 'model')}")
    show(f"  or: {command('report')}")


def _best(found: Pareto, limits: Sequence[Limit]) -> Trial | None:
    """The choice under these limits. Without any, its rule takes no account of groups."""
    [comparison] = found.contenders
    pool = comparison.pool if limits else blind_to_groups(comparison.pool)
    return best_within(replace(comparison, pool=pool), found.question, limits)


def _headline(found: Pareto, best: Trial) -> str:
    catalog = found.question.catalog
    lead = f"The best model in {catalog[found.against].words}"
    if not found.limits:
        return f"{lead}, since no limit was given"
    return f"{lead} that keeps {limits_in_words(found.limits, catalog)} on the validation rows"


def _account(found: Pareto, best: Trial, stored: Snapshot) -> Iterator[str]:
    against, comparison = found.question.records[found.against], found.contenders[0]
    yield f"{figures_on_test(found.question, best.test)} Test played no part in choosing it."
    floor = amount(against, comparison.floor.test.get(found.against))
    beside = f"always predicting {comparison.floor.predicts} gives {floor}"
    if found.limits and (free := _best(found, [])):
        beside = f"no limit gives {amount(against, free.test.get(found.against))}, and {beside}"
    yield f"In {against.words}, {beside}."
    if best.rule:
        yield from rates_in_words(counts_of(stored, best.rows[0], "test"), label_of(best.study))
        yield f"Model {model_id_of(best.rows[0])} uses {rule_text(best.rule)}."
    if found.limits:
        remedy = "; --confidence picks one that is certified not to"
        yield f"On new data it may break the limit{remedy if _can_be_certified(best) else ''}."


def _can_be_certified(trial: Trial) -> bool:
    return not trial.rows[0].get(SPLIT_FAULT)

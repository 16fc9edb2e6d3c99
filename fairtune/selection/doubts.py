"""Warnings that go with a choice: the ways in which it may not be what the user is after."""

from collections.abc import Iterable, Iterator

from fairtune.core.errors import Caution
from fairtune.data.dataset import SHOWN
from fairtune.metrics import BUILT_IN, Metric
from fairtune.metrics.measuring import figure
from fairtune.metrics.small_groups import FEW_ROWS, REMEDY, groups_under, listed, without
from fairtune.metrics.val_cells import val_cautions
from fairtune.selection.candidates import Candidate
from fairtune.selection.defaults import adjusting_study
from fairtune.selection.evaluations import counts_of, evaluation_of
from fairtune.selection.question import Question
from fairtune.selection.stored_data import is_on_images
from fairtune.selection.trials import Trial
from fairtune.selection.usefulness import near_the_floor, one_sided
from fairtune.store.rows import CAUTION, SPLIT_FAULT, Row
from fairtune.store.rule_log import RULE
from fairtune.store.snapshot import Snapshot

_NOTABLE = 0.01
_MOST_RECORDED = 3


def broken_on_test(choice: Candidate, question: Question) -> Iterator[str]:
    """A warning for each limit that the whole of the choice's test interval breaks."""
    for limit in question.limits:
        ends = choice.test_interval.get(limit.metric)
        if ends and not any(limit.holds({limit.metric: end}) for end in ends):
            yield Caution(
                f"the chosen model meets {limit} on val, but clearly breaks it on test, with "
                f"{choice.test[limit.metric]:.3f}; --confidence chooses one that holds on new data"
            )


def own_limits_broken(choice: Candidate, question: Question) -> Iterator[str]:
    """A warning for each of the sweep's own limits that others replaced, and the choice breaks."""
    study = adjusting_study(trial.study for trial in question.trials)
    limited = {limit.metric for limit in question.limits}
    for limit in study.limits if study else ():
        name = question.catalog[limit.metric].name
        value = choice.val.get(name)
        if name not in limited and value is not None and not limit.holds({limit.metric: value}):
            yield Caution(
                f"the limits given replace the sweep's own {limit}, which this model breaks, with "
                f"{value:.3f} on val; add --limit '{limit}' to keep it"
            )


def about_the_model(stored: Snapshot, row: Row, question: Question, kind: str) -> list[str]:
    """The warnings that go with a model, however it was picked. `kind` says how."""
    return [
        *near_the_floor(stored, row, question, kind),
        *one_sided(stored, row, question, kind),
        *small_groups(stored, row, question, is_certified=kind == "certified"),
    ]


def about_the_data(trials: Iterable[Trial]) -> list[str]:
    """The warnings that runs recorded of their rows."""
    rows = (row for trial in trials for row in trial.rows)
    texts = (row.get(column) for row in rows for column in (SPLIT_FAULT, CAUTION))
    return [Caution(text) for text in list(dict.fromkeys(filter(None, texts)))[:_MOST_RECORDED]]


def about_val(stored: Snapshot, trials: Iterable[Trial], asked: Iterable[Metric] = ()) -> list[str]:
    """The warnings that an image val can't measure the asked metrics, or those that steered."""
    firsts = {(each.study.name, each.rows[0]["scored_instances"]): each for each in trials}
    on_images = [each for each in firsts.values() if is_on_images(each.study)]
    counts, asked = stored.counts(each.rows[0]["run_id"] for each in on_images), list(asked)
    texts: list[str] = []
    for trial in on_images:
        if (run_id := trial.rows[0]["run_id"]) in counts:
            vocabulary = counts[run_id]["val"].vocabulary
            steering = map(
                BUILT_IN.on(vocabulary.attributes).__getitem__, trial.study.needed_metrics
            )
            val, test = (counts[run_id][split].instances.sum(axis=-1) for split in SHOWN)
            train = stored.train_counts(run_id)
            texts += val_cautions([*steering, *asked], vocabulary, train, val, test)
    return list(dict.fromkeys(texts))[:_MOST_RECORDED]


def small_groups(
    stored: Snapshot, row: Row, question: Question, is_certified: bool = False
) -> Iterator[str]:
    """A warning if groups with few val rows shaped the run's rule, or set one of its gaps."""
    limited = [question.catalog[limit.metric] for limit in question.limits]
    val = counts_of(stored, row, "val")
    if RULE in row and row[RULE].shifts and (small := groups_under(FEW_ROWS, limited, val)):
        risk = "" if is_certified else ", and the limit is unlikely to hold for them on new data"
        yield Caution(
            f"the decision rule is fitted to groups with few rows in val: {listed(small)}. "
            f"That costs accuracy{risk}; {REMEDY}"
        )
        return
    for metric in (each for each in question.records.values() if not each.needs_rows):
        small = groups_under(FEW_ROWS, [metric], val)
        for split in SHOWN if small and metric.is_computed else ():
            results = evaluation_of(stored, row, split, [])
            whole, rest = figure(metric, results), figure(metric, without(small, results))
            if whole is not None and rest is not None and abs(whole - rest) >= _NOTABLE:
                yield Caution(
                    f"groups with few rows in val set {metric.name}: {listed(small)}. On {split} "
                    f"it is {whole:.3f} with them, and {rest:.3f} without; {REMEDY}"
                )
                return

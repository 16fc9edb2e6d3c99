"""The model card: what an exported model was trained on, and how it treats each group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import PurePath

from fairtune.core.counts import Array, Counts
from fairtune.core.text import counted, figure, figure_within, settings_text
from fairtune.metrics import BUILT_IN, Evaluation, Interval, Metrics
from fairtune.metrics.by_group import left_out_words
from fairtune.metrics.inference import interval
from fairtune.model.model_file import ModelFile
from fairtune.model.table_model import TableModel
from fairtune.rules.rule import Rule
from fairtune.selection.certificate import WEIGHTED_TEST, Certificate, certificate_text
from fairtune.selection.evaluations import own_numbers
from fairtune.spec.model import DATA_PATHS, StudySpec, without_bag_keys
from fairtune.spec.runs import split_settings
from fairtune.store.rows import CLUSTERED, Row
from fairtune.store.rule_log import RULE, model_id_of
from fairtune.views import markdown
from fairtune.views.group_words import label_of, rates_in_words
from fairtune.views.markdown import code
from fairtune.views.rule_words import legal_caution, rule_text

CARD_FILE = "MODEL_CARD.md"


@dataclass(frozen=True)
class Facts:
    """What is known of an exported run: its origin, figures and certificate."""

    sweep: str
    study: StudySpec
    row: Row
    metrics: Mapping[str, Metrics]
    counts: Mapping[str, Counts]
    train_size: int
    """0 if train's rows weren't counted, since their groups aren't all known."""
    chosen_as: str | None = None
    certificate: Certificate | None = None
    is_another_model: bool = False
    """It was trained again, and came out differently."""
    intervals: Mapping[str, Interval] = field(default_factory=dict)
    """The recorded run's intervals on test that take its scores, or a user's metric."""
    asked: Sequence[str] = ()
    """The metrics that the export's options named."""
    warnings: Sequence[str] = ()
    """The ways in which it may mislead, as `pareto` words them."""

    @property
    def run_id(self) -> str:
        return str(self.row["run_id"])

    @property
    def rule(self) -> Rule | None:
        """The decision rule that the model predicts by, and that its figures are of."""
        return self.row.get(RULE)

    @property
    def model_id(self) -> str:
        return model_id_of(self.row)

    @property
    def goals(self) -> list[str]:
        """The metrics that its study searched for, or that the export named."""
        return list(dict.fromkeys([*self.study.objectives, *self.asked]))

    @property
    def rates(self) -> list[str]:
        """How it treats each group on test, in the report's words."""
        return list(rates_in_words(self.counts["test"], label_of(self.study)))


def model_card(facts: Facts, model: ModelFile, columns: Sequence[str] = ()) -> str:
    """Write the card of an exported model, as Markdown. `columns` are that section's paragraphs."""
    sections: dict[str, Iterable[str]] = {
        "Data": _data(facts, model),
        **({"Decision rule": _rule(facts.rule, model)} if facts.rule else {}),
        "Figures": _figures(facts),
        "Rates by group, on test": _rates(facts.counts["test"]),
        **({"Columns": columns} if columns else {}),
        "Certificate": _certificate(facts),
        "Input and output": _interface(model, facts.rule),
    }
    blocks = [f"# Model {facts.model_id}", *_origin(facts, model)]
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs]
    return "\n\n".join(blocks) + "\n"


def _origin(facts: Facts, model: ModelFile) -> Iterator[str]:
    row = facts.row
    chosen = f" It was chosen for {code(facts.chosen_as)}." if facts.chosen_as else ""
    yield (
        f"Trial {row['trial']}, seed {row['seed']} of study {code(row['study'])} in sweep "
        f"{code(facts.sweep)}, exported by fairtune {version('fairtune')}.{chosen}"
    )
    if facts.rates:
        yield f"On test rows, which it had never seen: {' '.join(map(code, facts.rates))}"
    if facts.is_another_model:
        yield "It was trained again and differs from the recorded run. The figures are its own."
    if row["constant"]:
        yield "**On val it predicts the same class for everyone.**"
    for text in facts.warnings:
        yield f"**Warning:** {code(text)}"
    params, _ = split_settings(model.about["settings"])
    params = {key: params[key] for key in params if key not in model.about.get("unused", ())}
    yield f"Trainer {code(model.about['trainer'])}, with {code(settings_text(params))}."
    if model.holds_code:
        yield "**The model's file holds that trainer's source, and loading the model runs it.**"
    if model.holds_pickle:
        yield "**The model is a pickle: loading it runs code. Load only a copy that you trust.**"


def _data(facts: Facts, model: ModelFile) -> Iterator[str]:
    settings = dict(model.about["settings"])
    for key in filter(settings.get, DATA_PATHS):
        settings[key] = PurePath(settings[key]).name
    if _is_without_bags(facts):
        settings = without_bag_keys(settings)
    val, test = (int(facts.counts[split].instances.sum()) for split in ("val", "test"))
    sizes = f"{counted(facts.train_size, 'instance')} in train, {val:,} in val and {test:,} in test"
    if not facts.train_size:
        sizes = (
            f"{counted(val, 'instance')} in val and {test:,} in test. Train's rows weren't "
            "counted, since their groups aren't all known"
        )
    yield (
        f"{code(settings_text(split_settings(settings)[1]))}, with the contents' hash "
        f"{code(facts.study.data_contents)}: {sizes}."
    )


def _is_without_bags(facts: Facts) -> bool:
    return facts.study.plain_table or facts.counts["test"].bags is None


def _rule(rule: Rule, model: ModelFile) -> Iterator[str]:
    yield (
        f"It predicts {code(model.about['classes'][1])} by {code(rule_text(rule))}. The rule was "
        "fitted on val, and every figure on this card is with it."
    )
    if caution := legal_caution(rule):
        yield f"**{caution}**"
    threshold = f"The score is calibrated to a probability p, which must reach {rule.threshold:.4g}"
    if not rule.shifts:
        yield f"{threshold}."
        return
    whose = (
        "the shift of the row's groups" if rule.by_group else "each group's chance times its shift"
    )
    yield f"{threshold}, plus {whose}."
    yield markdown.table(
        ["attribute", "group", "shift"],
        [
            [code(grouping), code(group), f"{shift:+.4f}" + (f" {slope:+.4f} p" if slope else "")]
            for grouping, shifts in rule.shifts.items()
            for group, shift in shifts.items()
            for slope in [rule.slopes.get(grouping, {}).get(group)]
        ],
    )


def _figures(facts: Facts) -> Iterator[str]:
    val, test, counts = facts.metrics["val"], facts.metrics["test"], facts.counts["test"]
    catalog, own = BUILT_IN.on(counts.vocabulary.attributes), own_numbers(facts.row)
    over_bags = [name for name in test if _is_without_bags(facts) and catalog.need_bags([name])]
    # Counts alone don't show how alike a cluster's rows are.
    by_counts = [] if facts.row.get(CLUSTERED) else [name for name in test if name not in own]
    ends = {name: interval(catalog[name], Evaluation(counts)) for name in by_counts}
    ends |= {} if facts.is_another_model else facts.intervals
    yield markdown.table(
        ["metric", "val", "test (95% interval)"],
        [
            [code(name), figure(val.get(name)), figure_within(test[name], ends.get(name))]
            for name in test
            if test[name] is not None and name not in over_bags
        ],
    )
    yield "Val steered the search and the choice, so test gives the fairer estimate."


def _rates(counts: Counts) -> Iterator[str]:
    classes = counts.vocabulary.classes
    headers = ["attribute", "group", "instances", "accuracy"]
    if len(classes) == 2:
        headers += [f"predicted {code(classes[1])}", "true positive rate", "false positive rate"]
    else:
        headers += ["accuracy on its worst class"]
    vocabulary = counts.vocabulary
    yield markdown.table(
        headers,
        [
            [code(grouping), code(group), f"{rows.sum():,}", *map(figure, _rates_of(weighted))]
            for grouping, groups in vocabulary.groupings.items()
            for group, rows, weighted in zip(
                groups,
                vocabulary.by_group(grouping, counts.instances),
                vocabulary.by_group(grouping, counts.weighted),
                strict=True,
            )
        ],
    )
    if counts.weights:
        yield "Every rate and figure is weighted by the rows' sample weights."
    if left_out := left_out_words(vocabulary):
        yield f"Note: {code(left_out)}."


def _rates_of(table: Array) -> list[float | None]:
    """One group's rates, from its counts by true class and predicted class."""

    def share(hits: int, among: Array) -> float | None:
        return hits / among.sum() if among.any() else None

    labelled = table[:-1]
    accuracy = share(labelled.trace(), labelled)
    if len(labelled) == 2:
        return [
            accuracy,
            share(table[:, 1].sum(), table),
            *(share(row[1], row) for row in labelled[::-1]),
        ]
    by_class = [row[label] / row.sum() for label, row in enumerate(labelled) if row.any()]
    return [accuracy, min(by_class, default=None)]


def _certificate(facts: Facts) -> Iterator[str]:
    if (certificate := facts.certificate) is None:
        yield "None, so on new data a gap may be over its limit. `--confidence` certifies a choice."
        return
    units = "clusters of rows" if facts.row.get(CLUSTERED) else "instances"
    yield (
        f"{code(certificate_text(certificate))}. That covers independent {units} from the "
        "distribution that the audit data came from, and no other population."
    )
    if facts.counts["val"].weights:
        yield f"{WEIGHTED_TEST.capitalize()}."
    if others := certificate.other_certifications:
        yield (
            f"The same audit data served {counted(others, 'other certification')}, each with a "
            "chance of its own of being wrong."
        )


def _interface(model: ModelFile, rule: Rule | None) -> Iterator[str]:
    classes = list(map(code, model.about["classes"]))
    score = f"that of {classes[1]}" if len(classes) == 2 else "that of the predicted class"
    output = (
        f"`prediction` is one of {', '.join(classes)}, `predicted_label` is that class as the "
        f"training data spelt it, and `score` is a probability: {score}."
    )
    if model.takes_images:
        size = model.about["preprocessing"]["size"]
        yield f"A column `image` of image files' bytes, each brought to {size} × {size} pixels."
        yield output
    else:
        table = TableModel(model)
        for kind, names in (("Numbers or yes/no", table.numbers), ("Categories", table.categories)):
            if names:
                yield f"{kind}: {', '.join(map(code, names))}."
        if table.protected:
            yield f"For the rule alone: {', '.join(map(code, table.protected))}."
        if rule:
            yield f"{output} It is the run's own score, before the rule."
        else:
            yield output + (
                f" The threshold is {table.threshold:.6g}." if len(classes) == 2 else ""
            )
    yield (
        "```sh\nfairtune predict MODEL_DIR INPUT --to predictions.csv\n"
        "mlflow models serve -m MODEL_DIR --env-manager local\n```"
    )

"""The lead: which model to take, and what its fairness costs."""

from collections.abc import Iterator

from fairtune.core.text import counted, settings_text
from fairtune.metrics import Metric
from fairtune.metrics.limits import Limit
from fairtune.rules.rule import Rule
from fairtune.selection.candidates import Candidate, Chosen
from fairtune.selection.certificate import percent
from fairtune.selection.evaluations import counts_of
from fairtune.selection.findings import Findings, best_within
from fairtune.selection.floor import Floor
from fairtune.selection.pareto import Pareto
from fairtune.selection.trials import Trial
from fairtune.store.rows import Row
from fairtune.store.rule_log import model_id_of
from fairtune.views.fronts import why_no_choice
from fairtune.views.group_words import label_of, rates_in_words
from fairtune.views.page import Block, Card, Cards, Code, Text
from fairtune.views.rule_words import legal_caution, rule_text
from fairtune.views.sections.slider import limit_slider
from fairtune.views.sections.words import (
    amount,
    figures_on_test,
    limits_in_words,
    score_headers,
    scores_over_seeds,
    sentence,
)
from fairtune.views.tables import Cell, Estimate, Table

_OTHER_GAPS = (0.01, 0.02, 0.05, 0.1, 0.2)
_NOTABLE = 0.02


def choice_blocks(findings: Findings) -> Iterator[Block]:
    """The report's lead: the choice, its cost, the warnings and the alternatives."""
    pareto = findings.pareto
    if findings.runs_left:
        left = counted(findings.runs_left, "run")
        yield Text(
            f"The sweep is unfinished, with {left} to go, so all this may change.", "warning"
        )
    if pareto.choice and findings.unlimited and (row := findings.chosen_row):
        yield Text(_rates(findings, row, "the chosen model"), "headline")
        yield from _the_choice(pareto, pareto.choice, findings.unlimited)
    elif len(pareto.contenders) > 1:
        yield Text(
            f"The trials were scored on {len(pareto.contenders)} different sets of data, so each "
            "has a choice of its own. --where picks one of them for a full account.",
            "headline",
        )
    elif pareto.limits or not pareto.front:
        yield Text(sentence(why_no_choice(pareto)), "headline")
        if miss := findings.nearest_miss:
            yield Text(_about_the_miss(findings, miss))
    else:
        yield Text("No model can be chosen: the best are constant or need the bias.", "headline")
    if findings.assumed:
        yield Text(findings.assumed, "warning" if not pareto.certificate else "plain")
    for notice in pareto.notices:
        yield Text(sentence(notice), "warning")
    if command := findings.export_command():
        yield Code("To export this model", command)
    if len(pareto.contenders) > 1:
        yield _choices_by_data(pareto)
    elif findings.unlimited:
        yield _comparison(pareto, findings.unlimited)
        yield from limit_slider(pareto)
        if pareto.question.catalog[pareto.metric].is_gap:
            yield _other_limits(pareto)


def _the_choice(pareto: Pareto, choice: Chosen, unlimited: Candidate) -> Iterator[Block]:
    catalog, certificate = pareto.question.catalog, pareto.certificate
    against, metric = catalog[pareto.against], catalog[pareto.metric]
    cost = _cost(pareto, choice, unlimited)
    if cost is None or cost <= 0:
        price = f"The limit costs no {against.words} on test." if cost is not None else ""
    else:
        reached = amount(against, unlimited.test[against.name])
        price = (
            f"That costs {amount(against, cost, is_difference=True)} of {against.words}: "
            f"with no limit, the best model reaches {reached}, "
            f"and its {metric.words} is {amount(metric, unlimited.test.get(metric.name))}."
        )
    if not pareto.limits:
        best = f"It is the best in {against.words}, as no limit was given."
        yield Text(f"{best} {figures_on_test(pareto.question, choice.test)}", "headline")
        yield Cards([_card(choice, each) for each in pareto.question.records.values()])
        yield from _which_run(pareto, choice)
        return
    surety = "on the validation rows, which chose it"
    if certificate:
        surety = f"with {percent(certificate.confidence)} confidence"
    kept = limits_in_words(pareto.limits, catalog)
    yield Text(
        f"It keeps {kept} {surety}. {figures_on_test(pareto.question, choice.test)} {price}",
        "headline",
    )
    if certificate:
        rows = f"confidence, from {certificate.audit_size:,} audit rows"
        guarantee = Card("Certificate", percent(certificate.confidence), rows)
    else:
        guarantee = Card("Certificate", "None", "on new data it may break the limit")
    paid = amount(against, cost and max(cost, 0), is_difference=True)
    yield Cards(
        [
            *(_card(choice, each) for each in pareto.question.records.values()),
            Card("Cost of fairness", paid, f"of {against.words} on test"),
            guarantee,
        ]
    )
    if certificate:
        yield from _price_of_certainty(pareto, choice)
    yield from _which_run(pareto, choice)
    yield from _other_gaps(pareto, choice, unlimited)


def _rates(findings: Findings, row: Row, subject: str) -> str:
    label = label_of(findings.stored.manifest.studies[row["study"]])
    rates = rates_in_words(counts_of(findings.stored, row, "test"), label, subject)
    return " ".join([*rates, "That is on test rows, which it had never seen."])


def _about_the_miss(findings: Findings, miss: Trial) -> str:
    figures = (
        f"{metric.words} is {amount(metric, miss.val.get(name))}"
        for name, metric in findings.question.records.items()
    )
    return (
        f"The nearest is study {miss.study.name}, trial {miss.number}: on the validation rows its "
        f"{', and its '.join(figures)}. {_rates(findings, miss.rows[0], 'it')}"
    )


def _which_run(pareto: Pareto, choice: Chosen) -> Iterator[Block]:
    certificate = pareto.certificate
    settings = f" ({settings_text(choice.swept_settings)})" if choice.swept else ""
    over = (
        f" The rates are its own, and other figures are means of {choice.n_seeds} seeds."
        if choice.n_seeds > 1
        else ""
    )
    yield Text(
        f"It is run {choice.run_id}: study {choice.study}, trial {choice.trial}{settings}, seed "
        f"{choice.seed}.{over} Models are chosen on the validation rows (val), and judged on the "
        "test rows, which played no part in that. A point is a percentage point."
        + (
            " The certificate is from a third set, the audit rows, and holds for data like them."
            if certificate
            else ""
        )
    )
    if choice.rule:
        rule = Rule.from_json(choice.rule)
        yield Text(
            f"As model {choice.model_id}, it turns that run's scores into predictions by "
            f"{rule_text(rule)}. {legal_caution(rule)}".strip()
        )


def _other_gaps(pareto: Pareto, choice: Chosen, unlimited: Candidate) -> Iterator[Block]:
    catalog, widened = pareto.question.catalog, []
    for gap in (each for each in catalog.metrics if catalog[each.name].is_gap):
        after, before = choice.test.get(gap.name), unlimited.test.get(gap.name)
        is_asked = gap.name in pareto.question.metrics
        if not is_asked and after and before and after > before + _NOTABLE:
            widened.append(
                f"its {gap.words} ({gap.name}) is {amount(gap, after)}, against "
                f"{amount(gap, before)} with no limit"
            )
    if widened:
        yield Text(
            f"One kind of fairness can cost another. On test {'; '.join(widened)}.", "warning"
        )


def _price_of_certainty(pareto: Pareto, choice: Chosen) -> Iterator[Block]:
    """Say what the certificate costs, so that it isn't taken for what fairness costs."""
    against = pareto.question.catalog[pareto.against]
    plain = best_within(pareto.contenders[0], pareto.question, pareto.limits)
    if plain and (price := _cost(pareto, choice, plain)) and price > 0:
        margin = amount(against, price, is_difference=True)
        reached = amount(against, plain.test[against.name])
        yield Text(
            f"The certificate's safety margin costs {margin}: the best trial that keeps the limits "
            f"on val, with no guarantee, reaches {reached} on test. "
            "More audit data would narrow that.",
            "warning" if price > _NOTABLE else "plain",
        )


def _cost(pareto: Pareto, choice: Candidate, unlimited: Candidate | Trial) -> float | None:
    kept, best = choice.test.get(pareto.against), unlimited.test.get(pareto.against)
    if kept is None or best is None:
        return None
    return best - kept if pareto.question.objectives[pareto.against] == "max" else kept - best


def _card(choice: Candidate, metric: Metric) -> Card:
    bounds = choice.test_interval.get(metric.name)
    detail = " to ".join(amount(metric, end).removesuffix(" points") for end in bounds or ())
    label = sentence(f"{metric.words} on test").removesuffix(".")
    return Card(
        label, amount(metric, choice.test.get(metric.name)), detail and f"95% interval: {detail}"
    )


def _comparison(pareto: Pareto, unlimited: Candidate) -> Table:
    metrics, floor = pareto.question.metrics, pareto.contenders[0].floor

    def row(name: str, scored: Candidate | Floor) -> list[Cell]:
        bounds = scored.test_interval if isinstance(scored, Candidate) else {}
        return [
            name,
            *(Estimate(scored.val.get(metric)) for metric in metrics),
            *(Estimate(scored.test.get(metric), interval=bounds.get(metric)) for metric in metrics),
        ]

    rows = [
        *([row("The choice", pareto.choice)] if pareto.choice else []),
        row(f"Best with no limit ({unlimited.study}, trial {unlimited.trial})", unlimited),
        row(f"Always predicting {floor.predicts}", floor),
    ]
    records = pareto.question.records.values()
    meanings = [f"{each.name} is {each.definition}." for each in records if each.definition]
    return Table(
        "choice",
        "The choice beside its alternatives" if pareto.choice else "The alternatives",
        ["model", *score_headers(metrics)],
        rows,
        " ".join(["Brackets hold 95% intervals.", *meanings]),
        highlighted=0 if pareto.choice else None,
    )


def _other_limits(pareto: Pareto) -> Table:
    question = pareto.question
    others = [limit for limit in pareto.limits if limit.metric != pareto.metric]
    has_rules = any(each.rule for each in pareto.contenders[0].pool)
    rows: list[list[Cell]] = []
    for limit in (Limit(pareto.metric, "<=", gap) for gap in _OTHER_GAPS):
        if best := best_within(pareto.contenders[0], question, [limit, *others]):
            scores = scores_over_seeds(best, question.metrics)
            model = [model_id_of(best.rows[0])] if has_rules else []
            rows.append([str(limit), best.study.name, best.number, *scores, *model])
    return Table(
        "other-limits",
        "What other limits would give",
        ["limit", "study", "trial", *score_headers(question.metrics), *["model"] * has_rules],
        rows,
        "The best trial within each limit on val, uncertified. ± is the deviation over seeds.",
        folded=True,
    )


def _choices_by_data(pareto: Pareto) -> Table:
    question, catalog = pareto.question, pareto.question.catalog
    rows: list[list[Cell]] = [
        [
            settings_text(each.data),
            best.study.name,
            best.number,
            *scores_over_seeds(best, question.metrics),
        ]
        for each in pareto.contenders
        if (best := best_within(each, question, pareto.limits))
    ]
    kept = f" that keeps {limits_in_words(pareto.limits, catalog)}" if pareto.limits else ""
    missing = len(pareto.contenders) - len(rows)
    return Table(
        "choice",
        f"The best trial{kept} on val",
        ["data", "study", "trial", *score_headers(question.metrics)],
        rows,
        f"On {counted(missing, 'set')} of data no model does." if missing else "",
    )

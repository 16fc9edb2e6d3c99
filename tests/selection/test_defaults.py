"""What the default path ships: a certified model for the right outcome, or nothing."""

import json
import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import fairtune
from fairtune.core.migrate import upgraded_runs
from fairtune.selection.attempts import level_of
from tests.helpers import (
    codes,
    finding,
    pareto_of,
    report_of,
    stops_with,
    sweep_in_this_process,
    without_ray,
)
from tests.made_up_sweeps import counts_with, store_trials
from tests.rules.conftest import loans, swept

FOUR_FIFTHS = "rate_ratio>=0.8"


def hires(rows, seed=0, shift=0.8, base=0.0):
    """Skill decides the label, and group b has `shift` less of it."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(rows) < 0.5
    skill, tenure = rng.normal(-shift * is_b), rng.normal(size=rows)
    columns = {"skill": skill, "tenure": tenure, "proxy": rng.normal(2.5 * is_b)}
    repaid = rng.logistic(size=rows) < base + 2 * skill + tenure
    return pd.DataFrame(columns).round(2).assign(Sex=np.where(is_b, "b", "a"), repaid=repaid * 1)


def rates(model, table):
    """Each group's share of positive predictions."""
    predicted = fairtune.predict(model, table)["prediction"].to_numpy() == "yes"
    return pd.Series(predicted).groupby(table["Sex"].to_numpy()).mean()


def card_opening():
    return Path("model/MODEL_CARD.md").read_text().split("\n\n")[1]


def test_an_export_is_certified_and_keeps_its_limit_on_the_population(tmp_path, cli):
    swept(tmp_path, hires(12_000), limits=["rd<=0.1"])
    assert cli("export", "--to", "model").status == 0
    assert "rd<=0.1 holds with 95% confidence" in card_opening()
    assert np.ptp(rates("model", hires(100_000, seed=1))) <= 0.1


def test_what_cant_be_certified_is_exported_only_on_request_and_says_so_first(tmp_path, cli):
    swept(tmp_path, hires(1000), limits=["rd<=0.03"])
    refused = cli("export", "--to", "model")
    assert (refused.status, Path("model").exists()) == (1, False)
    assert "--uncertified" in refused.err
    assert cli("export", "--uncertified", "--to", "model").status == 0
    assert card_opening().startswith("**This model is not certified.**")
    assert cli("export", "--uncertified", "--confidence", 0.9, "--to", "both").status == 2


def test_a_named_run_neither_loses_its_rule_nor_escapes_the_sweeps_limits(tmp_path, cli):
    results = swept(tmp_path, hires(12_000), limits=["rd<=0.1"])
    chosen = results.pareto(confidence=0.95).choice
    bare = cli("export", "--run", chosen.run_id, "--to", "model")
    assert (bare.status, chosen.model_id in bare.err) == (2, True)
    unruled = ["export", "--run", chosen.run_id, "--no-adjust", "--to", "model"]
    assert (cli(*unruled).status, Path("model").exists()) == (1, False)
    assert cli(*unruled, "--uncertified").status == 0
    assert np.ptp(rates("model", hires(20_000, seed=1))) > 0.2


def test_a_ratio_is_of_the_outcome_that_the_user_calls_favourable(tmp_path, cli):
    # The label is an adverse one, such as a denial, and three in four have it.
    results = swept(tmp_path, hires(40_000, shift=-0.5, base=1.5))
    for command in (["pareto"], ["report"], ["export", "--to", "model"]):
        refused = cli(*command, "--limit", FOUR_FIFTHS)
        assert (refused.status, "--favourable VALUE" in refused.err) == (2, True)
    assert not list(results.path.glob("certifications/*"))
    shown = cli("export", "--limit", FOUR_FIFTHS, "--favourable", "0", "--to", "model")
    assert "for the favourable outcome 'no'" in shown.out
    assert "for the favourable outcome 'no'" in card_opening()
    wanted = 1 - rates("model", hires(100_000, seed=1, shift=-0.5, base=1.5))
    assert wanted.min() / wanted.max() >= 0.8
    said = json.loads(cli("pareto", "--limit", FOUR_FIFTHS, "--favourable", "no", "--json").out)
    assert said["favourable"] == "no"
    assert "is no class" in cli("pareto", "--limit", FOUR_FIFTHS, "--favourable", "maybe").err


def test_an_export_states_no_ratio_whose_outcome_nobody_gave(tmp_path):
    exported = swept(tmp_path, hires(8000)).export(tmp_path / "model", max=0.2)
    assert (exported.metrics["test"]["rate_ratio"], exported.favourable) == (None, None)


def test_a_certificate_names_the_groups_and_combinations_that_it_leaves_out(tmp_path):
    table = pd.concat([hires(12_000), hires(250, 1, base=-5).assign(Sex="c")], ignore_index=True)
    table["age"] = np.where(table.index % 2, "young", "old")
    data = {"sensitive": ["Sex", "age"], "min_group_size": 100}
    certificate = swept(tmp_path, table, data).pareto(max=0.15, confidence=0.95).certificate
    assert str(certificate).endswith("it doesn't cover sex 'c', nor combinations of sex and age")


def test_no_model_is_exported_whose_later_rows_break_the_limit(tmp_path, cli):
    table = pd.concat([hires(10_200, shift=0.3), hires(1800, seed=1, shift=1.5)])
    table["day"] = pd.date_range("2020-01-01", periods=len(table), freq="h").strftime("%Y-%m-%d")
    swept(tmp_path, table, {"split": {"by": "day"}, "favourable": 1}, limits=[FOUR_FIFTHS])
    refused = cli("export", "--to", "model")
    assert (refused.status, Path("model").exists()) == (1, False)
    assert re.search(r"clearly breaks rate_ratio>=0.8 on test, with 0\.[23]", refused.err)


def test_an_attempt_that_cant_be_logged_earns_no_certificate(tmp_path):
    folder = store_trials(tmp_path, [{"val": counts_with(0.8, 0)}])
    with patch("fairtune.store.certifications.write_durably", side_effect=OSError(30, "Read-only")):
        found = pareto_of(folder, "rd", max=0.05, confidence=0.95)
    assert (found.certificate, found.choice) == (None, None)
    assert codes(found, "stops") == ["certification-not-logged"]


def test_attempts_share_one_chance_of_error_across_limits_seeds_and_names(tmp_path):
    def level(results, bound):
        return results.pareto(max=bound, confidence=0.95).certificate.level

    first = swept(tmp_path, loans())
    levels = [level(first, 0.3), level(first, 0.25)]
    for seed in (1, 2):
        options = {"name": f"seed-{seed}", "set": {"data.seed": seed}, "mlflow": False}
        again = sweep_in_this_process(tmp_path / "loans.yaml", results=first.path.parent, **options)
        levels.append(level(again, 0.3))
    assert levels == pytest.approx([0.04, 0.005, 0.01 / 6, 0.01 / 12])
    # Repeats are free, and so is a look at val.
    first.pareto(max=0.01)
    assert (level(first, 0.3), level(first, 0.25)) == (levels[0], levels[1])
    assert level(first, 0.35) == pytest.approx(0.01 / 20)
    assert sum(level_of(attempt, 0.95) for attempt in range(1, 10_000)) < 0.05


def test_a_second_try_fails_where_only_luck_would_pass_it(tmp_path):
    # The gap on audit is two standard errors inside 0.05, which is enough for a first try alone.
    run = {
        "val": counts_with(0.7, 0),
        "audit": counts_with(0.7, 0.035),
        "test": counts_with(0.7, 0),
    }
    for name, earlier in [("once", []), ("twice", [0.02])]:
        (tmp_path / name).mkdir()
        folder = store_trials(tmp_path / name, [run])
        assert not any(pareto_of(folder, max=e, confidence=0.95).certificate for e in earlier)
        found = pareto_of(folder, max=0.05, confidence=0.95)
        assert bool(found.certificate) == (not earlier)
    assert finding(found, "earlier-attempts").facts["attempts"] == 1


def test_a_limit_that_is_out_of_reach_uses_up_no_attempt(tmp_path):
    folder = store_trials(tmp_path, [{"val": counts_with(0.7, 0.004, size=500)}])
    hopeless = pareto_of(folder, max=0.02, confidence=0.95)
    assert hopeless.shortfall.audit_size_needed > 10_000
    assert pareto_of(folder, max=0.1, confidence=0.95).certificate.level == pytest.approx(0.04)


def test_a_model_clearly_worse_than_a_constant_is_not_chosen(tmp_path):
    runs = [{"val": counts_with(0.3, 0)}, {"val": counts_with(0.8, 0.2)}]
    found = pareto_of(store_trials(tmp_path, runs), "rd", max=0.05)
    assert (found.choice, codes(found, "stops")) == (None, ["worse-than-constant"])
    facts = finding(found, "worse-than-constant").facts
    assert (facts["own"], facts["constant"]) == pytest.approx((0.3, 0.5))


def test_a_budget_may_force_a_model_below_a_constant_and_is_no_cost_of_fairness(tmp_path):
    # Nine in ten repay, so approving everybody is hard to beat, and the budget forbids it.
    results = swept(tmp_path, hires(12_000, shift=0.3, base=3.5))
    budget = ["selection_rate>=0.3", "selection_rate<=0.5"]
    found = results.pareto(max=0.02, limits=budget)
    free = found.answer.unlimited.model.val
    assert found.choice.val["accuracy"] < 0.7
    assert free["selection_rate"] <= 0.5
    assert abs(free["accuracy"] - found.choice.val["accuracy"]) < 0.02


@pytest.mark.parametrize("by_group", [False, True])
def test_no_rule_leans_on_the_group_where_the_limit_is_met_without(tmp_path, by_group):
    results = swept(tmp_path, hires(6000, shift=0))
    assert not results.pareto(max=0.2, by_group=by_group).answer.best.model.rule.shifts


@pytest.mark.parametrize(
    "options", [{"limits": "rd>=0.05"}, {"min": 0.05}, {"limits": "rate_ratio<=0.8"}]
)
def test_a_reversed_limit_is_refused(tmp_path, options):
    folder = store_trials(tmp_path, [{"val": counts_with(0.8, 0.1)}])
    with pytest.raises(fairtune.InputError, match="asks for a bad figure"):
        pareto_of(folder, **options)


def test_a_vetoed_model_has_no_certificate_by_its_id_and_hides_no_other(tmp_path):
    run = {"val": counts_with(0.8, 0), "test": counts_with(0.8, 0.2)}
    folder = store_trials(tmp_path, [run])
    standing = pareto_of(folder, max=0.3, confidence=0.95).certificate
    assert codes(pareto_of(folder, max=0.1, confidence=0.95), "stops") == [
        "certificate-contradicted"
    ]
    report = report_of(folder)
    assert report.answer.certificate.limits == standing.limits
    assert "certificate-void" not in codes(report.answer)


def test_a_report_shows_its_certificate_after_a_study_on_other_data_is_added(tmp_path, cli):
    first = swept(tmp_path, loans(), studies={"a": {}})
    certified = first.pareto(max=0.2, confidence=0.95).choice.model_id
    swept(tmp_path, loans(), studies={"a": {}, "b": {"data": {"seed": 1}}})
    assert f"--run {certified} " in cli("report").out


def test_a_bare_table_ends_certified_and_its_export_repeats_that_for_free(cli):
    hires(12_000).to_csv("hires.csv", index=False)
    sweep = ["sweep", "hires.csv", "--label", "repaid", "--sensitive", "Sex", "--trials", 1]
    sweep += ["--favourable", 1, "--limit", FOUR_FIFTHS]
    with without_ray(mlflow=False):
        assert "holds" not in cli(*sweep, "--uncertified").out
        model = re.search(r"Model (\S+)", (shown := cli(*sweep).out))[1]
    assert f"{FOUR_FIFTHS} holds with 95% confidence for the favourable outcome 'yes'" in shown
    assert model in cli("export", "--to", "model").out
    assert len(list(Path("results/hires/certifications").glob("*.json"))) == 1


def test_a_certificate_names_the_people_without_a_label_where_its_limit_needs_one(tmp_path):
    table = hires(12_000)
    results = swept(tmp_path, table.assign(repaid=table["repaid"].where(table.index % 4 > 0)))
    by_rate, by_error = (
        results.pareto(metric, max=0.3, confidence=0.95).certificate for metric in ("rd", "eo")
    )
    assert (by_rate.unchecked, by_error.unchecked) == (
        None,
        "it doesn't cover the people without a label",
    )


def test_compare_takes_the_sweeps_limits_whichever_study_has_them(tmp_path):
    results = swept(tmp_path, loans(3000), studies={"plain": {}, "kept": {"limits": ["rd<=0.09"]}})
    compared = fairtune.compare("loans", results=results.path.parent)
    assert (compared.limits, compared.studies[0].name) == (["rd<=0.09"], "plain")
    assert compared.studies[0].val["rd"] <= 0.09


def test_a_stored_figure_under_intersect_is_the_worst_of_attributes_and_combinations():
    columns = {"run_id": ["a", "b"], "status": ["failed"] * 2, "param_data_intersect": [True, None]}
    figures = {"val_rate_ratio": [0.9, 0.9], "val_rate_ratio_race": [0.15, 0.95]}
    assert upgraded_runs(columns | figures)["val_rate_ratio"] == [0.15, 0.9]


def test_a_certificate_for_one_class_is_never_shown_as_the_others(tmp_path):
    results = swept(tmp_path, hires(12_000), {"favourable": 1}, limits=["rate_ratio>=0.7"])
    other = results.pareto(confidence=0.95, favourable="0").certificate
    shown = report_of(results).answer
    assert (other.favourable, shown.certificate.favourable) == ("no", "yes")
    assert "certificate-void" in codes(shown)


def test_an_attempt_counts_for_the_same_rows_in_another_file(tmp_path):
    first = swept(tmp_path, loans())
    first.pareto(max=0.3, confidence=0.95)
    loans()[::-1].to_csv(tmp_path / "other.csv.gz", index=False)
    options = {"name": "other", "set": {"data.path": str(tmp_path / "other.csv.gz")}}
    again = sweep_in_this_process(
        tmp_path / "loans.yaml", mlflow=False, results=first.path.parent, **options
    )
    assert again.pareto(max=0.3, confidence=0.95).certificate.level == pytest.approx(0.005)


def test_a_sweep_that_took_its_ratio_of_the_positive_class_opens_and_is_asked(tmp_path):
    with patch("fairtune.tuning.launch.check_favourable"):
        results = swept(tmp_path, hires(12_000), limits=["rate_ratio>=0.7"])
    assert "favourable-assumed" in codes(results.pareto(), "warns")
    for uncertified in (False, True):
        with stops_with("favourable-unknown"):
            results.export(tmp_path / "model", uncertified=uncertified)
    assert results.export(tmp_path / "model", favourable="1").certificate.favourable == "yes"

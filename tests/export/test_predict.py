"""New rows are read as training read its table, however few they are and however they're saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairtune
from fairtune.model.model_file import ModelFile
from tests.tables import load_data, people, table_data

POSITIVE = "=rich | <b>`x`"
HEADER = "age,Savings,job,owns home,weight,zip\n"
CLEAN = HEADER + "41,1250,nurse,yes,70,1001\n"


def training_rows():
    table = people().rename(columns={"savings": "Savings"})
    rng = np.random.default_rng(1)
    table["weight"] = [f"{each} kg" for each in rng.integers(50, 99, len(table))]
    table["zip"] = rng.choice(["01001", "02002"], len(table))
    table["note"] = "unused"
    return table.replace({column: {"yes": POSITIVE} for column in ("rich", "claimed")})


@pytest.fixture(scope="module")
def trained(sweep_here, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    training_rows().to_csv(folder / "people.csv", index=False)
    keys = {"positive": POSITIVE, "categorical": "zip", "drop": "note"}
    data = table_data(folder / "people.csv", **keys) | {"path": str(folder / "people.csv")}
    found = sweep_here("table", data=data, params={"lr": 0.05, "alpha": 1.0})
    found.export(folder / "model", run=found.runs["run_id"][0])
    return folder, load_data(folder, data)


@pytest.fixture
def predict(trained, cli):
    def run(text, *options):
        Path("new.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        shown = cli("predict", trained[0] / "model", "new.csv", "--to", "out.csv", *options)
        shown.table = pd.read_csv("out.csv") if shown.status == 0 else None
        return shown

    return run


def test_each_row_scores_as_its_features_in_training_do(trained):
    folder, data = trained
    predictor = ModelFile.read(folder / "model/data/model.safetensors").predictor()
    expected = predictor.scores(data.table_rows("test"))
    rows = training_rows().iloc[data["test"].rows]
    rows.drop(columns=["household", "sex", "rich", "claimed"]).to_parquet(folder / "test.parquet")
    typed = pd.read_csv(folder / "people.csv").iloc[data["test"].rows]
    for source in (folder / "test.parquet", typed):
        found = fairtune.predict(folder / "model", source, notify=pytest.fail)
        assert found["score"].tolist() == pytest.approx(expected, rel=1e-9)
    assert found.index.equals(typed.index)
    alone = [
        fairtune.predict(folder / "model", rows[at : at + 1])["score"].item() for at in range(9)
    ]
    assert alone == pytest.approx(expected[:9], rel=1e-9)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HEADER + '41,"$1,250",NURSE ,TRUE,70 kg,01001\n', []),
        ("ZIP;Weight;Owns_Home;Job;savings;AGE\n1001;70,0;1;Nurse.;1.250;41\n", []),
        ("People to score\n\n" + CLEAN.replace("\n", "\r\n\r\n") + ",,,,,\n", []),
        (CLEAN.replace(",", ";").replace("1250", "1.250"), ["--decimal", "comma"]),
        (CLEAN.replace(",", "\t").encode("utf-16"), ["--encoding", "utf-16"]),
    ],
)
def test_a_row_is_the_same_however_it_is_saved(predict, text, options):
    expected = predict(CLEAN).table["score"].item()
    shown = predict(text, *options)
    assert (shown.err, shown.table["score"].item()) == ("Wrote 1 prediction to out.csv\n", expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN.replace("age", "years"), "the model's input: unknown column 'age'"),
        (
            CLEAN.replace("70", "154 lb"),
            "row 2: '154 lb' has a unit, and in training the column had 'kg'",
        ),
        (CLEAN.replace("1250", "5k"), "'5k' has a unit, and in training the column had none"),
        (CLEAN.replace("41", "41%"), "'41%' is a fraction, and training's mean was"),
        (CLEAN.replace("41", "yes"), "column 'age', row 2: 'yes' isn't a number"),
        (CLEAN.replace("yes", "maybe"), "'maybe' isn't a number; write yes or no"),
        (CLEAN.replace("41", "1e90"), "is too large a number"),
        (CLEAN.replace(",", ";").replace("1250", "1,250"), "--decimal"),
        (CLEAN.replace("nurse", "café owner").encode("cp1252"), "name its encoding in --encoding"),
        (CLEAN + "41,1250,cook, head,yes,70,1001\n", "row 3 has more cells than the header"),
        (f"id,{HEADER}a,41,1,nurse,no,70,1001\nTotal,41,1,,,70,\n", "row 3: 'Total' seems to mark"),
        (HEADER, "there are no rows under the header"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(predict, text, expected):
    shown = predict(text)
    assert (shown.status, shown.err.count("\n"), Path("out.csv").exists()) == (2, 1, False)
    assert expected in shown.err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN.replace("nurse", "nures"), "row 2 has a value that the model doesn't know: 'nures'"),
        (HEADER + "-,-,,,,\n", "row 2 has no value that the model can use"),
        (f"name,{HEADER}Sum,41,1,,no,70,\n", "row 2 has a word that may mark a row of totals"),
        (CLEAN.replace("1250", ""), "column 'Savings': row 2 has no number"),
        (CLEAN.replace("70", "70000"), "row 2 has a number unlike training's ('70000')"),
    ],
)
def test_a_row_unlike_trainings_is_predicted_with_a_notice(predict, text, expected):
    shown = predict(text)
    assert (len(shown.table), expected in shown.err) == (1, True)


def test_the_output_has_each_row_and_no_formula(predict):
    text = "@id," + HEADER + "=1+1,41,9000,nurse,yes,70,1001\n\nnobody,,,,,,\n-7,30,9,,no,60,2002\n"
    table = predict(text, "--keep", "@ID").table
    assert table[["row", "'@id"]].values.tolist() == [[2, "'=1+1"], [4, "nobody"], [5, "-7"]]
    assert table["prediction"].tolist() == [f"'{POSITIVE}", "no", "no"]


def test_a_model_of_one_feature_takes_a_file_of_one_column(sweep_here, trained, tmp_path):
    data = table_data(trained[0] / "people.csv", positive=POSITIVE) | {
        "path": str(trained[0] / "people.csv")
    }
    data["drop"] = ["age", "job", "owns home", "weight", "zip", "note"]
    found = sweep_here("single", data=data, params={"lr": 0.05, "alpha": 1.0})
    found.export(tmp_path / "model", max=1, uncertified=True)
    (tmp_path / "new.csv").write_text("savings\n10.5\n9000\n")
    predicted = fairtune.predict(tmp_path / "model", tmp_path / "new.csv")["prediction"]
    assert predicted.tolist() == ["no", POSITIVE]


def test_signs_are_read_as_in_training(sweep_here, tmp_path):
    rows = people().assign(fee=lambda table: [f"${n % 50}" for n in range(len(table))])
    rows.assign(share=rows["fee"].str[1:] + "%").to_csv(tmp_path / "a.csv", index=False)
    found = sweep_here(
        "signs", data=table_data(tmp_path / "a.csv") | {"path": str(tmp_path / "a.csv")}
    )
    found.export(tmp_path / "model", run=found.runs["run_id"][0])

    def score(**cells):
        return fairtune.predict(tmp_path / "model", rows[:1].assign(**cells))["score"].item()

    assert score(fee="$40", share="40%") == score(fee=40, share=0.4)
    for cells, expected in [
        ({"fee": "¥40"}, "another currency"),
        ({"fee": [[1, 2]]}, "more than one"),
    ]:
        with pytest.raises(fairtune.InputError, match=expected):
            score(share=0.4, **cells)


def test_names_stay_text_in_the_card(trained):
    from markdown_it import MarkdownIt

    card = (trained[0] / "model/MODEL_CARD.md").read_text()
    page = MarkdownIt().enable("table").render(card)
    assert "<b>" not in page
    assert "=rich | &lt;b&gt;`x`" in page
    assert page.count("<table>") == 3
    assert str(trained[0]) not in card


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["{model}", "new.csv", "--to", "new.csv"], "new.csv is the input"),
        (["{model}", "new.csv", "--to", "out.xlsx"], "must end in .csv"),
        (["{model}", "new.csv", "--to", "new.csv/out.csv"], "can't be written"),
        (["{model}", "old.csv", "--to", "out.csv"], "old.csv: no such file"),
        (["new.csv", "{model}", "--to", "out.csv"], "expected a folder that `fairtune export`"),
        (["{model}", "new.csv", "--to", "out.csv", "--keep", "id"], "--keep: unknown column 'id'"),
        (["{model}", "new.csv", "--to", "out.csv", "--encoding", "x"], "--encoding: unknown"),
    ],
)
def test_a_fault_in_the_arguments_loses_nothing(trained, cli, arguments, expected):
    Path("new.csv").write_text(CLEAN)
    shown = cli("predict", *(each.format(model=trained[0] / "model") for each in arguments))
    assert (shown.status, expected in shown.err) == (2, True), shown.err
    assert [path.read_text() for path in Path().iterdir()] == [CLEAN]


def test_advice_names_an_option_as_python_spells_it(trained, tmp_path):
    with pytest.raises(fairtune.InputError, match=r"^`encoding`: unknown"):
        fairtune.predict(trained[0] / "model", trained[0] / "people.csv", encoding="x")


def test_a_frames_text_is_read_with_the_given_decimal_mark(trained):
    row = training_rows()[:1]

    def score(savings, **options):
        found = fairtune.predict(trained[0] / "model", row.assign(Savings=savings), **options)
        return found["score"].item()

    assert score("1.250", decimal=",") == score(1250) != score("1.250")

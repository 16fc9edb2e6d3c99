"""A table as people save it loads exactly as the clean one does."""

import csv
import gzip

import pandas as pd
import pytest

from tests.tables import assert_same_data, load_data, load_table, people, table_data

PEOPLE = people()
YES_OR_NO = ["owns home", "rich", "claimed"]


def text(table=PEOPLE, **options):
    return table.to_csv(index=False, **options)


def changed(columns, change):
    return PEOPLE.assign(**{name: PEOPLE[name].map(change) for name in columns})


def as_words(yes, no):
    return changed(YES_OR_NO, {"yes": yes, "no": no})


def amounts(template, swap=False):
    marks = str.maketrans(",.", ".,") if swap else {}
    return changed(["savings"], lambda cell: template.format(float(cell)).translate(marks))


def typed():
    numbers = {name: pd.to_numeric(PEOPLE[name]) for name in ("age", "savings")}
    return as_words(True, False).assign(**numbers, job=PEOPLE["job"].replace("", None))


SAVED = {
    "semicolons and decimal commas": text(amounts("{:.2f}", swap=True), sep=";"),
    "german thousands": text(amounts("{:,.2f} €", swap=True), sep=";"),
    "dollars and thousands": text(amounts("${:,.2f}")),
    "decimal commas in quotes": text(amounts("{:.2f}", swap=True)),
    "scientific": text(amounts("{:.8E}")),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "bom": "\ufeff" + text(),
    "bom and quotes": "\ufeff" + text(quoting=csv.QUOTE_ALL),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "titles": 'Households, by sex\n"Two\nlines"\nsex\n\n' + text(),
    "padded titles": "Survey 2024;;;;;;;\n;;;;;;;\n" + text(sep=";"),
    "excel's hint": "sep=;\n" + text(sep=";"),
    "blank rows": "\n" + text().replace("\nH1", "\n\n  \n,,,,,,,\nH1") + "\n\n",
    "footnote": text() + "\nSource: the 2024 survey\n",
    "separators at the end": text().replace("\n", ",\n"),
    "separators at the end of data rows": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": text(PEOPLE.map(" {} ".format).rename(columns=" {} ".format)),
    "a space after each comma": text(sep="|")
    .replace("cook, head", '"cook, head"')
    .replace("|", ", "),
    "upper case": text().upper(),
    "snake case": text(PEOPLE.rename(columns={"owns home": "Owns_Home"})),
    "mixed case": text(
        PEOPLE.apply(lambda cells: cells.mask(cells.index % 2 == 0, cells.str.title()))
    ),
    "full stops": text(changed(["sex", "rich"], "{}.".format)),
    "full-width letters": text().replace("male", "\uff4dale", 9).replace(".5", ".\uff15"),
    "no-break spaces": text(amounts("{:_.2f}\u00a0€")).replace("_", "\u202f"),
    "question marks": text(PEOPLE.replace("", "?")),
    "NA": text(PEOPLE.replace("", "NA")),
    "dashes for numbers": text(changed(["age"], lambda cell: cell or "-")),
    "1 and 0": text(as_words("1", "0")),
    "1.0 and 0.0": text(as_words("1.0", "0.0")),
    "1.000 and 0.000": text(as_words("1.000", "0.000")),
    "a unit": text(amounts("{:.2f} kg")),
    "a header on two lines": text(PEOPLE.rename(columns={"owns home": "owns\nhome"})),
    "ids as 7 and 7.0": text(
        PEOPLE.assign(household=[f"{row // 3}{'.0' * (row % 2)}" for row in PEOPLE.index])
    ),
    "True and False": text(as_words("True", "False")),
    "columns reversed": text(PEOPLE.iloc[:, ::-1]),
    "pandas' index": PEOPLE.to_csv(),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load_table(tmp_path_factory.mktemp("clean"), PEOPLE, positive="yes")


@pytest.mark.parametrize("form", SAVED)
def test_text_files(tmp_path, clean, form):
    path = tmp_path / "people.csv"
    path.write_bytes(SAVED[form].encode())
    assert_same_data(load_data(tmp_path, table_data(path, positive="yes")), clean)


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["From the 2024 survey"]}).to_excel(book, sheet_name="About")
        typed().to_excel(book, sheet_name="People", startrow=2, startcol=1, index=False, na_rep="?")


def with_text_amounts():
    return typed().assign(savings=amounts("{:.2f}", swap=True)["savings"])


@pytest.mark.parametrize(
    ("name", "save", "keys"),
    [
        ("a.tsv.gz", lambda path: path.write_bytes(gzip.compress(text(sep="\t").encode())), {}),
        ("A.CSV", lambda path: path.write_text(text(), "cp1252"), {"encoding": "cp1252"}),
        ("a.txt", lambda path: path.write_text(text(sep="\t"), "utf-16"), {"encoding": "UTF-16"}),
        ("a.parquet", lambda path: typed().to_parquet(path), {}),
        ("a.parquet", lambda path: typed().to_parquet(path), {"decimal": ","}),
        ("a.xlsx", workbook, {}),
        (
            "merged.xlsx",
            lambda path: typed().set_index(["household", "claimed", "sex"]).to_excel(path),
            {},
        ),
        (
            "a.parquet",
            lambda path: typed().assign(tags=[[1]] * 360).to_parquet(path),
            {"drop": "tags"},
        ),
        ("a.parquet", lambda path: typed().set_axis([0, 1] * 180).to_parquet(path), {}),
        ("a.xlsx", workbook, {"sheet": "people", "decimal": "comma"}),
        ("a.csv", lambda path: path.write_text(text()), {"positive": True, "sensitive": ["SEX"]}),
    ],
)
def test_other_formats_and_spellings_of_settings(tmp_path, clean, name, save, keys):
    save(tmp_path / name)
    assert_same_data(load_data(tmp_path, table_data(tmp_path / name, **keys)), clean)


@pytest.mark.parametrize(
    ("cells", "separator", "keys", "mean"),
    [
        (["1.250", "2.750"], ",", {}, 2),
        (["1.250", "2.750"], ";", {"decimal": ","}, 2000),
        (["1,250", "2,750"], ";", {"decimal": ","}, 2),
        (["1,250", "2,750"], ",", {"decimal": "."}, 2000),
        (["1,250", "0,750"], ";", {}, 1),
        (["1.250", "2.750,0"], ";", {}, 2000),
        (["1 250", "2'750"], ";", {}, 2000),
        (["10%", "0.3"], ",", {}, 0.2),
        (["(3)", "\u22125"], ",", {}, -4),
    ],
)
def test_numbers_get_their_right_value(tmp_path, cells, separator, keys, mean):
    path = tmp_path / "people.csv"
    splits = pd.Series(["train", "val", "audit", "test"]).repeat(len(PEOPLE) // 4).to_numpy()
    table = PEOPLE.assign(savings=cells * (len(PEOPLE) // 2), part=splits)
    path.write_text(text(table, sep=separator))
    data = load_data(tmp_path, table_data(path, split="part", **keys))
    assert data.preprocessing["means"]["savings"] == pytest.approx(mean)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_stored_number_is_not_read_by_the_decimal_mark_of_text(tmp_path, name):
    table = with_text_amounts().assign(rate=3.125)
    (table.to_excel if name.endswith("xlsx") else table.to_parquet)(tmp_path / name)
    means = load_data(tmp_path, table_data(tmp_path / name)).preprocessing["means"]
    assert means["rate"] == 3.125
    assert means["savings"] == load_table(tmp_path, PEOPLE).preprocessing["means"]["savings"]

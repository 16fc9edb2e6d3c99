import csv
import io

from markdown_it import MarkdownIt

from fairtune.views.tables import Estimate, Table, as_csv, as_latex, as_markdown


def table_of(*cells):
    return Table("name", "Title", ["=text", "score"], [[cell, -0.5] for cell in cells])


def test_csv_keeps_numbers_whole_and_gives_spread_and_interval_their_own_columns():
    rows = [[Estimate(0.123456, 0.01), Estimate(0.5, interval=(0.4, 0.6))], [Estimate(None)] * 2]
    assert as_csv(Table("name", "Title", ["val", "test"], rows)).splitlines() == [
        "val,val sd,test,test low,test high",
        "0.123456,0.01,0.5,0.4,0.6",
        ",,,,",
    ]


def test_no_text_in_a_csv_is_a_formula():
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", " =1", 'a,"b"\nc']
    read = list(csv.reader(io.StringIO(as_csv(table_of(*texts)))))
    assert [row[0] for row in read] == ["'=text", *(f"'{each}" for each in texts[:-1]), texts[-1]]
    assert read[1][1] == "-0.5"


def test_markdown_gives_text_back_as_text():
    texts = ["a|b", "<img src=x>", "[link](x)", "*bold* _it_ `code`", r"\| &amp; ~~no~~"]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(table_of(*texts)))
    cells = [token.children for token in tokens if token.type == "inline"][2::2]
    assert [[(each.type, each.content) for each in cell] for cell in cells] == [
        [("text", text)] for text in texts
    ]


def test_latex_runs_no_command_from_text():
    lines = as_latex(table_of(r"\input{x} 5% & $a_b^c$", "[1] <=50K")).splitlines()
    assert lines[1] == r"\begin{tabular}{lr}"
    assert lines[5:7] == [
        r"\textbackslash{}input\{x\} 5\% \& \$a\_b\textasciicircum{}c\$ & -0.5 \\",
        r"{[}1{]} $<$=50K & -0.5 \\",
    ]

"""Recognising a model's training rows in an audited table."""

import numpy as np
import pandas as pd
import pytest

from fairtune.data.encoded_columns import TableRows
from fairtune.data.encoding import Encoding
from fairtune.data.table.load import load_frame
from fairtune.data.table.settings import FrameSettings
from fairtune.model.seen_rows import SeenRows, row_hashes

KINDS = {"measured": (0, 0), "census": (5, 9), "coarse": (3, 3)}
"""How many columns of categories, and of how many values. With none, there are three numbers."""


def drawn(kind, rows, seed):
    rng, (columns, values) = np.random.default_rng(seed), KINDS[kind]
    shares = 0.6 ** np.arange(values)
    features = {
        f"c{each}": rng.choice(list("abcdeghij")[:values], rows, p=shares / shares.sum())
        for each in range(columns)
    } or {f"x{each}": rng.normal(size=rows) for each in range(3)}
    return pd.DataFrame(
        features | {"sex": rng.choice(["f", "m"], rows), "y": rng.random(rows) < 0.4}
    )


def sketched(table):
    """The data, and the function that says whether a table holds its seen rows."""
    data = load_frame(table, FrameSettings(label="y", sensitive="sex", cluster="none"))
    seen = SeenRows.model_validate_json(SeenRows.of(data).model_dump_json())
    encoding = Encoding(
        *(data.preprocessing[k] for k in ("means", "scales", "flagged", "categories"))
    )

    def holds(new):
        rows = TableRows(encoding.numbers(new), encoding.codes(new), encoding.one_hot_width)
        return seen.are_among(row_hashes(rows))

    return data, holds


@pytest.mark.parametrize("kind", KINDS)
def test_seen_rows_are_recognised_and_new_ones_are_not(kind):
    table, new = drawn(kind, 3000, 0), drawn(kind, 3000, 1)
    data, holds = sketched(table)
    assert holds(table.sample(frac=1, random_state=0))
    assert holds(pd.concat([new, table.head(300), drawn(kind, 500, 2)]))
    assert not holds(table.iloc[data["test"].rows])
    assert not holds(new.sort_values(list(new)))
    assert not any(holds(drawn(kind, rows, rows)) for rows in (1, 20, 300, 30_000))


def test_strangers_who_crowd_together_are_not_taken_for_training_rows():
    def people(rows, seed):
        """The young have few different histories, so they often equal each other."""
        table = drawn("measured", rows, seed)
        is_young = table["x0"] < -1.3
        table.loc[is_young, ["x0", "x1", "x2"]] = (
            table[["x0", "x1", "x2"]][is_young] * 8
        ).round() / 8
        return table, is_young

    (_, holds), (new, is_young) = sketched(people(10_000, 0)[0]), people(10_000, 1)
    assert not holds(new[is_young])


def test_a_few_training_rows_are_found_among_many_new_ones():
    data, holds = sketched(table := drawn("measured", 3000, 0))
    # As a format with 32-bit numbers would store them.
    old = table.iloc[data["train"].rows[:80]].astype(dict.fromkeys(["x0", "x1", "x2"], "float32"))
    assert holds(pd.concat([old, drawn("measured", 2000, 1)]).sample(frac=1, random_state=0))


def test_a_large_table_has_a_small_sketch():
    data, holds = sketched(table := drawn("measured", 60_000, 0))
    assert len(SeenRows.of(data).model_dump_json()) < 50_000
    assert (holds(table.sample(200, random_state=0)), holds(drawn("measured", 60_000, 1))) == (
        True,
        False,
    )

"""Bags that a column names, and what all the rows of one must agree on."""

import numpy as np
import pandas as pd

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import InputError, quoted
from fairtune.data.table.column import Column


def refuse_rounded_ids(column: Column, units: str) -> None:
    """Raise `InputError` for ids like 2.01801E+12."""
    column.refuse(
        column.by_row(column.texts.str.fullmatch(r"(?i)[0-9]([.,][0-9]+)?e\+[0-9]+")),
        f"is an id that a spreadsheet has rounded, which merges {units}; save the ids as text",
    )


class NamedBags:
    def __init__(self, column: Column) -> None:
        column.refuse(column.is_missing, "names no bag; every row needs one")
        refuse_rounded_ids(column, "bags")
        self._column = column
        # Ids keep their letter case and leading zeros: two that differ only so may be two bags.
        ids, _ = pd.factorize(column.texts.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True))
        self.of_row: Array = pd.factorize(column.by_row(ids))[0]

    def agreed(self, column: Column, codes: Array, noun: str) -> Array:
        """Each row's value for its bag. One row may give it for the whole bag."""
        given = np.flatnonzero(codes != UNKNOWN)
        bags, first = np.unique(self.of_row[given], return_index=True)
        witness_of_bag = np.full(self.of_row.max() + 1, -1)
        witness_of_bag[bags] = given[first]
        witness = witness_of_bag[self.of_row]
        column.refuse(witness < 0, f"leaves its bag without a {noun}")
        if (differs := (codes != UNKNOWN) & (codes != codes[witness])).any():
            second = int(differs.argmax())
            both = " and ".join(
                f"{column.cell(index)} in {column.row(index)}"
                for index in (witness[second], second)
            )
            raise InputError(
                f"{column.source}: column {quoted(column.header)}: "
                f"bag {self._column.cell(second)} has two {noun}s: {both}"
            )
        return np.asarray(codes[witness])

"""A column of sample weights."""

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.table.column import Column
from fairtune.data.table.numbers import Numbers, usual_mark


def read_weights(
    column: Column, separator: str | None, stated: str | None = None, usual: str | None = None
) -> Array:
    """Each row's weight. `stated` and `usual` are decimal marks, as `Numbers.by_row` takes them."""
    numbers = Numbers(column)
    usual = usual or usual_mark([numbers], separator)
    weight = numbers.by_row(stated, usual, "every row needs a weight of 0 or more")
    column.refuse(np.isnan(weight), "gives no weight; fill it in, or remove the row")
    column.refuse(weight < 0, "is a negative weight; every row needs one of 0 or more")
    return weight

"""The findings about rows to predict for that are unlike those of training."""

from collections.abc import Sequence

from fairtune.core.errors import quoted
from fairtune.core.spelling import spelled
from fairtune.findings.data import Names, listed
from fairtune.findings.record import Finding, informs, stops, warns

# `first` is the first such row, and `rows` is how many there are.


def _rows_have(first: int, rows: int, column: str | None = None) -> str:
    have = f"row {first} and {rows - 1:,} more have" if rows > 1 else f"row {first} has"
    return have if column is None else f"column {quoted(column)}: {have}"


@informs
def rows_without_features(first: int, rows: int) -> str:
    return f"{_rows_have(first, rows)} no value that the model can use"


@informs
def possible_totals(column: str, first: int, rows: int) -> str:
    return f"{_rows_have(first, rows, column)} a word that may mark a row of totals"


@informs
def imputed_numbers(column: str, first: int, rows: int) -> str:
    return (
        f"{_rows_have(first, rows, column)} no number, unlike any in training; its mean stands in"
    )


@informs
def outlying_numbers(column: str, first: int, rows: int, mean: float) -> str:
    far = f"a number far from training's mean of {mean:.4g}"
    return f"{_rows_have(first, rows, column)} {far}; check the unit"


@informs
def unseen_values(column: str, first: int, rows: int, values: Names) -> str:
    unseen = f"a value that the model doesn't know: {listed(values, 3)}"
    return f"{_rows_have(first, rows, column)} {unseen}"


@warns
def outside_training_range(
    column: str,
    first: int,
    rows: int,
    cell: str,
    ends: Sequence[float],
    sizes: Sequence[float] | None,
) -> str:
    """`sizes` are how near to 0 and how far from it most of train's numbers lay."""
    usual = f", and were mostly {sizes[0]:.6g} to {sizes[1]:.6g} in size" if sizes else ""
    return (
        f"{_rows_have(first, rows, column)} a number unlike training's ({quoted(cell)}), which ran "
        f"from {ends[0]:.6g} to {ends[1]:.6g}{usual}; check the unit and the coding, and leave a "
        "missing cell empty"
    )


@warns
def leading_zeros_lost(column: str, first: int, rows: int, codes: Sequence[str]) -> str:
    return (
        f"{_rows_have(first, rows, column)} a code that may have lost its leading zeros, which "
        f"in training set codes like {listed(codes)} apart; read and save the column as text"
    )


@stops
def unlike_training(cause: Finding, others: Sequence[str]) -> str:
    """`others` are further columns that are unlike training's."""
    also = f" Check {listed(others, len(others))} too." if others else ""
    return (
        f"{cause}.{also} The model has learnt nothing about such rows. If they are right as they "
        f"are, as a later year may be, predict anyway with {spelled('--extrapolate')}"
    )

"""The findings about rows to predict for that are unlike those of training."""

from collections.abc import Sequence

from fairtune.core.errors import quoted
from fairtune.core.spelling import spelled
from fairtune.findings.data import _rows_have, listed  # BRIDGE: `_rows_have` belongs here.
from fairtune.findings.record import Finding, stops, warns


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

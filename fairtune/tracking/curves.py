"""Stored curves for the mirror, which mostly asks for those of the runs that have just finished."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa

from fairtune.store.details import Row, details_among
from fairtune.store.folder import SweepFolder


def pieces_holding(folder: SweepFolder, run_ids: Collection[str]) -> list[pa.Table]:
    """The files of curves that hold these runs, oldest first, read from the newest back."""
    missing, pieces = set(run_ids), []
    for path in [*reversed(folder.parts("curves")), folder.table_path("curves")]:
        if not missing:
            break
        # A part that vanishes is in the main file by then.
        with suppress(FileNotFoundError):
            pieces.append(folder.read_piece("curves", path))
            for chunk in pieces[-1]["run_id"].chunks:
                missing.difference_update(chunk.dictionary.to_pylist())
    return pieces[::-1]


def curves_in(pieces: Sequence[pa.Table], run_ids: Collection[str]) -> dict[str, list[Row]]:
    """These runs' epochs, by run id."""
    curves = defaultdict(list)
    for epoch in details_among(pieces, "curves", run_ids).to_pylist():
        curves[epoch["run_id"]].append(epoch)
    return curves

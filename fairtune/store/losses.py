"""Noticing that a sweep's folder has lost one of its tables."""

from collections.abc import Iterable

import pyarrow as pa

from fairtune.core.errors import InputError
from fairtune.store.folder import SweepFolder
from fairtune.store.mending import remedy_for_table
from fairtune.store.rows import COMPLETE, Row


def whole_runs(folder: SweepFolder) -> list[Row]:
    """The sweep's rows. Raises `InputError` if `runs.parquet` has gone missing."""
    rows = folder.runs()
    if has_lost_runs(folder, rows):
        remedy = remedy_for_table(folder, "runs", is_there=False)
        raise InputError(f"{folder.table_path('runs')}: the file is missing. {remedy}")
    return rows


def has_lost_runs(folder: SweepFolder, rows: list[Row]) -> bool:
    """Whether the other tables tell of runs that `runs.parquet` held before it went missing."""
    path = folder.table_path("runs")
    if path.exists() or not folder.table_path("counts").exists():
        return False
    # A first merge writes it last, and until then the parts hold every run.
    merged = _run_ids(folder.pieces("counts")[:1])
    is_lacking = not rows or not merged <= {row["run_id"] for row in rows}
    # A running sweep may have merged since the rows were read.
    return is_lacking and not path.exists()


def runs_without_counts(folder: SweepFolder, rows: Iterable[Row]) -> set[str]:
    """The ids of the complete runs that `counts.parquet` should hold, and doesn't."""
    complete = {row["run_id"] for row in rows if row["status"] == COMPLETE}
    return complete - _run_ids(folder.pieces("counts"))


def lost_counts(folder: SweepFolder, run_id: str) -> InputError:
    """The error for a complete run that has no counts."""
    path = folder.table_path("counts")
    fault = f"it lacks run {run_id}" if path.exists() else "the file is missing"
    return InputError(f"{path}: {fault}. {remedy_for_table(folder, 'counts', is_there=False)}")


def _run_ids(pieces: Iterable[pa.Table]) -> set[str]:
    chunks = (chunk for piece in pieces for chunk in piece["run_id"].chunks)
    return {run_id for chunk in chunks for run_id in chunk.dictionary.to_pylist()}

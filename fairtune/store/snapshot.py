"""A sweep's results, each file read at most once however many questions are asked of them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa

from fairtune.counts import Array, Counts
from fairtune.store.folder import SweepFolder, details_among
from fairtune.store.rows import counts_from_rows, metrics_of


class Snapshot:
    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        self.rows = folder.runs()
        self._parsed: dict[str, tuple[dict[str, Counts], Array]] = {}

    @cached_property
    def measured(self) -> list[str]:
        """The metrics that have a column."""
        columns = dict.fromkeys(
            column for layout in set(map(tuple, self.rows)) for column in layout
        )
        return sorted(metrics_of(columns, "val"))

    def counts(self, run_ids: Iterable[str]) -> dict[str, dict[str, Counts]]:
        """By run and split."""
        wanted = list(run_ids)
        self._parse(wanted)
        return {each: self._parsed[each][0] for each in wanted if each in self._parsed}

    def train_make_up(self, run_id: str) -> Array:
        self._parse([run_id])
        return self._parsed[run_id][1]

    def _parse(self, run_ids: Iterable[str]) -> None:
        if new := set(run_ids) - self._parsed.keys():
            by_run = defaultdict(list)
            for row in details_among(self._count_pieces, "counts", new).to_pylist():
                by_run[row["run_id"]].append(row)
            self._parsed |= {run_id: counts_from_rows(rows) for run_id, rows in by_run.items()}

    @cached_property
    def _count_pieces(self) -> list[pa.Table]:
        return self.folder.pieces("counts")

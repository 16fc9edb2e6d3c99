"""A sweep's results, each file read at most once however many questions are asked of them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from fairtune.core.counts import Array, Counts
from fairtune.core.errors import InputError, quoted
from fairtune.core.scores import Scores, Truth
from fairtune.data.dataset import SHOWN
from fairtune.store.folder import SweepFolder, details_among
from fairtune.store.group_models import StoredGroupModel
from fairtune.store.losses import lost_counts, whole_runs
from fairtune.store.rows import (
    COMPLETE,
    SCORES_CHECKSUM,
    STOPPED,
    TRUTH,
    Row,
    counts_from_rows,
    metrics_of,
)
from fairtune.store.scores import read_scores, read_truth


class MissingScoresError(InputError):
    """A question needs a run's scores, and the results lack them. The message says why."""


class Snapshot:
    """A sweep's stored results at one moment."""

    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        self.rows = whole_runs(folder)
        self.group_models: dict[Path, StoredGroupModel] = {}
        """Those that were read or trained, by their file."""
        self.counts_under_rules: dict[tuple[str, str], Counts] = {}
        """Those that were worked out, by model id and split."""
        self._truths: dict[tuple[str, str], Truth] = {}
        self._parsed: dict[str, tuple[dict[str, Counts], Array]] = {}

    @cached_property
    def measured(self) -> list[str]:
        """The metrics that have a column."""
        columns = dict.fromkeys(
            column for layout in set(map(tuple, self.rows)) for column in layout
        )
        return sorted(metrics_of(columns, "val"))

    def complete_row(self, run_id: str, study: str | None = None) -> Row:
        """The row of the run whose id starts so, in `study` if it is there. Raises `InputError`."""
        start = run_id.strip().lower()
        rows = [row for row in self.rows if start and row["run_id"].startswith(start)]
        if len(ids := {row["run_id"] for row in rows}) != 1:
            raise InputError(
                f"--run: {len(ids) or 'no'} runs of {self.folder.name} have an id that starts with "
                f"{quoted(run_id)}; give the run_id from runs.parquet or `fairtune pareto`"
            )
        row = max(rows, key=lambda row: (row["status"] == COMPLETE, row["study"] == study))
        if row["status"] == STOPPED:
            raise InputError(f"--run: run {row['run_id']} was stopped early, so it has no model")
        if row["status"] != COMPLETE:
            raise InputError(
                f"--run: run {row['run_id']} failed, so it has no model: {row['error']}"
            )
        return row

    def counts(self, run_ids: Iterable[str]) -> dict[str, dict[str, Counts]]:
        """The counts of these runs, by run and split."""
        wanted = list(run_ids)
        self._parse(wanted)
        return {each: self._parsed[each][0] for each in wanted if each in self._parsed}

    def scores(self, row: Row, split: str) -> Scores:
        """A complete run's scores on val or test. Raises `MissingScoresError` if none were kept.

        Their `score` is None where the trainer gave classes alone, or was over `MAX_SCORES`.
        """
        if split not in SHOWN:
            raise InputError(
                f"expected val or test, got {quoted(split)}; audit scores are read only to certify"
            )
        return self._scores(row, split)

    def audit_scores(self, row: Row) -> Scores:
        """A complete run's scores on audit, for a certification alone."""
        return self._scores(row, "audit")

    def _scores(self, row: Row, split: str) -> Scores:
        run_id, truth = row["run_id"], row.get(TRUTH)
        if truth is None:
            raise MissingScoresError(
                f"run {run_id} was stored in format 1, which keeps counts but no scores; "
                "sweep again with --name to get them"
            )
        if not (path := self.folder.scores_path(run_id)).exists():
            kept = self.manifest.studies[row["study"]].keep_models
            why = f"weren't kept (keep_models: {kept})" if kept != "all" else f"aren't in {path}"
            raise MissingScoresError(
                f"the scores of run {run_id} {why}; sweep again with --name and keep_models: all"
            )
        try:
            if (truth, split) not in self._truths:
                self._truths[truth, split] = read_truth(self.folder.truth_path(truth), truth, split)
            return read_scores(path, row[SCORES_CHECKSUM], split, self._truths[truth, split])
        except InputError as error:
            # As for scores that weren't kept, a question that can do without them goes on.
            raise MissingScoresError(str(error)) from None

    def train_counts(self, run_id: str) -> Array:
        """How many train rows each group and class holds, in this run's data."""
        self._parse([run_id])
        return self._parsed[run_id][1]

    def _parse(self, run_ids: Iterable[str]) -> None:
        if new := set(run_ids) - self._parsed.keys():
            by_run = defaultdict(list)
            for row in details_among(self._count_pieces, "counts", new).to_pylist():
                by_run[row["run_id"]].append(row)
            if lacking := (new - by_run.keys()) & self._complete_runs:
                raise lost_counts(self.folder, min(lacking))
            self._parsed |= {run_id: counts_from_rows(rows) for run_id, rows in by_run.items()}

    @cached_property
    def _complete_runs(self) -> set[str]:
        return {row["run_id"] for row in self.rows if row["status"] == COMPLETE}

    @cached_property
    def _count_pieces(self) -> list[pa.Table]:
        return self.folder.pieces("counts")

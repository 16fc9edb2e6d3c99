"""MLflow as a mirror of the Parquet store: exactly one run for each row."""

from collections.abc import Sequence

from filelock import FileLock

from fairtune.store.folder import SweepFolder
from fairtune.store.rows import FAILED, Row, RowKey, key_of
from fairtune.store.running import GrowingCurve
from fairtune.tracking.curves import curves_in, pieces_holding
from fairtune.tracking.fronts import GrowingFronts
from fairtune.tracking.growing import GrowingRuns
from fairtune.tracking.local import LocalExperiment
from fairtune.tracking.patience import ANSWER_SECONDS, LOCAL_WORK_SECONDS, Expect, unwatched
from fairtune.tracking.records import (
    STATUSES,
    SWEEP_TAG,
    Experiment,
    end_time,
    key_in_tags,
    record_of,
)
from fairtune.tracking.remote import RemoteExperiment
from fairtune.tracking.ui import FRONT_TAG, view_tags

# Bounds the memory, and the time that another sweep waits for the same database.
_RUNS_A_BATCH = 128


def mirror_lock(folder: SweepFolder) -> FileLock:
    """A killed driver's lock is free a moment before its mirror has gone."""
    return FileLock(folder.path / ".mirror.lock")


class Mirror:
    """A connection to the sweep's experiment. After any error, make a new one and catch up."""

    def __init__(self, folder: SweepFolder, uri: str | None, expect: Expect = unwatched) -> None:
        self._folder = folder
        self._manifest = folder.manifest()
        self._is_local = uri is None
        self._expect = expect
        views = view_tags(list(self._manifest.studies.values()))
        self._experiment: Experiment = (
            LocalExperiment(folder.path.parent, folder.name, views)
            if uri is None
            else RemoteExperiment(uri, folder.name, views, expect)
        )
        self._fronts = GrowingFronts(self._manifest.studies)
        self._growing = GrowingRuns(self._manifest, self._experiment)
        self._tagged: set[RowKey] = set()
        self._run_ids: dict[RowKey, str] = {}
        self._end_times: dict[RowKey, int | None] = {}

    def catch_up(self) -> int:
        """Write the rows that MLflow lacks or holds unfinished, and return how many."""
        self._expect(LOCAL_WORK_SECONDS)
        rows = {key_of(row): row for row in self._folder.runs()}
        self._expect_mlflow()
        self._growing.drop()
        self._tagged, self._run_ids, self._end_times = set(), {}, {}
        # Deleted afterwards, or the server's pages would shift while they are read.
        strays = []
        for run in self._experiment.runs():
            if run.tags.get(SWEEP_TAG) != self._manifest.id:
                # Locally, that is a deleted sweep of the same name; on a server, someone else's.
                if self._is_local and SWEEP_TAG in run.tags:
                    strays.append(run.id)
                continue
            key = key_in_tags(run.tags)
            held = run.tags["fairtune.run_id"], run.status, run.end_time
            if key in self._run_ids or key not in rows or held != _when_whole(rows[key]):
                strays.append(run.id)
                continue
            self._run_ids[key], self._end_times[key] = run.id, run.end_time
            if FRONT_TAG in run.tags:
                self._tagged.add(key)
        self._experiment.delete(strays)
        return self.write(list(rows.values()))

    def write(self, rows: Sequence[Row]) -> int:
        """Writing a row twice leaves one run."""
        self._expect(LOCAL_WORK_SECONDS)
        latest = {key_of(row): row for row in rows}
        self._fronts.add(latest.values())
        front = self._fronts.members
        new = [row for key, row in latest.items() if self._end_times.get(key) != end_time(row)]
        pieces = pieces_holding(self._folder, _trained(new))
        for start in range(0, len(new), _RUNS_A_BATCH):
            batch = new[start : start + _RUNS_A_BATCH]
            self._add(batch, curves_in(pieces, _trained(batch)), front)
        self._expect_mlflow()
        self._growing.drop(latest)
        self._tag(front)
        return len(new)

    def extend(self, curves: Sequence[GrowingCurve]) -> None:
        """Add the latest epochs of runs in training, each of which `write` will finish."""
        self._expect_mlflow()
        self._growing.extend(curves)

    def drop_unfinished(self) -> None:
        """Delete the runs that were in training when the sweep ended."""
        self._expect_mlflow()
        self._growing.drop()

    def _add(self, rows: Sequence[Row], curves: dict[str, list[Row]], front: set[RowKey]) -> None:
        by_key = {key_of(row): row for row in rows}
        records = {
            key: record_of(self._manifest, row, curves.get(row["run_id"], []), key in front)
            for key, row in by_key.items()
        }
        self._expect_mlflow()
        if retried := [self._run_ids[key] for key in by_key if key in self._run_ids]:
            self._experiment.delete(retried)
        for key in by_key:
            if finished := self._growing.finish(key, records[key]):
                self._run_ids[key] = finished
                del records[key]
        self._growing.drop(records)
        added = self._experiment.add(list(records.values()))
        self._run_ids.update(zip(records, added, strict=True))
        self._end_times |= {key: end_time(row) for key, row in by_key.items()}
        self._tagged |= front & by_key.keys()

    def _tag(self, front: set[RowKey]) -> None:
        self._expect_mlflow()
        if front != self._tagged:
            leaving = [self._run_ids[key] for key in self._tagged - front]
            joining = [self._run_ids[key] for key in front - self._tagged]
            self._experiment.move_front(leaving, joining)
            self._tagged = front

    def _expect_mlflow(self) -> None:
        self._expect(LOCAL_WORK_SECONDS if self._is_local else ANSWER_SECONDS)


def _when_whole(row: Row) -> tuple[str, str, int]:
    return row["run_id"], STATUSES[row["status"]], end_time(row)


def _trained(rows: Sequence[Row]) -> set[str]:
    return {row["run_id"] for row in rows if row["status"] != FAILED}

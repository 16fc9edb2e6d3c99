"""MLflow as a mirror of the Parquet store: exactly one run for each row."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from filelock import FileLock

from fairtune.core.errors import InputError
from fairtune.store.details import Row
from fairtune.store.folder import SweepFolder, sweep_folders
from fairtune.store.in_training import GrowingCurve
from fairtune.store.runs import FAILED, RunKey, StoredRun
from fairtune.tracking.choices import tag_certificates
from fairtune.tracking.curves import curves_in, pieces_holding
from fairtune.tracking.experiment_ids import ExperimentLink, link_of, save_link
from fairtune.tracking.experiments import open_experiment
from fairtune.tracking.fronts import GrowingFronts
from fairtune.tracking.growing import GrowingRuns
from fairtune.tracking.heartbeat import ANSWER_SECONDS, LOCAL_WORK_SECONDS, Expect, unwatched
from fairtune.tracking.matching import holdings
from fairtune.tracking.records import (
    SWEEP_TAG,
    HeldRun,
    Record,
    end_time,
    identity_tags,
    key_in_tags,
    record_of,
    reference_tag,
    users_tags,
)
from fairtune.tracking.ui import CERTIFIED_TAG, CHOSEN_TAG, FRONT_TAG, OVERVIEW_TAG, view_tags

# Bounds the memory, and the time that another sweep waits for the same database.
_RUNS_A_BATCH = 128


def mirror_lock(folder: SweepFolder) -> FileLock:
    """A killed driver's lock is free a moment before its mirror has gone."""
    return FileLock(folder.path / ".mirror.lock")


class Mirror:
    """A connection to the sweep's experiment. After any error, make a new one and catch up."""

    def __init__(
        self,
        folder: SweepFolder,
        uri: str | None,
        expect: Expect = unwatched,
        experiment: str | None = None,
    ) -> None:
        self._folder = folder
        self._manifest = folder.manifest()
        self._is_local = uri is None
        self._expect = expect
        link = link_of(folder, uri, experiment)
        if experiment:
            # At once, so that a later `sync` knows the name though MLflow is down now.
            save_link(folder, uri, link)
        self._is_own_experiment = self._is_local and link.name == folder.name
        views = view_tags(list(self._manifest.studies.values()))
        self._experiment = open_experiment(folder, uri, link, views, expect)
        save_link(folder, uri, ExperimentLink(name=link.name, id=self._experiment.id))
        self._fronts = GrowingFronts(self._manifest.studies)
        self._growing = GrowingRuns(self._manifest, self._experiment)
        self._tagged: dict[str, set[RunKey]] = {FRONT_TAG: set(), OVERVIEW_TAG: set()}
        self._picked: set[RunKey] = set()
        """The chosen and the certified rows, which stay in the overview."""
        self._run_ids: dict[RunKey, str] = {}
        self._end_times: dict[RunKey, int | None] = {}
        self._notes: dict[RunKey | None, dict[str, str]] = defaultdict(dict)
        """What users wrote on runs that others replace."""
        self.deleted: set[RunKey] = set()
        """The rows whose runs a user has deleted, which stay so."""
        self.rowless = 0
        """How many of the sweep's finished runs MLflow holds and the store lacks."""

    def catch_up(self) -> int:
        """Write the rows that MLflow lacks or holds unfinished, and return how many."""
        self._expect(LOCAL_WORK_SECONDS)
        rows = {row.key: row for row in self._folder.runs()}
        self._expect_mlflow()
        self._growing.drop()
        held = holdings(self._experiment.runs(), rows, self._manifest.id)
        # A run without a row is replaced like any other, should its row be trained again.
        rowless = ((key_in_tags(run.tags), run.id) for run in held.rowless if not run.is_deleted)
        self._run_ids = {key: run for key, run in rowless if key}
        self._run_ids |= {key: run.id for key, run in held.whole.items()}
        self._end_times = {key: run.end_time for key, run in held.whole.items()}
        self._tagged = {tag: held.with_tag(tag) for tag in self._tagged}
        self._picked = held.with_tag(CHOSEN_TAG) | held.with_tag(CERTIFIED_TAG)
        self.deleted = {key for key, run in held.whole.items() if run.is_deleted}
        self.rowless = sum(not run.is_deleted for run in held.rowless)
        for run in sorted(held.stale, key=lambda run: run.end_time or math.inf):
            self._notes[key_in_tags(run.tags)] |= users_tags(run.tags)
        for key, run in held.whole.items():
            due = identity_tags(self._manifest.id, rows[key])
            due |= reference_tag(self._manifest.studies[key.study])
            if (lost := due.items() - run.tags.items()) and not run.is_deleted:
                self._experiment.set_tags(run.id, dict(lost))
        strays = [*held.stale, *self._of_deleted_sweeps(held.foreign)]
        self._experiment.delete([run.id for run in strays if not run.is_deleted])
        written = self.write(list(rows.values()))
        self._expect(LOCAL_WORK_SECONDS)
        certified = {run.id for run in tag_certificates(self._folder, self._experiment)}
        self._picked |= {key for key, run in self._run_ids.items() if run in certified}
        return written

    def write(self, rows: Sequence[StoredRun]) -> int:
        """Writing a row twice leaves one run."""
        self._expect(LOCAL_WORK_SECONDS)
        latest = {row.key: row for row in rows}
        self._fronts.add(latest.values())
        members = {
            FRONT_TAG: self._fronts.members,
            OVERVIEW_TAG: self._fronts.overview | self._picked,
        }
        new = [row for key, row in latest.items() if self._end_times.get(key) != end_time(row)]
        pieces = pieces_holding(self._folder, _trained(new))
        for start in range(0, len(new), _RUNS_A_BATCH):
            batch = new[start : start + _RUNS_A_BATCH]
            self._add(batch, curves_in(pieces, _trained(batch)), members)
        self._expect_mlflow()
        self._growing.drop(latest)
        self._tag(members)
        return len(new)

    def extend(self, curves: Sequence[GrowingCurve]) -> None:
        """Add the latest epochs of runs in training, each of which `write` will finish."""
        self._expect_mlflow()
        self._growing.extend(curves)

    def drop_unfinished(self) -> None:
        """Delete the runs that were in training when the sweep ended."""
        self._expect_mlflow()
        self._growing.drop()

    def _add(
        self,
        rows: Sequence[StoredRun],
        curves: dict[str, list[Row]],
        members: Mapping[str, set[RunKey]],
    ) -> None:
        by_key = {row.key: row for row in rows}
        records = {
            key: record_of(self._manifest, row, curves.get(row.run_id, []), marks)
            for key, row in by_key.items()
            for marks in [[tag for tag, keys in members.items() if key in keys]]
        }
        self._expect_mlflow()
        retried = {key: self._run_ids[key] for key in by_key.keys() & self._run_ids.keys()}
        self._keep_notes(retried)
        if active := [run for key, run in retried.items() if key not in self.deleted]:
            self._experiment.delete(active)
        self.deleted -= by_key.keys()
        for key in by_key:
            if finished := self._growing.finish(key, self._with_notes(key, records[key])):
                self._run_ids[key] = finished
                del records[key]
        self._keep_notes(self._growing.ids_of(records))
        self._growing.drop(records)
        added = self._experiment.add([self._with_notes(*each) for each in records.items()])
        self._run_ids.update(zip(records, added, strict=True))
        self._end_times |= {key: end_time(row) for key, row in by_key.items()}
        for tag, keys in members.items():
            self._tagged[tag] = (self._tagged[tag] - by_key.keys()) | (keys & by_key.keys())

    def _keep_notes(self, runs: Mapping[RunKey, str]) -> None:
        for key, run in runs.items():
            self._notes[key] |= users_tags(self._experiment.tags_of(run))

    def _with_notes(self, key: RunKey, record: Record) -> Record:
        return record._replace(tags=self._notes.get(key, {}) | record.tags)

    def _of_deleted_sweeps(self, foreign: Sequence[HeldRun]) -> list[HeldRun]:
        """The runs of an earlier sweep of this name. In a shared experiment, they are another's."""
        others = [run for run in foreign if self._is_own_experiment and SWEEP_TAG in run.tags]
        try:
            folders = sweep_folders(self._folder.path.parent) if others else []
            living = {folder.manifest().id for folder in folders}
        except InputError:
            return []
        return [run for run in others if run.tags[SWEEP_TAG] not in living]

    def _tag(self, members: Mapping[str, set[RunKey]]) -> None:
        self._expect_mlflow()
        for tag, keys in members.items():
            if keys != (tagged := self._tagged[tag]):
                leaving = [self._run_ids[key] for key in tagged - keys - self.deleted]
                joining = [self._run_ids[key] for key in keys - tagged - self.deleted]
                self._experiment.move_tag(tag, leaving, joining)
                self._tagged[tag] = keys

    def _expect_mlflow(self) -> None:
        self._expect(LOCAL_WORK_SECONDS if self._is_local else ANSWER_SECONDS)


def _trained(rows: Sequence[StoredRun]) -> set[str]:
    return {row.run_id for row in rows if row.status != FAILED}

"""Deciding what runs next, and what each result means for the search and the store."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from fairtune.analysis.trials import Trial
from fairtune.data.dataset import Dataset
from fairtune.scheduling.capacity import Capacity
from fairtune.scheduling.datasets import Datasets
from fairtune.scheduling.first_runs import FirstRuns
from fairtune.scheduling.halving import Showing
from fairtune.scheduling.packs import Pack, PackQueue
from fairtune.scheduling.recorder import Entry, Recorder
from fairtune.scheduling.retries import Setback, retries
from fairtune.scheduling.rows import (
    cancelled_row,
    pack_columns,
    row_for,
    showings_in,
    showings_text,
)
from fairtune.scheduling.worker import PackResult
from fairtune.search.study import Request, StudySearch
from fairtune.spec.model import StudySpec
from fairtune.spec.runs import RunSpec
from fairtune.store.begun import Begun
from fairtune.store.records import record_of
from fairtune.store.rows import COMPLETE, FAILED, RUNGS, Row
from fairtune.store.writer import SweepWriter
from fairtune.trainers.protocol import Failed, Outcome, Stopped, Trained, Weights

_SECONDS_BETWEEN_NOTES = 2.0


class Coordinator:
    """The engine's `Work`."""

    def __init__(
        self,
        searches: Sequence[StudySearch],
        kept: Sequence[Row],
        datasets: Datasets,
        writer: SweepWriter,
        recorder: Recorder,
        time_budget: float | None = None,
    ) -> None:
        self._searches = {search.study.name: search for search in searches}
        self._kept = kept
        self._results = {row["run_id"]: row for row in kept if row["status"] == COMPLETE}
        self._failures = {
            (row["run_id"], _conditions(self._searches[row["study"]].study)): row
            for row in kept
            if row["status"] == FAILED and row["study"] in self._searches
        }
        self._writer = writer
        self._recorder = recorder
        self._time_budget = time_budget
        self._deadline: float | None = None
        self._queue = PackQueue(lambda shared: writer.folder.shared_model_path(shared).exists())
        self._waiting: dict[str, list[Request]] = {}
        self._datasets = datasets
        self._first_runs = FirstRuns()
        self._noted: Begun = {}
        self._next_note = 0.0
        if any(row["study"] in self._searches for row in kept):
            self._first_runs.look_away()
        self._announce(Entry())

    @property
    def runs_left(self) -> int:
        return sum(search.runs_left for search in self._searches.values())

    def fit_to(self, capacity: Capacity, growth: int) -> int:
        most = 1
        for search in self._searches.values():
            slots = max(1, capacity.slots(search.study) * growth)
            search.fit_to(slots, search.study.pack_width(capacity.demand(search.study).gpus > 0))
            most = max(most, slots)
        return most

    def next_pack(self) -> Pack | None:
        if self.is_out_of_time():
            return None
        while (pack := self._queue.pop()) is None:
            willing = [search for search in self._searches.values() if search.can_ask]
            if not willing:
                return None
            search = min(willing, key=lambda search: search.turn)
            self._enqueue(search, search.ask())
        self._first_runs.start(run.id for run in pack.runs)
        return pack

    def note_start(self) -> None:
        if self._time_budget is not None and self._deadline is None:
            self._deadline = time.monotonic() + self._time_budget

    def is_exhausted(self) -> bool:
        more = self._queue or any(search.has_more for search in self._searches.values())
        return self.is_out_of_time() or not more

    def is_out_of_time(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

    def dataset(self, pack: Pack) -> Dataset:
        return self._datasets.of(pack.first)

    def shared_model(self, pack: Pack) -> Weights | None:
        if pack.first.shared_id is None or pack.trains_shared_model:
            return None
        return self._writer.load_shared_model(pack.first.shared_id)

    def earlier_showings(self) -> list[Showing]:
        return [showing for row in self._kept for showing in showings_in(row)]

    def finish(self, pack: Pack, result: PackResult) -> None:
        self._datasets.tell(result.notices)
        if result.setback:
            self._set_back(pack, result.setback, result)
        elif pack.first.shared_id is not None and result.shared_model is not None:
            self._writer.save_shared_model(pack.first.shared_id, result.shared_model)
            self._queue.release(pack)
            self._recorder.add(Entry(checkpoint=result.checkpoint))
        else:
            self._store(pack.study, pack.runs, result)

    def tick(self) -> None:
        self._recorder.check()
        if not self.is_exhausted():
            self._first_runs.check()
        if time.monotonic() >= self._next_note:
            self._next_note = time.monotonic() + _SECONDS_BETWEEN_NOTES
            self.note_begun()

    def note_begun(self) -> None:
        begun = {name: search.begun for name, search in self._searches.items()}
        if begun != self._noted:
            self._noted = begun
            self._recorder.add(Entry(begun=begun))

    def _set_back(self, pack: Pack, setback: Setback, result: PackResult) -> None:
        if again := retries(pack, setback):
            if setback in (Setback.OUT_OF_MEMORY, Setback.OUT_OF_SHARED_GPU_MEMORY):
                self._queue.narrow(pack)
                remedy = "gets a whole GPU" if again[0].needs_whole_gpu else "is halved"
                self._datasets.tell([f"a pack of {len(pack.runs)} ran out of memory, and {remedy}"])
            self._queue.put_first(again)
            return
        runs, [failure] = list(pack.runs), result.outcomes
        if pack.trains_shared_model and isinstance(failure, Failed):
            runs = [run for held in self._queue.abandon(pack) for run in held.runs]
            failure = Failed(f"its shared model failed: {failure.error}")
        self._store(pack.study, runs, replace(result, outcomes=[failure] * len(runs)))

    def _enqueue(self, search: StudySearch, requests: Iterable[Request]) -> None:
        """A run that equals a stored or a queued one isn't trained again."""
        new, copies = [], []
        for request in requests:
            run = request.run
            failure = self._failures.get((run.id, _conditions(search.study)))
            if result := self._results.get(run.id, failure):
                copies.append(row_for(request, result))
            else:
                if run.id not in self._waiting:
                    new.append(request)
                self._waiting.setdefault(run.id, []).append(request)
        judged = [request.run.id for request in new if request.is_judged]
        self._queue.add(search.study, [request.run for request in new], search.width, judged)
        self._announce(Entry(copies))

    def _store(self, under: StudySpec, runs: Sequence[RunSpec], result: PackResult) -> None:
        entry = Entry(trained=len(runs), checkpoint=result.checkpoint)
        unmet: list[Request] = []
        for run, outcome in zip(runs, result.outcomes, strict=True):
            requests = self._waiting.pop(run.id)
            record = record_of(run, outcome, self._datasets.of(run), under.metric_code)
            columns = record.columns | pack_columns(result)
            unmet += [each for each in requests if not _binds(outcome, under, each)]
            requests = [each for each in requests if _binds(outcome, under, each)]
            if isinstance(outcome, Trained):
                self._results[run.id] = columns
            elif isinstance(outcome, Failed):
                self._failures[run.id, _conditions(under)] = columns
            rows = [row_for(request, columns) for request in requests]
            if showings := [each for each in result.showings if each.run_id == run.id]:
                rows[0][RUNGS] = showings_text(showings)
            entry.rows += rows
            entry.curves += record.curves
            entry.counts += record.counts
            self._datasets.tell(record.notices)
            if record.artifacts and any(each.study.keep_models != "none" for each in requests):
                entry.artifacts.append(record.artifacts)
        self._announce(entry)
        for request in unmet:
            self._enqueue(self._searches[request.study.name], [request])

    def _announce(self, entry: Entry) -> None:
        self._tell_searches(entry, entry.rows)
        searches = self._searches.values()
        cancelled = [cancelled_row(each) for search in searches for each in search.cancelled()]
        self._tell_searches(entry, cancelled)
        entry.rows += cancelled
        if entry.rows:
            self._first_runs.end(entry.rows)
            self._recorder.add(entry)

    def _tell_searches(self, entry: Entry, rows: Iterable[Row]) -> None:
        for row in rows:
            search = self._searches[row["study"]]
            if trial_rows := search.record(row):
                entry.finished.append(Trial(search.study, trial_rows))


def _binds(outcome: Outcome, under: StudySpec, request: Request) -> bool:
    """Whether what became of a run under one study also answers this request for it."""
    if isinstance(outcome, Stopped):
        return request.is_judged and request.study.name == under.name
    return isinstance(outcome, Trained) or _conditions(request.study) == _conditions(under)


def _conditions(study: StudySpec) -> Hashable:
    """A run that failed might succeed with more time or memory."""
    return study.run_timeout, study.resources.cpus, study.resources.gpus

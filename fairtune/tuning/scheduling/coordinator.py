"""Deciding what runs next, and what each result means for the searches and the store."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from fairtune import findings
from fairtune.selection.candidates import Trial
from fairtune.spec.model import StudySpec
from fairtune.spec.runs import RunSpec
from fairtune.store.in_training import Begun
from fairtune.store.records import failure_record
from fairtune.store.runs import STOPPED, RunResult, StoredRun
from fairtune.trainers.protocol import ScoredOn
from fairtune.tuning.scheduling.best_seeds import Companions
from fairtune.tuning.scheduling.capacity import Amount, Capacity
from fairtune.tuning.scheduling.equal_runs import EqualRuns
from fairtune.tuning.scheduling.faults import Cause, Fault, FirstRuns, retries
from fairtune.tuning.scheduling.packs import Pack, PackQueue, pack_id
from fairtune.tuning.scheduling.recorder import Update
from fairtune.tuning.scheduling.starts import SharedStarts
from fairtune.tuning.scheduling.worker import PackResult
from fairtune.tuning.search.study import Request, StudySearch

_SECONDS_BETWEEN_FINISHES = 1e-6


class Coordinator:
    """Turns the studies' requests into packs, and packs' results into runs to store.

    It stores and prints nothing: each decision comes back as a value, with the `Update` to store.
    """

    def __init__(
        self,
        searches: Sequence[StudySearch],
        kept: Sequence[StoredRun],
        has_shared_model: Callable[[str], bool],
        has_storage: bool = False,
        again: Sequence[StoredRun] = (),
    ) -> None:
        """`kept` has the stored runs that aren't to be trained again. Starts need a storage.

        A run in `again` is complete, and stays as it is unless its run completes once more.
        """
        self._complete_before = {run.key: run for run in again}
        self._searches = {search.study.name: search for search in searches}
        self._equal_runs = EqualRuns(kept, {each.study.name: each.study for each in searches})
        self._queue = PackQueue(has_shared_model)
        self._starts = SharedStarts(searches if has_storage else [], kept)
        self._companions = Companions(self._searches, kept)
        self._first_runs = FirstRuns(not any(run.study in self._searches for run in kept))
        self._last_finished = 0.0

    @property
    def runs_left(self) -> int:
        """How many runs the sweep still lacks."""
        return sum(search.runs_left for search in self._searches.values())

    @property
    def has_more(self) -> bool:
        """Whether `suggest` will give another pack, now or after the next results."""
        is_queued = bool(self._queue) or self._starts.has_waiting
        return is_queued or any(search.has_more for search in self._searches.values())

    @property
    def begun(self) -> Begun:
        """The open trials that a resumed search wouldn't suggest again."""
        return {name: search.begun for name, search in self._searches.items()}

    def reason_to_abort(self) -> str | None:
        """Why the rest of the sweep isn't worth training, if it isn't."""
        return self._first_runs.common_failure()

    def fit_to(self, capacity: Capacity, growth: int) -> dict[Amount, int]:
        """Size packs for a cluster, and return how many of each demand may be out.

        That is `growth` times as many as fit at once.
        """
        most = {}
        for search in self._searches.values():
            demand = capacity.demand(search.study)
            most[demand] = max(1, capacity.slots(search.study) * growth)
            search.fit_to(most[demand], search.study.pack_width(demand.gpus > 0))
        return most

    def on_start(self) -> Update:
        """Add the runs that need no training: new seeds of trials that were stopped earlier."""
        update = Update()
        self._add_runs([], update)
        return update

    def suggest(
        self, has_room: Callable[[StudySpec], bool] = lambda study: True
    ) -> tuple[Pack | None, Update]:
        """The next pack, or None if none can start yet, and the runs copied from equal runs."""
        update = Update()
        searches = [search for search in self._searches.values() if has_room(search.study)]
        while (pack := self._next_queued(has_room)) is None:
            willing = [search for search in searches if search.can_ask]
            if not willing:
                return None, update
            search = min(willing, key=lambda search: search.turn)
            self._enqueue(search, search.ask(), update)
        self._first_runs.on_start(run.id for run in pack.runs)
        return pack, update

    def requests_of(self, pack: Pack) -> list[Request]:
        """The request behind each run of a pack that is out. A shared model has none."""
        runs = () if pack.trains_shared_model else pack.runs
        return [self._equal_runs.first_request(run.id) for run in runs]

    def on_result(self, pack: Pack, result: PackResult) -> Update:
        """Take the result of a pack that ran to its end. A shared model must be stored by now."""
        if pack.trains_shared_model:
            self._queue.release(pack)
            return _update_after(result)
        self._queue.put_first(self._starts.on_end(pack, result.has_start, is_fault=False))
        return self._finish(pack, pack.runs, result)

    def on_fault(self, pack: Pack, fault: Fault, result: PackResult, data: ScoredOn) -> Update:
        """Queue a pack that gave no result again, whole or in parts, or else fail its runs."""
        self._queue.put_first(self._starts.on_end(pack, result.has_start, is_fault=True))
        if again := retries(pack, fault.cause):
            self._queue.put_first(again)
            found = list(result.findings)
            if fault.cause in (Cause.OUT_OF_MEMORY, Cause.OUT_OF_SHARED_GPU_MEMORY):
                self._queue.narrow(pack)
                is_whole = again[0].needs_whole_gpu
                found.append(findings.runs.pack_out_of_memory(len(pack.runs), is_whole))
            return Update(findings=found)
        runs, error = list(pack.runs), fault.error
        if pack.trains_shared_model:
            runs = [run for held in self._queue.abandon(pack) for run in held.runs]
            error = f"its shared model failed: {error}"
        records = [failure_record(error, data)] * len(runs)
        return self._finish(pack, runs, replace(result, records=records))

    def _next_queued(self, has_room: Callable[[StudySpec], bool]) -> Pack | None:
        """The first queued pack that needn't wait for another to train its start."""
        ready = iter(lambda: self._queue.pop(has_room), None)
        return next(filter(None, map(self._starts.admit, ready)), None)

    def _enqueue(self, search: StudySearch, requests: Iterable[Request], update: Update) -> None:
        copies, new = self._equal_runs.add(requests)
        self._starts.expect(new)
        judged = [request.run.id for request in new if request.is_judged]
        self._queue.add(search.study, [request.run for request in new], search.width, judged)
        self._add_runs(copies, update)

    def _finish(self, pack: Pack, runs: Sequence[RunSpec], result: PackResult) -> Update:
        update = _update_after(result)
        seconds = None if result.seconds is None else result.seconds / len(runs)
        shared_id = None if pack.trains_shared_model else pack_id(run.id for run in runs)
        ended: list[StoredRun] = []
        unanswered: list[Request] = []
        for run, record in zip(runs, result.records, strict=True):
            timed = replace(
                record.result,
                seconds=seconds,
                node=result.node,
                device=result.device,
                pack_id=shared_id,
                finished=self._now(),
            )
            own, others = self._equal_runs.resolve(run.id, timed, pack.study)
            is_kept = any(self._searches[each.study].study.keep_models != "none" for each in own)
            update.records[run.id] = record if is_kept else replace(record, artifacts=None)
            update.findings += record.findings
            ended += own
            unanswered += others
        self._add_runs(ended, update)
        for request in unanswered:
            self._enqueue(self._searches[request.study.name], [request], update)
        return update

    def _add_runs(self, runs: Sequence[StoredRun], update: Update) -> None:
        """Add these runs, and a stopped one for each seed of a stopped trial that never starts."""
        known = len(update.trials)
        self._tell_searches([self._unless_worse(run, update) for run in runs], update)
        cancelled = [
            request.filled(RunResult(status=STOPPED, seconds=0.0, steps=0, finished=self._now()))
            for search in self._searches.values()
            for request in search.cancelled()
        ]
        self._tell_searches(cancelled, update)
        self._companions.advance(update.trials[known:], update)
        update.spent_checkpoints += self._starts.spent()

    def _unless_worse(self, run: StoredRun, update: Update) -> StoredRun:
        if run.is_complete or not (before := self._complete_before.get(run.key)):
            return run
        update.findings.append(findings.runs.run_not_trained_again(run.run_id, run.error))
        update.records.pop(run.run_id, None)
        return before

    def _tell_searches(self, runs: Sequence[StoredRun], update: Update) -> None:
        for run in runs:
            search = self._searches[run.study]
            if seeds := search.record(run):
                update.trials.append(Trial(search.study, seeds))
        self._first_runs.on_ended(runs)
        self._starts.on_ended(runs)
        update.runs += runs

    def _now(self) -> float:
        """The time of day, always later than before: `finished` gives a pack's order."""
        self._last_finished = max(time.time(), self._last_finished + _SECONDS_BETWEEN_FINISHES)
        return self._last_finished


def _update_after(result: PackResult) -> Update:
    """The update of a pack that won't be tried again, before any runs are added."""
    spent = [result.checkpoint] if result.checkpoint else []
    return Update(findings=list(result.findings), spent_checkpoints=spent)

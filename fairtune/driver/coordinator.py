"""Deciding what runs next, and storing each result before anything else hears of it."""

import time
from collections.abc import Callable, Sequence

from fairtune.analysis.trials import Trial
from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataSettings
from fairtune.driver.datasets import Datasets
from fairtune.driver.records import DataFacts, about_model, curve_rows, result_columns, row_for
from fairtune.driver.retention import Retention
from fairtune.engine.worker import PackResult
from fairtune.report.progress import Progress
from fairtune.search.packs import Pack, PackQueue
from fairtune.search.study import Request, StudySearch
from fairtune.spec.runs import RunSpec
from fairtune.store.rows import Row, count_rows
from fairtune.store.writer import SweepWriter
from fairtune.trainers.protocol import Failed, Trained, Weights


class Coordinator:
    """The engine's `Work`."""

    def __init__(
        self,
        searches: Sequence[StudySearch],
        reusable: Sequence[Row],
        datasets: Datasets,
        writer: SweepWriter,
        mirror: Callable[[Sequence[Row]], None],
        progress: Progress,
        time_budget: float | None = None,
    ) -> None:
        self._searches = {search.study.name: search for search in searches}
        self._results = {row["run_id"]: row for row in reusable}
        self._writer = writer
        self._mirror = mirror
        self._progress = progress
        self._time_budget = time_budget
        self._deadline: float | None = None
        self._queue = PackQueue(lambda shared: writer.folder.shared_model_path(shared).exists())
        self._waiting: dict[str, list[Request]] = {}
        self._facts: dict[DataSettings, DataFacts] = {}
        self._datasets = datasets
        self._retention = Retention(writer, reusable)

    def next_pack(self) -> Pack | None:
        if self._is_out_of_time():
            return None
        if self._time_budget is not None and self._deadline is None:
            self._deadline = time.monotonic() + self._time_budget
        while (pack := self._queue.pop()) is None:
            willing = [search for search in self._searches.values() if search.can_ask]
            if not willing:
                return None
            self._ask(min(willing, key=lambda search: search.turn))
        return pack

    def is_exhausted(self) -> bool:
        more = self._queue or any(search.has_more for search in self._searches.values())
        return self._is_out_of_time() or not more

    def dataset(self, pack: Pack) -> Dataset:
        data = self._datasets.of(pack.first)
        if pack.first.data not in self._facts:
            self._facts[pack.first.data] = DataFacts.of(data)
        return data

    def shared_model(self, pack: Pack) -> Weights | None:
        if pack.first.shared_id is None or pack.trains_shared_model:
            return None
        return self._writer.load_shared_model(pack.first.shared_id)

    def finish(self, pack: Pack, result: PackResult) -> None:
        if not pack.trains_shared_model:
            self._store(pack.runs, result)
        elif pack.first.shared_id is not None and result.shared_model is not None:
            self._writer.save_shared_model(pack.first.shared_id, result.shared_model)
            self._queue.release(pack)
        else:
            runs = [run for held in self._queue.abandon(pack) for run in held.runs]
            self._store(runs, PackResult(result.outcomes * len(runs)))

    def lose(self, pack: Pack, reason: str) -> None:
        if len(pack.runs) > 1:
            self._queue.retry_alone(pack)
        else:
            self.finish(pack, PackResult([Failed(f"its worker died: {reason}")]))

    def _is_out_of_time(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

    def _ask(self, search: StudySearch) -> None:
        """Queue the new runs. One that equals a stored or a queued run isn't trained again."""
        new, copies = [], []
        for request in search.ask():
            run = request.run
            if run.id in self._results:
                copies.append(row_for(request, self._results[run.id]))
            else:
                if run.id not in self._waiting:
                    new.append(run)
                self._waiting.setdefault(run.id, []).append(request)
        self._queue.add(search.study, new)
        if copies:
            self._writer.append(copies)
            self._announce(copies, trained=0)

    def _store(self, runs: Sequence[RunSpec], result: PackResult) -> None:
        rows: list[Row] = []
        curves: list[Row] = []
        counts: list[Row] = []
        for run, outcome in zip(runs, result.outcomes, strict=True):
            facts, requests = self._facts[run.data], self._waiting.pop(run.id)
            self._results[run.id] = result_columns(outcome, result, facts)
            rows += [row_for(request, self._results[run.id]) for request in requests]
            if isinstance(outcome, Trained):
                curves += curve_rows(run, outcome)
                counts += count_rows(run.id, outcome.counts, facts.behind(outcome).train_make_up)
                if outcome.scored_on:
                    self._datasets.note_nulls(outcome)
                if outcome.weights and any(
                    request.study.keep_models != "none" for request in requests
                ):
                    self._writer.save_model(run.id, outcome.weights, about_model(run, facts))
        self._writer.append(rows, curves, counts)
        self._announce(rows, trained=len(runs))

    def _announce(self, rows: Sequence[Row], trained: int) -> None:
        self._mirror(rows)
        finished = []
        for row in rows:
            search = self._searches[row["study"]]
            if trial_rows := search.record(row):
                finished.append(Trial(search.study, trial_rows))
        self._retention.advance(rows, finished)
        self._progress.advance(rows, finished, trained)

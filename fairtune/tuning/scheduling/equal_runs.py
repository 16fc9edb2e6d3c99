"""Training equal runs once, however many trials and studies ask for them."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from fairtune.spec.model import StudySpec
from fairtune.store.runs import COMPLETE, FAILED, STOPPED, RunResult, StoredRun
from fairtune.tuning.search.study import Request


class EqualRuns:
    """By run id, the results that are known and the requests that wait for one in training."""

    def __init__(self, stored: Iterable[StoredRun], studies: Mapping[str, StudySpec]) -> None:
        self._complete: dict[str, RunResult] = {}
        self._failed: dict[tuple[str, Hashable], RunResult] = {}
        self._waiting: dict[str, list[Request]] = {}
        for run in stored:
            self._remember(run.run_id, run, studies.get(run.study))

    def add(self, requests: Iterable[Request]) -> tuple[list[StoredRun], list[Request]]:
        """Return the runs that are copied from known results, and the requests that need training.

        The other requests wait for an equal run that is queued or in training.
        """
        copies, new = [], []
        for request in requests:
            run_id = request.run.id
            failure = self._failed.get((run_id, _conditions(request.study)))
            if result := self._complete.get(run_id, failure):
                copies.append(request.filled(result))
                continue
            if run_id not in self._waiting:
                new.append(request)
            self._waiting.setdefault(run_id, []).append(request)
        return copies, new

    def first_request(self, run_id: str) -> Request:
        """The request that a queued or training run is trained for."""
        return self._waiting[run_id][0]

    def resolve(
        self, run_id: str, result: RunResult, study: StudySpec
    ) -> tuple[list[StoredRun], list[Request]]:
        """Take the result of a run that was trained for `study`.

        Return a run for each request that it answers, and the requests that must be added again.
        """
        self._remember(run_id, result, study)
        runs, unanswered = [], []
        for request in self._waiting.pop(run_id):
            if _answers(result.status, study, request):
                runs.append(request.filled(result))
            else:
                unanswered.append(request)
        if result.rungs:
            runs[0] = replace(runs[0], rungs=result.rungs)
        return runs, unanswered

    def _remember(self, run_id: str, result: RunResult, study: StudySpec | None) -> None:
        if result.status == COMPLETE:
            self._complete[run_id] = result
        elif result.status == FAILED and study:
            self._failed[run_id, _conditions(study)] = result


def _answers(status: str, trained_for: StudySpec, request: Request) -> bool:
    """Whether what became of a run in one study also holds for this request."""
    if status == STOPPED:
        return request.is_judged and request.study.name == trained_for.name
    return status == COMPLETE or _conditions(request.study) == _conditions(trained_for)


def _conditions(study: StudySpec) -> Hashable:
    """The time and memory that a study gives its runs. With more, a failed one might succeed."""
    return study.run_timeout, study.resources.cpus, study.resources.gpus

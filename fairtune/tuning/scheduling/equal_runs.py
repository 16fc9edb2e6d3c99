"""Training equal runs once, however many trials and studies ask for them."""

from collections.abc import Hashable, Iterable, Mapping

from fairtune.spec.model import StudySpec
from fairtune.store.rows import COMPLETE, FAILED, RUNGS, STOPPED, Row
from fairtune.tuning.search.study import Request


class EqualRuns:
    """By run id, the results that are known and the requests that wait for one in training."""

    def __init__(self, stored: Iterable[Row], studies: Mapping[str, StudySpec]) -> None:
        self._complete: dict[str, Row] = {}
        self._failed: dict[tuple[str, Hashable], Row] = {}
        self._waiting: dict[str, list[Request]] = {}
        for row in stored:
            self._remember(row["run_id"], row, studies.get(row["study"]))

    def add(self, requests: Iterable[Request]) -> tuple[list[Row], list[Request]]:
        """Return the rows that known results give, and the requests that need training.

        The other requests wait for an equal run that is queued or in training.
        """
        copies, new = [], []
        for request in requests:
            run_id = request.run.id
            failure = self._failed.get((run_id, _conditions(request.study)))
            if result := self._complete.get(run_id, failure):
                copies.append(request.row(result))
                continue
            if run_id not in self._waiting:
                new.append(request)
            self._waiting.setdefault(run_id, []).append(request)
        return copies, new

    def first_request(self, run_id: str) -> Request:
        """The request that a queued or training run is trained for."""
        return self._waiting[run_id][0]

    def resolve(
        self, run_id: str, result: Row, study: StudySpec
    ) -> tuple[list[Row], list[Request]]:
        """Take the result of a run that was trained for `study`.

        Return a row for each request that it answers, and the requests that must be added again.
        """
        self._remember(run_id, result, study)
        rows, unanswered = [], []
        for request in self._waiting.pop(run_id):
            if _answers(result["status"], study, request):
                rows.append(request.row(result))
            else:
                unanswered.append(request)
        if RUNGS in result:
            rows[0][RUNGS] = result[RUNGS]
        return rows, unanswered

    def _remember(self, run_id: str, result: Row, study: StudySpec | None) -> None:
        if result["status"] == COMPLETE:
            self._complete[run_id] = result
        elif result["status"] == FAILED and study:
            self._failed[run_id, _conditions(study)] = result


def _answers(status: str, trained_for: StudySpec, request: Request) -> bool:
    """Whether what became of a run in one study also holds for this request."""
    if status == STOPPED:
        return request.is_judged and request.study.name == trained_for.name
    return status == COMPLETE or _conditions(request.study) == _conditions(trained_for)


def _conditions(study: StudySpec) -> Hashable:
    """The time and memory that a study gives its runs. With more, a failed one might succeed."""
    return study.run_timeout, study.resources.cpus, study.resources.gpus

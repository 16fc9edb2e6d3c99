"""Training the common start of several runs once: who waits, what is saved, and for how long."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fairtune.spec.runs import RunSpec, may_draw_same_start, may_share_starts
from fairtune.store.runs import StoredRun
from fairtune.tuning.scheduling.packs import Pack, Start
from fairtune.tuning.search.study import Request, StudySearch

_MOST_KEPT_ON_CHANCE = 8
# Where the storage fails or the start diverges, waiting would only make the runs take turns.
_MOST_TRIES = 2


class SharedStarts:
    """A sweep's starts, by their file's name, and the runs that want them.

    A run that early stopping judges takes no part: it would skip the rungs within the start.
    """

    def __init__(self, searches: Sequence[StudySearch], kept: Iterable[StoredRun]) -> None:
        """Only the runs of these searches share starts."""
        self._searches = {
            each.study.name: each for each in searches if may_share_starts(each.study)
        }
        self._wanted_by: dict[str, set[str]] = {}
        self._start_of: dict[str, str] = {}
        self._may_be_drawn_by: dict[str, list[StudySearch]] = {}
        """For each start that may be in the storage, the least recently used first."""
        self._stored: set[str] = set()
        self._waiting: dict[str, list[Pack]] = {}
        """For each start that is in training."""
        self._tries: Counter[str] = Counter()
        complete = {run.run_id for run in kept if run.is_complete}
        for search in self._searches.values():
            self.expect(each for each in search.foreseen() if each.run.id not in complete)

    @property
    def has_waiting(self) -> bool:
        """Whether any pack is held back."""
        return any(self._waiting.values())

    def expect(self, requests: Iterable[Request]) -> None:
        """Note runs that are to be trained."""
        for request in requests:
            takes_part = request.study.name in self._searches and not request.is_judged
            if takes_part and (name := _name_of(request.run)):
                self._start_of[request.run.id] = name
                self._wanted_by.setdefault(name, set()).add(request.run.id)

    def admit(self, pack: Pack) -> Pack | None:
        """The pack with its `start`, or None if it is held back while another trains that."""
        run = pack.first
        name = self._start_of.get(run.id)
        if name is None or len(pack.runs) > 1 or pack.trains_shared_model or run.id in pack.judged:
            return replace(pack, start=None)
        if name in self._waiting:
            self._waiting[name].append(pack)
            return None
        self._may_be_drawn_by.pop(name, None)
        self._may_be_drawn_by[name] = [s for s in self._searches.values() if self._may_draw(s, run)]
        saves = len(self._wanted_by[name]) > 1 or bool(self._may_be_drawn_by[name])
        leads = saves and name not in self._stored and self._tries[name] < _MOST_TRIES
        if leads:
            self._waiting[name] = []
        return replace(pack, start=Start(name, saves, leads))

    def on_end(self, pack: Pack, is_stored: bool, is_fault: bool) -> list[Pack]:
        """Note that an attempt has ended, and return the packs that waited for it."""
        if pack.start is None:
            return []
        if is_stored:
            self._stored.add(pack.start.name)
        elif not is_fault:
            self._stored.discard(pack.start.name)
            self._tries[pack.start.name] += 1
        return self._waiting.pop(pack.start.name) if pack.start.leads else []

    def on_ended(self, runs: Iterable[StoredRun]) -> None:
        """Note runs that have ended, and so want their start no more."""
        for run in runs:
            if name := self._start_of.pop(run.run_id, None):
                self._wanted_by[name].remove(run.run_id)
                if not self._wanted_by[name]:
                    del self._wanted_by[name]

    def spent(self) -> list[str]:
        """Forget and return the starts to delete. A few stay while a search may yet draw them."""
        unwanted = [name for name in self._may_be_drawn_by if name not in self._wanted_by]
        on_chance = [
            name
            for name in unwanted
            if any(search.has_unforeseen for search in self._may_be_drawn_by[name])
        ]
        spent = [name for name in unwanted if name not in on_chance[-_MOST_KEPT_ON_CHANCE:]]
        for name in spent:
            del self._may_be_drawn_by[name], self._tries[name]
            self._stored.discard(name)
        return spent

    def _may_draw(self, search: StudySearch, run: RunSpec) -> bool:
        study = search.study
        seeds = set(study.seeds[1:] if study.early_stopping else study.seeds)
        if study.best_of:
            # The runs of these seeds are copied.
            seeds -= set(self._searches[study.best_of].study.seeds)
        return search.has_unforeseen and run.seed in seeds and may_draw_same_start(study, run)


def _name_of(run: RunSpec) -> str | None:
    return run.start_id and f"start-{run.start_id}"

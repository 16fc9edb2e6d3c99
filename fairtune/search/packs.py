"""Grouping runs into packs, and holding back those whose shared model isn't trained yet."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from fairtune.spec.model import StudySpec
from fairtune.spec.runs import RunSpec


@dataclass(frozen=True)
class Pack:
    study: StudySpec
    runs: tuple[RunSpec, ...]
    trains_shared_model: bool = False
    """Such a pack trains only the model that its one run is waiting for."""

    @property
    def first(self) -> RunSpec:
        """Stands for all the runs in what they share: data, seed and shared model."""
        return self.runs[0]


class PackQueue:
    def __init__(self, is_trained: Callable[[str], bool]) -> None:
        self._is_trained = is_trained
        self._ready: deque[Pack] = deque()
        self._held: dict[str | None, list[Pack]] = {}

    def __bool__(self) -> bool:
        return bool(self._ready or self._held)

    def add(self, study: StudySpec, runs: Iterable[RunSpec]) -> None:
        alike: dict[Hashable, list[RunSpec]] = defaultdict(list)
        for run in runs:
            alike[run.data, run.seed, run.shared_id, run.params.pack_key()].append(run)
        for members in alike.values():
            size = members[0].params.max_pack
            for start in range(0, len(members), size):
                self._enqueue(Pack(study, tuple(members[start : start + size])))

    def pop(self) -> Pack | None:
        return self._ready.popleft() if self._ready else None

    def retry_alone(self, pack: Pack) -> None:
        self._ready.extend(replace(pack, runs=(run,)) for run in pack.runs)

    def release(self, shared: Pack) -> None:
        """The shared model is trained, so the packs that waited for it may start."""
        self._ready.extend(self._held.pop(shared.first.shared_id))

    def abandon(self, shared: Pack) -> list[Pack]:
        """The packs that waited for a shared model which failed."""
        return self._held.pop(shared.first.shared_id)

    def _enqueue(self, pack: Pack) -> None:
        needed = pack.first.shared_id
        if needed in self._held:
            self._held[needed].append(pack)
        elif needed is None or self._is_trained(needed):
            self._ready.append(pack)
        else:
            self._held[needed] = [pack]
            self._ready.append(Pack(pack.study, (pack.first,), trains_shared_model=True))

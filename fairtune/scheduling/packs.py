"""Grouping runs into packs, and holding back those whose shared model isn't trained yet."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from fairtune.spec.model import StudySpec
from fairtune.spec.runs import RunSpec


@dataclass(frozen=True)
class Pack:
    study: StudySpec
    runs: tuple[RunSpec, ...]
    trains_shared_model: bool = False
    """Such a pack trains only the model that its one run is waiting for."""
    judged: frozenset[str] = frozenset()
    """The ids of the runs that early stopping may end."""
    deaths: int = 0
    nodes_lost: int = 0
    needs_whole_gpu: bool = False

    @property
    def first(self) -> RunSpec:
        """Stands for all the runs in what they share: data, seed and shared model."""
        return self.runs[0]

    @property
    def kind(self) -> Hashable:
        """Equal for packs whose runs each take as much memory."""
        return self.first.data, self.first.params.pack_key()

    def split(self, size: int) -> list["Pack"]:
        starts = range(0, len(self.runs), size)
        return [replace(self, runs=self.runs[start : start + size]) for start in starts]

    def halved(self) -> list["Pack"]:
        return self.split(math.ceil(len(self.runs) / 2))


class PackQueue:
    def __init__(self, is_trained: Callable[[str], bool]) -> None:
        self._is_trained = is_trained
        self._ready: deque[Pack] = deque()
        self._held: dict[str | None, list[Pack]] = {}
        self._widest: dict[Hashable, int] = {}

    def __bool__(self) -> bool:
        return bool(self._ready or self._held)

    def add(
        self, study: StudySpec, runs: Iterable[RunSpec], width: int, judged: Collection[str] = ()
    ) -> None:
        alike: dict[Hashable, list[RunSpec]] = defaultdict(list)
        for run in runs:
            alike[run.data, run.seed, run.shared_id, run.params.pack_key()].append(run)
        for members in alike.values():
            for pack in Pack(study, tuple(members), judged=frozenset(judged)).split(width):
                self._enqueue(pack)

    def pop(self) -> Pack | None:
        if not self._ready:
            return None
        pack = self._ready.popleft()
        first, *others = pack.split(self._widest.get(pack.kind, len(pack.runs)))
        self.put_first(others)
        return first

    def put_first(self, packs: Sequence[Pack]) -> None:
        self._ready.extendleft(reversed(packs))

    def narrow(self, too_wide: Pack) -> None:
        """Later packs of its kind would run out of memory as it did."""
        half = math.ceil(len(too_wide.runs) / 2)
        self._widest[too_wide.kind] = min(half, self._widest.get(too_wide.kind, half))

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

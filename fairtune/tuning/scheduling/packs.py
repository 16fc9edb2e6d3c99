"""Grouping runs into packs, and holding back those whose shared model isn't trained yet."""

import hashlib
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fairtune.spec.model import StudySpec
from fairtune.spec.runs import RunSpec


def pack_id(run_ids: Iterable[str]) -> str:
    """The id that one pack's runs are stored with: a hash of their ids, in the pack's order."""
    return hashlib.sha256(" ".join(run_ids).encode()).hexdigest()[:16]


class Start(NamedTuple):
    """A pack's part in a start that several runs may share. It loads the start if that is there."""

    name: str
    """Its file's, in the checkpoints' storage."""
    saves: bool
    """Whether another run may want it."""
    leads: bool
    """Whether the other packs with this start wait for this one."""


@dataclass(frozen=True)
class Pack:
    """Runs that one worker trains together, with a tally of the faults that they have met."""

    study: StudySpec
    runs: tuple[RunSpec, ...]
    trains_shared_model: bool = False
    """Such a pack trains only the model that its one run is waiting for."""
    judged: frozenset[str] = frozenset()
    """The ids of the runs that early stopping may end."""
    deaths: int = 0
    """How often a worker has died of it."""
    nodes_lost: int = 0
    needs_whole_gpu: bool = False
    start: Start | None = None

    @property
    def first(self) -> RunSpec:
        """The first run, which stands for all in what they share: data, seed and shared model."""
        return self.runs[0]

    @property
    def kind(self) -> Hashable:
        """A key that is equal for packs whose runs each take as much memory."""
        return self.first.data, self.first.params.pack_key()

    def split(self, size: int) -> list["Pack"]:
        """Its runs in packs of at most `size`."""
        starts = range(0, len(self.runs), size)
        return [replace(self, runs=self.runs[start : start + size]) for start in starts]

    def halved(self) -> list["Pack"]:
        """Its runs in two packs."""
        return self.split(math.ceil(len(self.runs) / 2))


class PackQueue:
    """The packs that are ready to train, and those that wait for a shared model."""

    def __init__(self, is_trained: Callable[[str], bool]) -> None:
        """`is_trained` tells whether the shared model with an id is stored."""
        self._is_trained = is_trained
        self._ready: deque[Pack] = deque()
        self._held: dict[str | None, list[Pack]] = {}
        self._widest: dict[Hashable, int] = {}

    def __bool__(self) -> bool:
        return bool(self._ready or self._held)

    def add(
        self, study: StudySpec, runs: Iterable[RunSpec], width: int, judged: Collection[str] = ()
    ) -> None:
        """Queue runs in packs of at most `width`. Early stopping may end the `judged` ids."""
        alike: dict[tuple[int, Hashable], list[RunSpec]] = defaultdict(list)
        for run in runs:
            most = min(width, run.params.most_in_pack() or width)
            alike[most, (run.data, run.seed, run.shared_id, run.params.pack_key())].append(run)
        for (most, _), members in alike.items():
            for pack in Pack(study, tuple(members), judged=frozenset(judged)).split(most):
                self._enqueue(pack)

    def pop(self, has_room: Callable[[StudySpec], bool] = lambda study: True) -> Pack | None:
        """The next ready pack of a study that has room, cut to a width that fits in memory."""
        place = next((at for at, pack in enumerate(self._ready) if has_room(pack.study)), None)
        if place is None:
            return None
        pack = self._ready[place]
        del self._ready[place]
        first, *others = pack.split(self._widest.get(pack.kind, len(pack.runs)))
        self.put_first(others)
        return first

    def put_first(self, packs: Sequence[Pack]) -> None:
        """Queue packs ahead of all others."""
        self._ready.extendleft(reversed(packs))

    def narrow(self, too_wide: Pack) -> None:
        """Halve later packs of this kind, which would run out of memory as it did."""
        half = math.ceil(len(too_wide.runs) / 2)
        self._widest[too_wide.kind] = min(half, self._widest.get(too_wide.kind, half))

    def release(self, shared: Pack) -> None:
        """Let the packs start that waited for a shared model, which is now stored."""
        self._ready.extend(self._held.pop(shared.first.shared_id))

    def abandon(self, shared: Pack) -> list[Pack]:
        """Remove and return the packs that waited for a shared model which failed."""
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

"""What a cluster has, and how many packs it can run at once."""

from collections.abc import Mapping
from dataclasses import dataclass

from fairtune.core.errors import InputError
from fairtune.core.spelling import spelled
from fairtune.spec.model import StudySpec, SweepSpec


@dataclass(frozen=True)
class Amount:
    """CPUs and GPUs, as a node has them or a pack asks for them."""

    cpus: float
    gpus: float

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "Amount":
        """The amount in a node's resources, as Ray lists them."""
        return cls(resources.get("CPU", 0), resources.get("GPU", 0))

    def holds(self, demand: "Amount") -> int:
        """How many packs of this demand fit at once."""
        by_cpu = _whole(self.cpus / demand.cpus)
        if demand.gpus >= 1:
            return min(by_cpu, _whole(self.gpus / demand.gpus))
        # Ray places a share of a GPU on one card, so what is left of each card goes unused.
        return min(by_cpu, int(self.gpus) * _whole(1 / demand.gpus)) if demand.gpus else by_cpu

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU and {self.gpus:g} GPU"


@dataclass(frozen=True)
class Capacity:
    """The nodes of a cluster that can train, at one moment."""

    name: str
    nodes: tuple[Amount, ...]
    is_private: bool = False
    """Whether it is the driver's machine, and so needs no check and no shared storage."""
    had_gpus: bool = False
    """Packs then wait for GPUs to come back, instead of crawling on what is left."""
    gpu_fault: str | None = None
    """Why a private Ray leaves this machine's GPUs out."""

    @property
    def total(self) -> Amount:
        """What all nodes have together."""
        return Amount(sum(node.cpus for node in self.nodes), sum(node.gpus for node in self.nodes))

    def demand(self, study: StudySpec) -> Amount:
        """What one of the study's packs takes: a GPU share by default, if there are GPUs."""
        asked = study.resources
        default_gpus = study.gpu_share if self.total.gpus or self.had_gpus else 0
        return Amount(asked.cpus or 1, default_gpus if asked.gpus is None else asked.gpus)

    def slots(self, study: StudySpec) -> int:
        """How many of the study's packs fit at once."""
        return sum(node.holds(self.demand(study)) for node in self.nodes)

    def check(self, sweep: SweepSpec) -> None:
        """Raise `InputError` for a study that no node can hold, which would wait for ever."""
        for study in sweep.studies.values():
            if not self.slots(study):
                demand = self.demand(study)
                key = "gpus" if all(demand.gpus > node.gpus for node in self.nodes) else "cpus"
                nodes = "; ".join(sorted(set(map(str, self.nodes))))
                raise InputError(
                    f"{sweep.source}: resources.{key}: study {study.name} asks for {demand} "
                    f"a pack, but no node of {self.name} has that much ({nodes}). "
                    f"Ask for less, or {self._remedy}"
                    + (f". {self.gpu_fault}" if self.gpu_fault and key == "gpus" else "")
                )

    @property
    def _remedy(self) -> str:
        if self.is_private:
            return f"join a larger cluster with {spelled('--address')}"
        return f"add {spelled('--wait-for-nodes')} if an autoscaler will bring one"


def local_cpus() -> int:
    """The cores that this process may use, within a container's or a batch job's limit."""
    # Imported here, since every worker imports this module.
    import joblib

    return int(joblib.cpu_count())


def _whole(ratio: float) -> int:
    return int(round(ratio, 9))

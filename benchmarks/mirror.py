"""CPU time and memory of the MLflow mirror on the local store, with made-up runs.

python benchmarks/mirror.py
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import param_column
from fairtune.store.writer import open_writer
from fairtune.tracking import Mirror, mirroring

SWEEP = {"trainer": "fmil", "data": {"name": "adult"}, "space": "fmil-rd", "trials": 10_000}
METRICS = ("accuracy", "bag_accuracy", "rd", "eo", "worst_group_accuracy")
EPOCHS = 30


def stored_packs(writer, study, runs: int, pack: int, rng: np.random.Generator):
    settings = {param_column(k): v for k, v in RunSpec.of(study, {}, 0).settings.items()}
    fixed = {"study": study.name, "seed": 0, "status": "complete", "seconds": 1.0, **settings}
    fixed |= {"node": "node", "device": "cpu", "scored_instances": "same", "scored_bags": "same"}

    def figures(split: str) -> dict[str, float]:
        return {f"{split}_{name}": rng.random() for name in METRICS}

    for first in range(0, runs, pack):
        rows = [
            {**fixed, "trial": trial, "run_id": f"{trial:016x}", "finished": time.time()}
            | figures("val")
            | figures("test")
            for trial in range(first, first + pack)
        ]
        curves = [
            {"run_id": row["run_id"], "epoch": epoch, "train_loss": rng.random(), **figures("val")}
            for row in rows
            for epoch in range(1, EPOCHS + 1)
        ]
        writer.append(rows, curves)
        yield rows


def cpu_seconds(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def beside_a_sweep(writer, packs) -> None:
    """Everything that mirroring costs, in this process and its children, with a pack a second."""
    before = cpu_seconds(resource.RUSAGE_SELF) + cpu_seconds(resource.RUSAGE_CHILDREN)
    storing = 0.0
    with mirroring(writer.folder, None, print) as mirror:
        while True:
            started = time.thread_time()
            rows = next(packs, None)
            storing += time.thread_time() - started
            if rows is None:
                break
            mirror(rows)
            time.sleep(1)
    spent = cpu_seconds(resource.RUSAGE_SELF) + cpu_seconds(resource.RUSAGE_CHILDREN) - before
    print(f"256 runs in packs of 16: {spent - storing:.2f} s of CPU time", flush=True)


def one_by_one(writer, packs) -> None:
    """The worst case: runs so slow that each is a batch of its own."""
    mirror, costs = Mirror(writer.folder, None), []
    for rows in packs:
        started = time.process_time()
        mirror.write(rows)
        costs.append(time.process_time() - started)
    second, last = np.mean(costs[1000:2000]) * 1000, np.mean(costs[-1000:]) * 1000
    print(f"10,000 writes of one run: {second:.1f} ms each in the second thousand, {last:.1f} last")
    (writer.folder.path.parent / "mlflow.db").unlink()
    before = cpu_seconds(resource.RUSAGE_CHILDREN)
    with mirroring(writer.folder, None, print):
        pass
    print(f"catching up on all: {cpu_seconds(resource.RUSAGE_CHILDREN) - before:.1f} s of CPU time")


def main() -> None:
    for measure, runs, pack in ((beside_a_sweep, 256, 16), (one_by_one, 10_000, 1)):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "made-up.yaml")
            path.write_text(yaml.safe_dump(SWEEP))
            sweep = load_sweep(path)
            [study] = sweep.studies.values()
            with open_writer(SweepFolder(Path(scratch, "results", sweep.name))) as writer:
                writer.declare(sweep)
                measure(writer, stored_packs(writer, study, runs, pack, np.random.default_rng(0)))


if __name__ == "__main__":
    main()

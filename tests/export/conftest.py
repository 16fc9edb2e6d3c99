from contextlib import nullcontext
from unittest.mock import patch

import pytest

import fairtune
from fairtune.driver import launch
from fairtune.engine.capacity import Amount, Capacity
from fairtune.engine.worker import run_pack
from tests.helpers import write_sweep

ONE_CORE = Amount(1, 0)


def run_here(work, capacity, slots):
    while pack := work.next_pack():
        work.finish(pack, run_pack(pack, work.dataset(pack), work.shared_model(pack), ONE_CORE))


@pytest.fixture(scope="session")
def sweep_here(tmp_path_factory):
    """Runs a sweep's packs in this process: these tests are about what it leaves in the store."""
    folder = tmp_path_factory.mktemp("sweeps")

    def sweep(name, **keys):
        with patch.multiple(
            launch,
            connected=lambda address: nullcontext(Capacity("this process", (ONE_CORE,))),
            run_packs=run_here,
        ):
            return fairtune.sweep(write_sweep(folder, name, **keys), results=folder / "results")

    return sweep

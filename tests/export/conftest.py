import pytest

from tests.helpers import sweep_in_this_process, write_sweep


@pytest.fixture(scope="session")
def sweep_here(tmp_path_factory):
    """These tests are about what a sweep leaves in the store, so they need no Ray."""
    folder = tmp_path_factory.mktemp("sweeps")

    def sweep(name, **keys):
        return sweep_in_this_process(write_sweep(folder, name, **keys), results=folder / "results")

    return sweep

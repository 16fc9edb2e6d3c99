from pathlib import Path

import pytest

PLATFORMS = Path(__file__).parents[2] / ".venv/platforms"


@pytest.fixture(scope="session")
def oldest():
    """The programs of the oldest versions that fairtune supports."""
    if not (programs := PLATFORMS / "oldest/bin").exists():
        pytest.skip("needs `make platforms`")
    return programs

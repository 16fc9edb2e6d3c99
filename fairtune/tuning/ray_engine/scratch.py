"""Where Ray keeps its sockets, whose paths Linux limits to 107 characters."""

import os
import tempfile

# Ray's session folder and a socket's name take the rest.
_LONGEST_FOLDER = 28


def folder_for_sockets() -> str:
    """Ray's usual temporary folder, or /tmp where that is too long, as a batch job's often is."""
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) <= _LONGEST_FOLDER else "/tmp"

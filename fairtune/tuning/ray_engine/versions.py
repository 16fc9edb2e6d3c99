"""What to install when a cluster runs another Ray or Python than this process."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import distribution, version
from importlib.util import find_spec
from urllib.parse import unquote

from fairtune.core.errors import SettingError, quoted

OLDEST_RAY = (2, 49)
OLDEST_PYTHON = (3, 11)
_CLUSTERS = re.compile(r"cluster was started with:\s+Ray: (\S+)\s+Python: (\S+)")
_SECONDS_TO_ANSWER = 10
_ASK_THE_HEAD = """
import sys
from ray._raylet import GcsClient
print(GcsClient(address=sys.argv[1]).internal_kv_get(b"CLUSTER_METADATA", b"cluster").decode())
"""


def check_versions(address: str) -> None:
    """Raise `InputError` if the head runs other versions. Ray itself may fail on something else.

    Ray has no public way to ask, so where this one gives no answer, joining is simply tried.
    """
    # A head that knows no tokens doesn't answer a Ray that wants one.
    for variables in ({}, {"RAY_AUTH_MODE": "disabled"}):
        with suppress(subprocess.SubprocessError, ValueError, KeyError):
            said = subprocess.check_output(
                [sys.executable, "-Pc", _ASK_THE_HEAD, address],
                env=os.environ | variables,
                stderr=subprocess.DEVNULL,
                timeout=_SECONDS_TO_ANSWER,
            )
            facts = json.loads(said)
            if _differ(theirs := (facts["ray_version"], facts["python_version"])):
                raise SettingError("--address", f"can't join {quoted(address)}: {_advice(*theirs)}")
            return


def mismatch_in(report: str) -> str | None:
    """Explain Ray's report of a failure to join, if it is about versions."""
    found = _CLUSTERS.search(report)
    return _advice(*found.groups()) if found else None


def _differ(versions: tuple[str, str]) -> bool:
    """Whether Ray would refuse a cluster with these versions of Ray and Python."""
    ray, python = versions
    is_lenient = os.environ.get("RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL") == "minor"
    parts = 2 if is_lenient else 3
    own = platform.python_version().split(".")
    return ray != version("ray") or python.split(".")[:parts] != own[:parts]


def _advice(ray: str, python: str) -> str:
    own_ray, own_python = version("ray"), platform.python_version()
    facts = (
        f"it runs Ray {ray} on Python {python}, and this is Ray {own_ray} on Python {own_python}; "
        "Ray needs them equal"
    )
    if _release(ray) < OLDEST_RAY or _release(python) < OLDEST_PYTHON:
        return (
            f"{facts}, and fairtune needs at least Ray 2.49 and Python 3.11. On every node, with "
            f"Python {own_python}, run: pip install {shlex.quote(f'ray[default,tune]=={own_ray}')}"
        )
    wanted = f"ray[tune]=={ray}"
    if python == own_python:
        by_pip = [sys.executable, "-m", "pip", "install"]
        by_uv = ["uv", "pip", "install", "--python", sys.executable]
        command = shlex.join([*(by_pip if find_spec("pip") else by_uv), wanted])
        return f"{facts}. To match it: {command}"
    create = shlex.join(["uv", "venv", "--python", python, "cluster-env"])
    install = shlex.join(["uv", "pip", "install", "--python", "cluster-env", wanted, _source()])
    return f"{facts}. To match it: {create} && {install}; then use cluster-env/bin/fairtune"


def has_tokens() -> bool:
    """Whether this Ray can sign in to a cluster."""
    return _release(version("ray")) >= (2, 52)


def _release(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _source() -> str:
    """Where this fairtune was installed from. An index's package of that name may be another's."""
    origin = json.loads(distribution("fairtune").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    url = str(origin.get("url", "FAIRTUNE_FOLDER"))
    return unquote(url.removeprefix("file://")) if url.startswith("file:") else url

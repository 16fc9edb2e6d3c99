"""What to install when a cluster runs another Ray or Python than this process."""

import json
import platform
import re
import shlex
import sys
from importlib.metadata import distribution, version
from urllib.parse import unquote

OLDEST_RAY = (2, 49)
OLDEST_PYTHON = (3, 11)
_CLUSTERS = re.compile(r"cluster was started with:\s+Ray: (\S+)\s+Python: (\S+)")


def mismatch_in(report: str) -> str | None:
    """Explain Ray's report of a failure to join, if it is about versions."""
    if not (found := _CLUSTERS.search(report)):
        return None
    ray, python = found.groups()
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
        command = shlex.join([sys.executable, "-m", "pip", "install", wanted])
        return f"{facts}. To match it: {command}"
    create = shlex.join(["uv", "venv", "--python", python, "cluster-env"])
    install = shlex.join(["uv", "pip", "install", "--python", "cluster-env", wanted, _source()])
    return f"{facts}. To match it: {create} && {install}; then use cluster-env/bin/fairtune"


def _release(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _source() -> str:
    """Where this fairtune was installed from. An index's package of that name may be another's."""
    origin = json.loads(distribution("fairtune").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    url = str(origin.get("url", "FAIRTUNE_FOLDER"))
    return unquote(url.removeprefix("file://")) if url.startswith("file:") else url

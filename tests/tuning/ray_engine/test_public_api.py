"""The rules that keep the engine working on other versions of Ray, read from the source."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import fairtune

PACKAGE = Path(fairtune.__file__).parent
PRIVATE_RAY = PACKAGE / "tuning/ray_engine/private_ray.py"
ENGINE = sorted({*PACKAGE.glob("tuning/ray_engine/*.py")} - {PRIVATE_RAY})
# Tune's internals have no underscore in their modules' names, so what is allowed is listed.
PUBLIC = {
    "ray",
    "ray.ObjectRef",
    "ray.cloudpickle",
    "ray.tune",
    "ray.tune.experiment.Trial",
    "ray.tune.schedulers.FIFOScheduler",
    "ray.tune.search.Searcher",
    "ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy",
}
STANDARD_LIBRARYS = {"_asdict", "_exit"}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def breaches(source):
    """Imports of Ray's internals, others' private names, patches, and uses of Tune's controller."""
    found = [name for name in imported(source) if name.split(".")[0] == "ray"]
    found = [name for name in found if name not in PUBLIC]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id in ("tune_controller", "setattr"):
            found.append(node.id)
        elif isinstance(node, ast.Attribute):
            path = ast.unparse(node)
            is_private = node.attr.startswith("_") and not node.attr.endswith("__")
            is_others = ast.unparse(node.value) != "self" and node.attr not in STANDARD_LIBRARYS
            is_patch = isinstance(node.ctx, ast.Store) and path.startswith(("ray.", "tune."))
            if (is_private and is_others) or is_patch:
                found.append(path)
    return found


def test_only_the_private_ray_goes_beyond_rays_public_api():
    assert len(ENGINE) > 5
    assert {path.name: found for path in ENGINE if (found := breaches(path.read_text()))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from ray._private import services",
        "import ray.tune.execution.tune_controller",
        "ray._raylet.GcsClient()",
        "self._tune._trials.remove(trial)",
        "tune_controller.get_trials()",
        "ray.air.usage.tag_callbacks = print",
        "setattr(Node, 'start', print)",
    ],
)
def test_the_rule_sees_each_kind_of_breach(source):
    assert breaches(source)


def test_no_module_patches_with_mock():
    sources = {str(path): path.read_text() for path in PACKAGE.rglob("*.py")}
    assert [
        path
        for path, source in sources.items()
        if any("mock" in name.split(".") for name in imported(source))
    ] == []


def test_the_keeper_and_a_sweeps_plan_load_no_ray():
    names = ("ray_engine.keeper", "ray_engine.private_ray", "launch")
    modules = ", ".join(f"fairtune.tuning.{name}" for name in names)
    program = f"import sys, {modules}; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

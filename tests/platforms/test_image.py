"""docker/Dockerfile, built by Buildah on a base from mmdebstrap, since no registry is needed so."""

import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

import fairtune
from fairtune.tracking import local_uri
from tests.helpers import assert_mirrored, write_sweep
from tests.tables import people

ROOT = Path(__file__).parents[2]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# As in Python's own images, pip may install beside the system's Python, and OpenMP is missing.
BASE = """
    --variant=apt --include=python3-pip,python-is-python3,ca-certificates --skip=output/dev
"""
# Without overlays, the build holds several copies of PyTorch's CUDA libraries at once.
ROOM_GB = 35


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


@pytest.fixture(scope="module")
def buildah():
    """Its command, with a store of images that ends with the module."""
    if missing := [name for name in ("buildah", "mmdebstrap") if not shutil.which(name)]:
        pytest.skip(f"needs Debian's {missing[0]}")
    if subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True).returncode:
        pytest.skip("building without a container engine needs root")
    if shutil.disk_usage(tempfile.gettempdir()).free < ROOM_GB * 10**9:
        pytest.skip(f"needs {ROOM_GB} GB free for temporary files")
    with tempfile.TemporaryDirectory(prefix="images") as folder:
        yield ["buildah", f"--root={folder}/all", f"--runroot={folder}/run", "--storage-driver=vfs"]


@pytest.fixture(scope="module")
def image(buildah):
    base = call(*buildah, "from", "scratch")
    root = Path(call(*buildah, "mount", base))
    call("mmdebstrap", *BASE.split(), "bookworm", root)
    (root / "usr/lib/python3.11/EXTERNALLY-MANAGED").unlink()
    # This machine may reach its package mirrors by certificates of its own.
    shutil.copy(ssl.get_default_verify_paths().cafile or CERTIFICATES, root / CERTIFICATES[1:])
    call(*buildah, "config", f"--env=SSL_CERT_FILE={CERTIFICATES}", f"--env=PATH={PATH}", base)
    call(*buildah, "commit", "--rm", base, "base")
    arguments = ["--build-arg=BASE=localhost/base", "--build-arg=TORCH_BACKEND="]
    where = ["--file=docker/Dockerfile", "--tag=fairtune", "."]
    call(*buildah, "bud", "--isolation=chroot", *arguments, *where, cwd=ROOT)
    return "localhost/fairtune"


def test_a_sweep_runs_in_the_image_as_its_own_user_with_no_network(buildah, image, tmp_path):
    people(400).drop(columns=["household", "claimed"]).to_csv(tmp_path / "a.csv", index=False)
    table = {"name": "table", "path": "a.csv", "label": "rich", "sensitive": "sex"}
    studies = {
        "trees": {"trainer": "trees", "data": table},
        "fmil": {"data": {"name": "adult", "bags": "random"}, "params": {"epochs": 1}},
    }
    write_sweep(tmp_path, data=None, studies=studies)
    os.chown(tmp_path, 1000, 1000)
    container = call(*buildah, "from", "--pull-never", image)
    script = """
        cd /data
        fairtune sweep sweep.yaml
        fairtune export --study trees --max 0.9 --to model
        fairtune predict model a.csv --to predictions.csv
        id --user --name
    """
    offline = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]
    run = [*buildah, "run", "--isolation=chroot", f"--volume={tmp_path}:/data", container, "--"]
    assert call(*offline, *run, "sh", "-ec", script).splitlines()[-1] == "fairtune"

    runs = fairtune.load(results=tmp_path / "results").runs
    assert runs["status"].tolist() == ["complete"] * 2
    assert (tmp_path / "predictions.csv").stat().st_uid == 1000
    assert_mirrored(runs, local_uri(tmp_path / "results"), "sweep")

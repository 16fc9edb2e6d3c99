"""A stand-in for a Docker engine: a service's own command, run on this machine's loopback."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docker.compose_file import DOCKER, image_environment
from tests.helpers import free_port, started, wait_until

# Ray swaps 127.0.0.1 for the machine's outward address, and leaves the rest of loopback alone.
RAY_HOSTS = {"head": "127.0.0.2", "worker": "127.0.0.3"}
HOSTS = {"db": "127.0.0.1", "mlflow": "127.0.0.1", **RAY_HOSTS}


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else pytest.skip("needs Debian's postgresql package")


class NativeServices(ExitStack):
    """Only host names, ports and volumes are changed. Every process ends with the block."""

    def __init__(self, services, folder, environment):
        super().__init__()
        self.folder = folder
        self.processes = {}
        self._services = services
        self._shared_ports = {port: free_port() for port in ("5432", "5000", "6379", "8265")}
        self._own_ports = {name: {"52365": free_port(), "10001": free_port()} for name in services}
        (folder / "home").mkdir()
        shutil.copy(DOCKER / "ray_bootstrap_config.yaml", folder / "home")
        programs = [Path(sys.executable).parent, postgres_programs(), environment["PATH"]]
        direct = ",".join(["localhost", *HOSTS.values()])
        self._environment = environment | image_environment()
        self._environment |= {
            "HOME": str(folder / "home"),
            "PATH": os.pathsep.join(map(str, programs)),
            "RAY_TMPDIR": str(folder),
            "no_proxy": direct,
            "NO_PROXY": direct,
        }

    def native(self, name, text):
        ports = self._shared_ports | self._own_ports[name]
        text = re.sub(r"\b(\w+)(?=:\d)", lambda host: HOSTS.get(host[0], host[0]), text)
        text = re.sub(r"\b\d+\b", lambda port: str(ports.get(port[0], port[0])), text)
        for volume in self._services[name]["volumes"]:
            if text.endswith(volume["target"]):
                place = self.folder / volume["source"]
                place.mkdir(exist_ok=True)
                return text.removesuffix(volume["target"]) + str(place)
        return text.replace("0.0.0.0", "127.0.0.1")

    def start(self, name):
        service = self._services[name]
        for needed in service.get("depends_on", ()):
            self.wait_until_healthy(needed)
        command = [self.native(name, word) for word in service["command"]]
        options = {"env": self._environment_of(name), "cwd": self.folder}
        if name in RAY_HOSTS:
            command += [f"--node-ip-address={HOSTS[name]}", "--object-store-memory=100000000"]
        if name == "db":
            options = self._set_database_up(options["env"])
            command += ["-h", HOSTS[name], "-k", ""]
        log = self.enter_context((self.folder / f"{name}.log").open("w"))
        self.processes[name] = self.enter_context(
            started(command, stdout=log, stderr=log, **options)
        )

    def is_healthy(self, name):
        kind, *check = self._services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.run(name, *check).returncode == 0

    def wait_until_healthy(self, name):
        def is_up():
            assert self.processes[name].poll() is None, (self.folder / f"{name}.log").read_text()
            return self.is_healthy(name)

        wait_until(is_up)

    def run(self, name, *command, cwd=None, **variables):
        """Like `docker compose exec`."""
        return subprocess.run(
            [self.native(name, word) for word in command],
            env=self._environment_of(name) | variables,
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
            timeout=400,
        )

    def _environment_of(self, name):
        own = self._services[name]["environment"]
        return self._environment | {key: self.native(name, value) for key, value in own.items()}

    def _set_database_up(self, environment):
        """What the PostgreSQL image does before it runs the command. It refuses to run as root."""
        data = self.folder / "database"
        data.mkdir()
        options = {"env": environment | {"PGDATA": str(data)}, "cwd": data}
        if os.geteuid() == 0:
            self.folder.chmod(0o711)
            shutil.chown(data, "postgres")
            options["user"] = "postgres"
        script = """
            initdb --no-sync --auth=scram-sha-256 --username="$POSTGRES_USER" \
                --pwfile=<(echo "$POSTGRES_PASSWORD") &&
            echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
        """
        subprocess.run(["bash", "-c", script], check=True, stdout=subprocess.DEVNULL, **options)
        return options

"""The compose file as Docker Compose reads it, and what the Dockerfile adds to a container."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

DOCKER = Path(__file__).parents[2] / "docker"


def compose_program():
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            # The old Compose, in Python, has no `ls`.
            shown = subprocess.run([*program, "--help"], capture_output=True, text=True).stdout
            if "compose projects" in shown:
                return program
    return pytest.skip("needs Docker Compose 2 or later; no engine")


def compose_config(**variables):
    options = ["-f", DOCKER / "compose.yaml", "--env-file", os.devnull, "--profile", "gpu"]
    return subprocess.run(
        [*compose_program(), *options, "config", "--format", "json"],
        env={name: os.environ[name] for name in ("PATH", "HOME")} | variables,
        capture_output=True,
        text=True,
    )


def services_of(**variables):
    read = compose_config(**variables)
    assert (read.returncode, read.stderr) == (0, "")
    return json.loads(read.stdout)["services"]


def instructions(kind):
    lines = (DOCKER / "Dockerfile").read_text().splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith(f"{kind} ")]


def image_environment():
    return dict(word.split("=", 1) for words in instructions("ENV") for word in words)

"""Separate hosts on this machine: each has its own network, processes, name and mounts."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from tests.helpers import started, wait_until

UNSHARE = ["unshare", "--net", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]


def why_no_hosts():
    probe = "ip link add lan type bridge && ip link add one type veth peer name two"
    try:
        tried = subprocess.run([*UNSHARE, "sh", "-ec", probe], capture_output=True, text=True)
    except FileNotFoundError as error:
        return str(error)
    return tried.stderr.strip() or "the probe failed" if tried.returncode else None


@dataclass
class Host:
    name: str
    ip: str
    init: psutil.Process

    def command(self, *arguments, cwd="/"):
        spaces = ["--net", "--mount", "--uts", "--pid"]
        return ["nsenter", f"--target={self.init.pid}", *spaces, "env", "-C", cwd, *arguments]

    def run(self, *arguments, **options):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def hide(self, *folders):
        for folder in folders:
            self.run("mount", "-t", "tmpfs", "hidden", folder)

    def pull_the_plug(self):
        """The link goes first, so that no peer hears of a closed connection."""
        self.run("ip", "link", "set", "eth0", "down")
        self.init.kill()


@contextmanager
def network(*names):
    """Hosts on one bridge, which has no way out. They end with the block."""
    with ExitStack() as stack:
        hosts = []
        for number, name in enumerate(["switch", *names], start=1):
            holder = stack.enter_context(started([*UNSHARE, "sleep", "infinity"]))
            children = psutil.Process(holder.pid).children
            wait_until(lambda children=children: [each.name() for each in children()] == ["sleep"])
            hosts.append(Host(name, f"10.77.0.{number}", children()[0]))
        switch, *hosts = hosts
        switch.run("sh", "-ec", "ip link add lan type bridge; ip link set lan up")
        for host in hosts:
            port = f"name {host.name} netns {switch.init.pid}"
            plug = f"name eth0 netns {host.init.pid}"
            subprocess.run(f"ip link add {port} type veth peer {plug}".split(), check=True)
            switch.run("ip", "link", "set", "dev", host.name, "master", "lan", "up")
            setup = f"hostname {host.name}; ip address add {host.ip}/24 dev eth0"
            host.run("sh", "-ec", f"{setup}; ip link set eth0 up; ip link set lo up")
        yield hosts

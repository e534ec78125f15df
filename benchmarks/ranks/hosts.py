"""Two network namespaces joined by a link, to stand in for two hosts.

They need root and iproute2.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import mpiexec

SUBNET = "10.77.0.0/24"


class Host(NamedTuple):
    """`prefix` runs a command there, and `ssh` is how the other host logs in to it."""

    address: str
    prefix: list[str]
    ssh: str = ""


def _run(line: str) -> None:
    subprocess.run(line.split(), check=True)


@contextmanager
def two_hosts(rate: str) -> Iterator[list[Host]]:
    names = [f"gemb{os.getpid()}{end}" for end in "ab"]
    with ExitStack() as stack:
        for name in names:
            _run(f"ip netns add {name}")
            stack.callback(_run, f"ip netns delete {name}")
        _run(f"ip -n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for number, name in enumerate(names, 1):
            _run(f"ip -n {name} address add 10.77.0.{number}/24 dev wire")
            _run(f"ip -n {name} link set wire up")
            _run(f"ip -n {name} link set lo up")
            _run(f"tc -n {name} qdisc add dev wire root tbf rate {rate} burst 1mb latency 50ms")
        here, there = (
            Host(f"10.77.0.{n}", ["ip", "netns", "exec", name]) for n, name in enumerate(names, 1)
        )
        login = _direct_login(there, names[1])
        yield [here, there._replace(ssh=stack.enter_context(login))]


@contextmanager
def _direct_login(host: Host, name: str) -> Iterator[str]:
    """A script that takes ssh's arguments, and enters the namespace with no server."""
    with tempfile.TemporaryDirectory() as folder:
        client, enter = Path(folder, "login"), f"{' '.join(host.prefix)} unshare --uts"
        client.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname {name}; $*"\n')
        client.chmod(0o700)
        yield str(client)


def mpiexec_across(hosts: list[Host]) -> list[str]:
    """The launcher to run on the first host. Its ranks talk over the link alone."""
    agent = ["--prtemca", "plm_ssh_agent", hosts[1].ssh]
    link = ["--mca", "btl_tcp_if_include", SUBNET, "--mca", "pml", "ob1"]
    return [*mpiexec(), *agent, *link]

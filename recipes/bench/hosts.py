"""Two network namespaces joined by a link, to stand in for two hosts. Needs root and iproute2."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from recipes.bench.harness import mpiexec

REMOTE_SHELL = str(Path(__file__).with_name("remote_shell.sh"))
SUBNET = "10.77.0.0/24"


class Host(NamedTuple):
    """`prefix` runs a command there."""

    address: str
    prefix: list[str]


HERE = Host("127.0.0.1", [])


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
        yield [
            Host(f"10.77.0.{n}", ["ip", "netns", "exec", name]) for n, name in enumerate(names, 1)
        ]


def mpiexec_across(hosts: list[Host], slots: int = 1) -> list[str]:
    """To be run on the first host. Ranks on different hosts talk over the link alone."""
    places = ",".join(f"{host.address}:{slots}" for host in hosts)
    settings = ["--prtemca", "plm_ssh_agent", REMOTE_SHELL, "--mca", "btl_tcp_if_include", SUBNET]
    return [*mpiexec(), "--host", places, *settings, "--mca", "pml", "ob1"]

"""The limits of containers and of Slurm, on a made-up tree of control groups."""

import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

from stages.core.runtime import machine
from stages.core.runtime.threads import open_team

G = 1 << 30
V1, V2 = "4:memory:/a/b\n3:cpu,cpuacct:/a/b\n2:cpuset:/\n", "0::/a/b\n"
PERIODS = {f"cpu,cpuacct/{group}/cpu.cfs_period_us": 1000 for group in ("a", "a/b")}
QUOTAS = {"cpu,cpuacct/a/cpu.cfs_quota_us": 3000, "cpu,cpuacct/a/b/cpu.cfs_quota_us": -1}


@pytest.mark.parametrize(
    ("membership", "files", "variables", "threads", "memory"),
    [
        (V2, {"a/b/cpu.max": "max 1000", "a/b/memory.max": "max"}, {}, 64, 32),
        (V2, {"a/cpu.max": "5000 1000", "a/memory.max": 8 * G}, {}, 5, 4),
        (V2, {"a/memory.max": 8 * G, "a/b/memory.high": 2 * G}, {}, 64, 1),
        (V1, PERIODS | QUOTAS | {"memory/a/b/memory.limit_in_bytes": 6 * G}, {}, 3, 3),
        # A container sees its own group as the root.
        (V1, {"cpu/cpu.cfs_quota_us": 2000, "cpu/cpu.cfs_period_us": 1000}, {}, 2, 32),
        (V2, {}, {"MEM_PER_NODE": "4096", "CPUS_ON_NODE": "6"}, 6, 2),
        (V2, {}, {"MEM_PER_CPU": "1024", "CPUS_ON_NODE": "6"}, 6, 3),
        (V2, {}, {"MEM_PER_NODE": "0"}, 64, 32),
    ],
)
def test_the_tightest_limit_holds(monkeypatch, membership, files, variables, threads, memory):
    Path("membership").write_text(membership)
    for name, value in files.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(f"{value}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(machine, "_CGROUPS", Path("groups"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64, "SC_PAGE_SIZE": G}.get)
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.setenv(f"SLURM_{name}", variables.get(name, ""))
    assert (machine.machine_threads(), machine.machine_memory()) == (threads, memory * G)


def test_a_limit_that_is_per_thread_holds_on_every_thread_of_a_team():
    """OpenMP's limit is per thread, as MKL's is, and scikit-learn brings an OpenMP."""
    import sklearn.cluster  # noqa: F401

    def limits(_):
        return {(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()}

    with open_team(2) as team:
        assert list(team.map(limits, range(2))) == [{("blas", 1), ("openmp", 1)}] * 2


def test_a_team_has_fewer_threads_than_openblas_has_buffers():
    done = []
    with open_team(500) as team:
        team.run(done.append, 500)
    assert team.size < 128 and sorted(done) == list(range(500))

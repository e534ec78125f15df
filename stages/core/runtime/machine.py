"""The cores and the memory that this process may use."""

import os
from pathlib import Path


def machine_threads() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0))
    quotas = [
        int(quota) / int(period)
        for quota, period in map(str.split, _cgroup_values("cpu.max", ""))
        if quota != "max"
    ]
    return max(1, round(min([cores, *quotas])))


def machine_memory() -> int:
    """Half of the machine's or container's limit, which leaves room for the runtime."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_values("memory.max", "") + _cgroup_values("memory.limit_in_bytes", "memory")
    return min([physical, *(int(limit) for limit in limits if limit != "max")]) // 2


def _cgroup_values(name: str, controller: str) -> list[str]:
    """A limit's value in this process's control group and in each group above it."""
    membership = Path("/proc/self/cgroup")
    files = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers == controller:
            root, inner = Path("/sys/fs/cgroup", controller), Path(group.lstrip("/"))
            files += [root / folder / name for folder in (inner, *inner.parents)]
    return [file.read_text().strip() for file in files if os.access(file, os.R_OK)]

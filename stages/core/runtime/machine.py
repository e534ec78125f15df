"""The cores and the memory that this process may use."""

import os
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def machine_threads() -> int:
    """The cores that this process may use, within its container's quota and its Slurm job."""
    cores = len(os.sched_getaffinity(0))
    quotas = [value.split() for value in _cgroup_values("cpu.max")]
    old_quotas, old_periods = (_cgroup_values(f"cpu.cfs_{n}_us") for n in ("quota", "period"))
    quotas += map(list, zip(old_quotas, old_periods, strict=False))
    # No limit is written `max` in version 2, and -1 in version 1.
    shares = [int(quota) / int(period) for quota, period in quotas if quota.isdecimal()]
    return max(1, round(min(cores, _slurm("CPUS_ON_NODE") or cores, *shares)))


def machine_memory() -> int:
    """Half of the machine's, container's or Slurm job's limit, to leave room for the runtime."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    # Past `memory.high` a process is not killed, but throttled.
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [int(value) for value in _cgroup_values(name) if value.isdecimal()]
    # Slurm may enforce these by polling, with no control group.
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        limits.append(megabytes << 20)
    return min(limits) // 2


def _slurm(name: str) -> int:
    """0 is no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroup_values(name: str) -> list[str]:
    """A limit's value in this process's control group and in each group above it."""
    controller, files = name.partition(".")[0], []
    for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        # Version 2 lists no controllers. Version 1 has a tree for each, like `cpu,cpuacct`.
        if not controllers or controller in controllers.split(","):
            root, inner = _CGROUPS / controllers, Path(group.lstrip("/"))
            root = root if root.exists() else _CGROUPS / controller
            files += [root / folder / name for folder in (inner, *inner.parents)]
    return [file.read_text().strip() for file in files if os.access(file, os.R_OK)]

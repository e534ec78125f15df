"""What mpiexec, srun and schedulers say through the environment."""

import os

_RANK_NAMES = ("OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK")
# These tie a process to the launcher above it, or lead mpiexec to the hosts of an allocation.
_INHERITED = (
    *("PMI_", "PMIX_", "PRTE_LAUNCHED", "OMPI_COMM_WORLD_", "OMPI_WORLD_", "OMPI_UNIVERSE_SIZE"),
    *("OMPI_MCA_num_procs", "OMPI_MCA_initial_wdir", "OMPI_MCA_orte_", "OMPI_MCA_ess", "HYDRA_"),
    *("SLURM_", "PBS_", "LSB_", "PE_HOSTFILE"),
)
# The ranks read their memory from these.
_KEPT = ("SLURM_MEM_PER_", "SLURM_CPUS_ON_NODE")


def under_launcher() -> bool:
    """Whether mpiexec or srun offers this process a place in an MPI job."""
    return any(name in os.environ for name in _RANK_NAMES)


def launched_processes() -> int | None:
    """How many processes the launcher started, if it says. A batch script itself is no step."""
    names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
    # Under another PMIx launcher, Slurm's step is only that of the launcher's daemons.
    if os.environ.get("PMIX_NAMESPACE", "slurm").startswith("slurm"):
        names.append("SLURM_STEP_NUM_TASKS")
        if "SLURM_STEP_ID" in os.environ or os.environ.get("SLURM_PROCID", "0") != "0":
            names.append("SLURM_NTASKS")
    counts = (os.environ.get(name, "") for name in names)
    return next((int(count) for count in counts if count.isdecimal()), None)


def cores_left_idle(bindings: int) -> int:
    """Open MPI binds a rank to one core unless told otherwise. Its daemon is allowed them all."""
    if "OMPI_COMM_WORLD_SIZE" not in os.environ:
        return 0
    own, allowed = (len(os.sched_getaffinity(each)) for each in (0, os.getppid()))
    return max(0, allowed - bindings * own)


def local_environment() -> dict[str, str]:
    """The environment for an mpiexec that is to start a job of its own, on this host."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_KEPT) or not name.startswith(_INHERITED)
    }

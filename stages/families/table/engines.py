"""The engine for a run's device."""

from stages.core.graph.graph import Graph
from stages.core.runtime.mpi.group import ALONE, ProcessGroup
from stages.core.runtime.threads import Team
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.pipeline import Engine, NodeRows
from stages.families.table.settings import Settings
from stages.families.table.state.shards import Learned


def make_engine(
    settings: Settings,
    graph: Graph,
    buffer: NodeRows,
    relations: Learned,
    team: Team,
    group: ProcessGroup = ALONE,
) -> Engine:
    if settings.device == "cpu":
        return CpuEngine(settings, graph, buffer, relations, team)
    from stages.families.table.torch import device, memory
    from stages.families.table.torch.engine import TorchEngine

    gpu = device.CudaDevice()
    table_bytes = buffer.vectors.nbytes + buffer.state.nbytes
    # Every rank looks before any takes its part, and those on one GPU divide what is free.
    free, own = gpu.free_memory(), gpu.identity() if group.size > 1 else ""
    resident = memory.fits_resident(
        settings, graph, table_bytes, free // group.all_gather(own).count(own)
    )
    return TorchEngine(settings, graph, buffer, relations, team, gpu, resident)

"""The engine for a run's device."""

from stages.core.graph.graph import Graph
from stages.core.runtime.threads import Team
from stages.train_embeddings.table.cpu.engine import CpuEngine
from stages.train_embeddings.table.pipeline import Engine
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.buffer import Buffer
from stages.train_embeddings.table.state.shards import Learned

# torch holds several temporaries for each array that the CPU's fused kernels need.
_GPU_STEP_FACTOR = 8


def make_engine(
    settings: Settings,
    graph: Graph,
    buffer: Buffer,
    relations: Learned,
    team: Team,
) -> Engine:
    if settings.device == "cpu":
        return CpuEngine(settings, graph, buffer, relations, team)
    from stages.train_embeddings.table.torch.device import CudaDevice
    from stages.train_embeddings.table.torch.engine import TorchEngine

    device = CudaDevice()
    step = _GPU_STEP_FACTOR * settings.step_bytes(graph)
    resident = settings.plan(graph).memory + step < device.free_memory()
    return TorchEngine(settings, graph, buffer, relations, team, device, resident)

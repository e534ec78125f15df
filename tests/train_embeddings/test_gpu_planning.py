"""What is decided about a GPU before training, on stand-ins: torch's CPU and `meta` devices."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stages.train_embeddings import hardware
from stages.train_embeddings.table.torch import device, engine, memory
from tests.support import gemb, refusal
from tests.train_embeddings.steps import step_graph, step_settings

M = 1 << 20


class PeakMemory(TorchDispatchMode):
    """The most bytes that tensors on the `meta` device hold at once."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, operation, _types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor) and each.is_meta:
                self.alive[each.untyped_storage()] = each.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


class MetaDevice(device.Device):
    name = "meta"


@pytest.mark.parametrize(
    ("model", "sides", "dim", "negatives", "precision", "resident", "relation_weight"),
    [
        ("dot", (9000, 9000), 100, 1000, "bf16", True, 0),
        ("dot", (9000,), 128, 128, "bf16", True, 0),
        ("complex", (9000,), 400, 64, "bf16", True, 0),
        ("rotate", (9000,), 200, 256, "bf16", False, 1),
        ("transe", (9000, 9000), 32, 8000, "fp32", True, 0),
        ("distmult", (9000,), 1000, 4000, "fp32", True, 1),
    ],
)
def test_a_step_takes_about_what_is_planned(
    model, sides, dim, negatives, precision, resident, relation_weight
):
    settings = step_settings(
        model=model,
        dim=dim,
        negatives=negatives,
        batch_size=8000,
        chunks=8,
        staleness=2,
        relation_weight=relation_weight,
        precision=precision,
    )
    graph = step_graph(sides, 500)
    rows = np.zeros((9, dim), np.float32)
    relations = [np.zeros(settings.relation_shape(graph), np.float32)] * 2
    buffer = SimpleNamespace(vectors=rows, state=rows)
    with PeakMemory() as used:
        engine.TorchEngine(settings, graph, buffer, relations, None, MetaDevice(), resident)
    assert used.peak <= memory.step_bytes(settings, graph, resident) <= 1.6 * used.peak


@pytest.fixture
def gpu(monkeypatch):
    """A host whose GPU is torch's CPU device."""
    state, ones = SimpleNamespace(free=1000 * M, fault=None), torch.ones

    class StandIn(device.Device):
        def free_memory(self):
            return state.free

    def probe(*shape, device=None):
        if state.fault:
            raise RuntimeError(state.fault)
        return ones(*shape)

    monkeypatch.setattr(hardware, "_GPU_DRIVERS", ("/",))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch, "ones", probe)
    monkeypatch.setattr(device, "CudaDevice", StandIn)
    return state


FLAGS = {"dim": 16, "epochs": 1, "negatives": 16, "out": "model", "force": True}


def test_auto_takes_a_gpu_whose_step_is_right(shared, gpu):
    summary = gemb("train-embeddings", shared / "graph1", relation_weight=0.5, **FLAGS)
    assert (summary["device"], summary["gpu_mode"], summary["warnings"]) == ("cuda", "resident", [])


def test_auto_leaves_a_gpu_whose_step_is_wrong(shared, gpu, monkeypatch):
    monkeypatch.setattr(engine, "_sum_repeats", lambda _, gradients: gradients)
    summary = gemb("train-embeddings", shared / "graph1", **FLAGS)
    assert (summary["device"], summary["gpu_mode"]) == ("cpu", None)
    assert "differs from the CPU's" in summary["warnings"][0]


def test_a_gpu_that_torch_has_no_kernels_for(shared, gpu):
    gpu.fault = "CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA"
    summary = gemb("train-embeddings", shared / "graph1", **FLAGS)
    assert summary["device"] == "cpu"
    assert "no kernel image is available), so the CPU is used" in summary["warnings"][0]
    assert "--device cpu" in refusal("train-embeddings", shared / "graph1", device="cuda", **FLAGS)


def test_a_step_too_large_for_the_gpu(shared, gpu):
    gpu.free, flags = M // 8, {**FLAGS, "device": "cuda", "staleness": 0}
    assert gemb("train-embeddings", shared / "graph1", **flags)["settings"]["batch_size"] == 32
    message = refusal("train-embeddings", shared / "graph1", batch_size=2000, **flags)
    assert "of the GPU" in message and "--batch-size" in message


def test_a_buffer_too_large_for_the_gpu_is_streamed(shared, gpu):
    gpu.free, flags = M // 2, {**FLAGS, "dim": 256, "batch_size": 2, "negatives": 1, "n3": 0.01}
    flags["staleness"] = 0
    summary = gemb("train-embeddings", shared / "graph1", device="cuda", max_time="0.1s", **flags)
    assert summary["gpu_mode"] == "streamed"

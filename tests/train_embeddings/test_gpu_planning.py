"""What is decided about a GPU before training, on stand-ins: torch's CPU and `meta` devices."""

import gc
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stages.families.common import hardware
from stages.families.table.engines import make_engine
from stages.families.table.torch import device, engine, memory, objective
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

        def identity(self):
            return "gpu"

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


def test_auto_leaves_a_gpu_whose_step_is_wrong_in_bf16_alone(shared, gpu, monkeypatch):
    products = torch.bmm

    def faulty(left, right):
        return products(left.float(), right.float()) * (1 if left.dtype == torch.float32 else 2)

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    assert gemb("train-embeddings", shared / "graph1", **FLAGS)["device"] == "cuda"
    monkeypatch.setattr(objective, "_products", faulty)
    summary = gemb("train-embeddings", shared / "graph1", **FLAGS)
    assert summary["device"] == "cpu" and "in bf16" in summary["warnings"][0]


def test_products_of_bf16_factors_are_not_rounded():
    left, right = torch.randn(2, 1, 50, 50, generator=torch.manual_seed(0)).bfloat16()
    exact = left.double() @ right.double()
    np.testing.assert_allclose(objective._products(left, right), exact, atol=1e-4)


def test_no_engine_waits_for_the_garbage_collector(shared, gpu):
    gc.collect()
    gc.disable()
    try:
        gemb("train-embeddings", shared / "graph1", **FLAGS)
        assert not [each for each in gc.get_objects() if type(each) is engine.TorchEngine]
    finally:
        gc.enable()


def test_a_gpu_that_runs_out_of_memory(shared, gpu, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(engine.TorchEngine, "train", full)
    message = refusal("train-embeddings", shared / "graph1", device="cuda", code=1, **FLAGS)
    assert "GPU is out of memory" in message


@pytest.mark.parametrize(("gpus", "is_resident"), [(["gpu", "other"], True), (["gpu"] * 2, False)])
def test_ranks_on_one_gpu_divide_its_memory(gpu, gpus, is_resident):
    shape = {"dim": 16, "negatives": 4, "batch_size": 8, "chunks": 1, "relation_weight": 0}
    settings = step_settings(model="dot", device="cuda", precision="fp32", **shape)
    settings = replace(settings, piece_edges=100, hubs=0)
    rows, graph = np.zeros((20_000, 16), np.float32), step_graph((20_000,), 1)
    buffer = SimpleNamespace(vectors=rows, state=rows, mirror=None)
    relations = [np.zeros(settings.relation_shape(graph), np.float32)] * 2
    gpu.free = 3 * rows.nbytes
    make_engine(
        settings, graph, buffer, relations, None, SimpleNamespace(size=2, all_gather=lambda _: gpus)
    )
    assert (buffer.mirror is not None) == is_resident


def test_a_network_on_the_cpu_does_not_start_cuda(attributed, monkeypatch):
    def old_driver(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_rng_state", old_driver)
    flags = {"model": "sage", "dim": 8, "epochs": 1, "device": "cpu", "out": "model"}
    assert gemb("train-embeddings", attributed / "classes", **flags)["device"] == "cpu"


@pytest.mark.parametrize("mode", ["resident", "streamed"])
def test_a_gpu_shuffles_as_the_cpu_does(shared, gpu, mode, monkeypatch):
    """With every node as a negative nothing is drawn, so only the order could differ."""
    monkeypatch.setattr(memory, "fits_resident", lambda *_: mode == "resident")
    flags = FLAGS | {"negatives": "all", "staleness": 0, "batch_size": 64, "lr": 0.05, "n3": 0.01}
    on_gpu = gemb("train-embeddings", shared / "graph1", device="cuda", **flags)
    assert on_gpu["gpu_mode"] == mode
    on_cpu = gemb("train-embeddings", shared / "graph1", device="cpu", precision="fp32", **flags)
    assert on_gpu["loss"] == pytest.approx(on_cpu["loss"], rel=1e-5)

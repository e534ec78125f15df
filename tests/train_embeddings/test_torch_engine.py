"""The GPU's engine gives the CPU engine's model. Its logic runs on the CPU everywhere."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmarks.gpu import check as gpu_check
from stages.families.table import run
from stages.families.table.state import shards
from stages.families.table.torch import engine
from stages.families.table.torch.device import CudaDevice, Device
from stages.families.table.torch.engine import TorchEngine
from tests.support import ROOT, community_edges, gemb, refusal, vectors, write_edges

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CASES = [
    ({}, {"relation_weight": 0.5}),
    ({}, {"model": "transe", "relation_weight": 0.5, "memory": "6K"}),
    ({}, {"model": "rotate", "relation_weight": 0.5, "n3": 0.01}),
    ({"undirected": True}, {"model": "distmult", "relation_weight": 0.5, "negatives": "all"}),
    ({"bipartite": True}, {"model": "dot", "negatives": "all", "memory": "12K"}),
    ({"bipartite": True}, {"staleness": 2}),
]


@pytest.mark.parametrize("device", [Device, pytest.param(CudaDevice, marks=needs_cuda)])
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize(("shape", "flags"), CASES)
def test_it_matches_the_cpu_engine(device, resident, shape, flags, monkeypatch):
    # From a start near 0, Adagrad's first steps would magnify rounding.
    noise = shards._noise
    monkeypatch.setattr(shards, "_noise", lambda rng, shape, _: noise(rng, shape, 0.3))
    gemb("partition", write_edges("e.tsv", community_edges()), partitions=7, out="graph", **shape)
    flags = {
        "dim": 8,
        "epochs": 2,
        "lr": 0.05,
        "batch_size": 150,
        "threads": 2,
        "precision": "fp32",
        "device": "cpu",
        **flags,
    }
    # Rows that live on the device are never stale.
    expected = gemb(
        "train-embeddings", "graph", out="cpu", **flags | ({"staleness": 0} if resident else {})
    )
    monkeypatch.setattr(run, "make_engine", lambda *parts: TorchEngine(*parts, device(), resident))
    summary = gemb("train-embeddings", "graph", out="torch", checkpoint_every="0.02s", **flags)
    assert summary["loss"] == pytest.approx(expected["loss"], rel=1e-4)
    np.testing.assert_allclose(vectors("torch"), vectors("cpu"), atol=2e-3)


@pytest.mark.parametrize("device", [Device, pytest.param(CudaDevice, marks=needs_cuda)])
def test_bf16_learns_and_frozen_rows_stay(shared, device, monkeypatch):
    monkeypatch.setattr(run, "make_engine", lambda *parts: TorchEngine(*parts, device(), True))
    flags = {"precision": "bf16", "negatives": 16, "device": "cpu"}
    gemb("train-embeddings", shared / "graph1", dim=32, epochs=20, out="model", **flags)
    assert gemb("evaluate", "model", graph=shared / "graph1")["hits_at_10"] > 0.7
    gemb(
        "train-embeddings",
        shared / "graph1",
        init="model",
        freeze=True,
        epochs=1,
        out="frozen",
        **flags,
    )
    assert np.array_equal(vectors("frozen"), vectors("model"))


@needs_cuda
def test_device_cuda_with_its_defaults(shared):
    assert (
        gemb("train-embeddings", shared / "graph6", device="cuda", out="model")["device"] == "cuda"
    )
    assert gemb("evaluate", "model", graph=shared / "graph6")["hits_at_10"] > 0.7


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a host without CUDA")
def test_device_cuda_without_a_gpu(shared):
    assert "--device cpu" in refusal(
        "train-embeddings", shared / "graph1", device="cuda", out="model"
    )


@pytest.mark.slow
def test_check_gpu_passes_a_right_engine(tmp_path, capsys):
    assert gpu_check.Check(Device, tmp_path).report(edges=4000, epochs=1)
    lines = capsys.readouterr().out.splitlines()
    cases = ["resident", "resumed", "bf16", "in-a-row", "streamed", "GraphSAGE"]
    assert [line.split()[:2] for line in lines[:6]] == [[case, "ok"] for case in cases]
    assert "edges a second" in lines[6] and " 0% busy" not in lines[6]


def test_check_gpu_sees_a_wrong_engine(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_sum_repeats", lambda _, gradients: gradients)
    cases = gpu_check.Check(Device, tmp_path).differences()
    assert next(cases)[1] > gpu_check.TOLERANCE
    cases.close()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a host without CUDA")
def test_check_gpu_without_a_gpu():
    line = ["make", "--silent", "check-gpu", f"PYTHON={sys.executable}"]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and done.stderr.startswith("check-gpu needs a GPU")

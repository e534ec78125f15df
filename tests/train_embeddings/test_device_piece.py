"""The device's shuffle and draws are the host's, with types, hubs and swaps."""

import numpy as np
import pytest
import torch

from stages.families.table import piece_reader
from stages.families.table.chunks import Edges, shuffled
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.negatives import NO_ROW, draw_step
from stages.families.table.torch.device import CudaDevice, Device
from stages.families.table.torch.piece import DevicePiece
from tests.support import gemb, write_edges
from tests.train_embeddings.test_torch_engine import needs_cuda
from tests.train_embeddings.typed import typed_edges, typed_graph


def skewed_graph():
    ends = (400 * np.random.default_rng(0).random((3000, 2)) ** 3).astype(int)
    edges = [(f"n{head}", f"r{head % 3}", f"n{tail}") for head, tail in ends]
    gemb("partition", write_edges("e.tsv", edges), partitions=7, out="graph")
    return "graph"


@pytest.mark.parametrize("device", [Device, pytest.param(CudaDevice, marks=needs_cuda)])
@pytest.mark.parametrize(("typed", "negatives"), [(False, 16), (True, 16), (True, "all")])
def test_it_shuffles_and_draws_as_the_host_does(device, typed, negatives, monkeypatch):
    device, moved = device(), []

    def compare(engine, batches):
        source = batches[0].source
        degrees = device.copy_of(torch.from_numpy(source.degrees))
        piece = DevicePiece(source, degrees, engine._settings.chunk_edges, device)
        host = source._replace(**shuffled(Edges(*source[:5]))._asdict())
        moved.extend((host.ends != source.ends).any(axis=0))
        for batch, inputs in zip(batches, piece.inputs(batches), strict=True):
            got = [each.cpu().numpy() for each in inputs[:4]]
            rows, corrections, relations, weights = map(np.zeros_like, got)
            draw_step(host, batch.step, rows, corrections, relations, weights)
            assert all(map(np.array_equal, (rows, relations, weights), (got[0], *got[2:])))
            used = rows[:, : corrections.shape[1]] != NO_ROW
            np.testing.assert_allclose(got[1][used], corrections[used], atol=1e-5)
        return 0.0

    monkeypatch.setattr(piece_reader, "shuffled", lambda edges: edges)
    monkeypatch.setattr(CpuEngine, "train", compare)
    graph = typed_graph(edges=typed_edges(0), partitions=7) if typed else skewed_graph()
    gemb("order", graph, buffer=2, out="order")
    flags = {"dim": 8, "epochs": 1, "batch_size": 70, "negatives": negatives, "device": "cpu"}
    summary = gemb("train-embeddings", graph, order="order", out="model", **flags)
    assert np.mean(moved) > 0.7 and (typed or summary["hubs"])

"""The closed-form gradients against autograd of the loss as the docs state it."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from stages.core.runtime.threads import open_team
from stages.families.table import settings as settings_module
from stages.families.table.batches import Batch, make_source
from stages.families.table.chunks import Edges
from stages.families.table.cpu.engine import CpuEngine
from stages.families.table.negatives import NO_ROW, draw_step
from stages.families.table.row_kernels import Table, hash_size, link_slots, update_rows
from stages.families.table.synthetic import synthetic_source
from stages.families.table.torch.device import Device
from stages.families.table.torch.engine import TorchEngine
from tests.train_embeddings.steps import step_graph, step_settings

EDGES, DIM, RELATIONS, N3 = 13, 22, 3, 0.07
# Under so large a sum of squares, and a rate of its root, Adagrad subtracts the gradient itself.
HUGE = 1e12


def score(model, anchor, operand, candidates):
    if model == "complex":
        a, r, c = (torch.complex(*x.chunk(2, -1)) for x in (anchor, operand, candidates))
        return (a * r * c.conj()).real.sum(-1)
    if model == "rotate":
        a, c = (torch.complex(*x.chunk(2, -1)) for x in (anchor, candidates))
        return -torch.view_as_real(a * torch.exp(1j * operand) - c).square().sum((-1, -2)) / 2
    if model == "transe":
        return -(anchor + operand - candidates).square().sum(-1) / 2
    return (anchor * (operand if model == "distmult" else 1) * candidates).sum(-1)


def cubes(model, x):
    if model == "rotate" and len(x) < DIM:
        return torch.exp(1j * x).abs().pow(3).sum()
    return (torch.complex(*x.chunk(2)) if model in ("complex", "rotate") else x).abs().pow(3).sum()


def reference_loss(model, chunk, table, relations, offset, relation_weight, centres):
    loss, shifted = 0, table - centres
    for edge, weight in enumerate(chunk.weights.tolist()):
        for reverse in (0, 1):
            anchor, answer = chunk.ends[reverse, edge], chunk.ends[1 - reverse, edge]
            row = chunk.relations[edge] + reverse * offset
            operand = relations[row]
            drawn = chunk.negatives[0 if reverse else -1]
            negatives = [(node, c) for node, c in drawn if node not in (anchor, answer)]
            negatives += [(anchor, 0)] * int(chunk.same_types and anchor != answer)
            scores = [
                score(model, table[anchor], operand, table[n]) + c
                for n, c in [(answer, 0), *negatives]
            ]
            penalty = sum(cubes(model, x) for x in (shifted[anchor], operand, shifted[answer]))
            loss += weight * (N3 * penalty - torch.stack(scores).log_softmax(0)[0])
            if relation_weight and reverse == chunk.predicted:
                scores = score(model, table[anchor], relations, table[answer])
                loss -= 2 * relation_weight * weight * scores.log_softmax(0)[row]
    return loss


def drawn_chunks(source, step):
    spans, negatives = source.chunks[step], source.set_starts[-1]
    chunks, room = len(spans), (spans[:, 1] - spans[:, 0]).max()
    rows = np.empty((chunks, negatives + 2 * room), np.int32)
    corrections = np.zeros((chunks, negatives), np.float32)
    relations, weights = np.empty((chunks, room), np.int32), np.empty((chunks, room), np.float32)
    draw_step(source, step, rows, corrections, relations, weights)
    sets = [range(*ends) for ends in pairwise(source.set_starts) if ends[0] < ends[1]]
    return [
        SimpleNamespace(
            ends=source.ends[:, start:stop],
            negatives=[
                [(rows[i, j], float(corrections[i, j])) for j in each if rows[i, j] != NO_ROW]
                for each in sets
            ],
            same_types=head_type == tail_type,
            relations=source.relations[start:stop],
            weights=source.weights[start:stop],
            predicted=(step + i) % 2,
        )
        for i, (start, stop, head_type, tail_type) in enumerate(spans)
    ]


TYPED = [(0, 0, 0), (0, 2, 1), (1, 1, 0), (1, 2, 2), (2, 0, 2)]


def torch_engine(*parts):
    return TorchEngine(*parts, Device(), False)


# With few nodes, negatives hit answers and anchors. With many, most rows have one slot.
@pytest.mark.parametrize("model", ["complex", "distmult", "transe", "rotate", "dot"])
@pytest.mark.parametrize(
    ("sizes", "offset", "relation_weight", "precision", "engine"),
    [
        ((20,), 3, 0.6, "fp32", CpuEngine),
        ((4,), 0, 0.6, "fp32", CpuEngine),
        ((300,), 3, 0, "fp32", CpuEngine),
        ((6, 21), 3, 0.6, "fp32", CpuEngine),
        ((20,), 3, 0.6, "bf16", CpuEngine),
        ((25, 3, 17), 3, 0.6, "fp32", CpuEngine),
        ((25, 3, 17), 3, 0, "bf16", CpuEngine),
        ((25, 3, 17), 3, 0.6, "fp32", torch_engine),
    ],
)
def test_gradients_match_autograd(
    model, sizes, offset, relation_weight, precision, engine, monkeypatch
):
    monkeypatch.setattr(settings_module, "_TILE_EDGES", 3)
    rng = np.random.default_rng(offset)
    width = {"dot": 0, "rotate": DIM // 2}.get(model, DIM)
    relation_weight = relation_weight if width else 0
    table = rng.normal(0, 0.6, (sum(sizes), DIM)).astype(np.float32)
    spread = 4 if model == "rotate" else 0.6
    relations = rng.normal(0, spread, (RELATIONS + offset, width)).astype(np.float32)
    shape = {"batch_size": EDGES, "chunks": 2, "negatives": 19, "dim": DIM, "degree_fraction": 0.5}
    if len(sizes) > 2:
        shape |= {"type_spread": 0.5, "centre_seed": 1}
    settings = step_settings(
        model=model, relation_weight=relation_weight, precision=precision, **shape
    )
    graph = step_graph(sizes, RELATIONS, not offset, TYPED if len(sizes) > 2 else None)
    source = synthetic_source(graph, settings, EDGES)
    centres = torch.tensor(np.repeat(settings.centres(graph), sizes, axis=0))
    assert centres.any() == (len(sizes) > 2)

    with open_team(1) as team:
        for step in range(len(source.chunks)):
            leaves = [torch.tensor(x.astype(float), requires_grad=True) for x in (table, relations)]
            expected = sum(
                reference_loss(model, chunk, *leaves, offset, relation_weight, centres)
                for chunk in drawn_chunks(source, step)
            )
            expected.backward()
            nodes, learned = (Table(x.copy(), np.full_like(x, HUGE)) for x in (table, relations))
            trainer = engine(settings, graph, nodes, learned, team)
            loss = trainer.train([Batch(source, step, HUGE**0.5, N3)])

            tolerance = 1e-4 if precision == "fp32" else 0.15
            assert loss == pytest.approx(expected.item(), rel=tolerance / 50)
            moved = table - nodes.vectors, relations - trainer.relations()[0]
            for got, leaf in zip(moved, leaves, strict=True):
                np.testing.assert_allclose(got, leaf.grad, atol=tolerance)


def adagrad_step(table, state, rows, gradients, lr, shares):
    rows = np.int32(rows)
    following, firsts = np.empty((2, len(rows)), np.int32)
    chains = link_slots(rows, False, np.empty(hash_size(len(rows)), np.int32), following, firsts)
    for share in range(shares):
        slots = rows, following, firsts[:chains]
        update_rows(Table(table, state), *slots, gradients, np.float32(lr), shares, share)


@pytest.mark.parametrize("shares", [1, 3])
def test_adagrad_matches_torch(shares):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(70, 5)).astype(np.float32)
    state, reference = np.zeros_like(table), torch.tensor(table, requires_grad=True)
    optimizer = torch.optim.Adagrad([reference], lr=0.3)
    for _ in range(3):
        ids = rng.integers(-1, 70, 100).astype(np.int32)
        gradients = rng.normal(size=(100, 5)).astype(np.float32)
        summed = np.zeros_like(table)
        np.add.at(summed, ids[ids >= 0], gradients[ids >= 0])
        reference.grad = torch.tensor(summed)
        optimizer.step()
        adagrad_step(table, state, ids, gradients, 0.3, shares)
    np.testing.assert_allclose(table, reference.detach(), atol=1e-4)


def test_a_row_accumulator_takes_the_mean_square():
    table, state = np.zeros((1, 2), np.float32), np.zeros((1, 1), np.float32)
    adagrad_step(table, state, [0, 0], np.float32([[1, 3], [0, 4]]), 5, 1)
    np.testing.assert_allclose([*table[0], *state[0]], [-1, -7, 25], rtol=1e-6)


@pytest.mark.parametrize("degree_fraction", [0.0, 0.5, 1.0])
def test_corrected_negatives_count_each_node_once(degree_fraction):
    degrees = np.float32([1, 2, 3, 30, 4, *[0] * 20])
    ends = np.repeat(np.arange(25, dtype=np.int32), degrees.astype(int)).reshape(2, -1)
    steps = np.tile([0, 20, 0, 0], (1, 1, 1))
    graph = step_graph((25,), 1)
    settings = step_settings(negatives=20, degree_fraction=degree_fraction)
    drawn = []
    for seed in range(600):
        edges = Edges(ends.copy(), np.zeros(20, np.int32), np.ones(20, np.float32), steps)
        source = make_source(edges, graph, {graph.layout.shard(0, 0): 0}, degrees, settings, [seed])
        drawn += drawn_chunks(source, 0)[0].negatives[0]
    rows, corrections = map(np.array, zip(*drawn, strict=True))
    np.testing.assert_allclose(np.bincount(rows, np.exp(corrections))[:5] / 600, 1, rtol=0.15)
    share = degree_fraction * 30 / 40 + (1 - degree_fraction) / 25
    assert (rows == 3).mean() == pytest.approx(share, abs=0.015)

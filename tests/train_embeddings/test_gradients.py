"""The closed-form gradients against autograd of the loss as the docs state it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from stages.core.graph.layout import Layout
from stages.core.runtime.threads import open_team
from stages.train_embeddings.table import settings as settings_module
from stages.train_embeddings.table.batches import Batch
from stages.train_embeddings.table.cpu.engine import CpuEngine
from stages.train_embeddings.table.negatives import NO_ROW, draw_step, plain_source
from stages.train_embeddings.table.row_kernels import Table, hash_size, link_slots, update_rows
from tests.train_embeddings.steps import step_settings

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


def reference_loss(model, chunk, table, relations, offset, relation_weight):
    ids, counts = chunk.rows.tolist(), chunk.negative_counts
    ends, loss = np.reshape(ids[sum(counts) :], (2, -1)), 0
    for edge, weight in enumerate(chunk.weights.tolist()):
        for reverse in (0, 1):
            anchor, answer = ends[reverse, edge], ends[1 - reverse, edge]
            row = chunk.relations[edge] + reverse * offset
            operand = relations[row]
            side = (
                range(counts[0], sum(counts))
                if len(counts) == 2 and not reverse
                else range(counts[0])
            )
            negatives = [
                (ids[j], float(chunk.corrections[j]))
                for j in side
                if ids[j] not in (anchor, answer)
            ]
            negatives += [(anchor, 0)] * int(len(counts) == 1 and anchor != answer)
            scores = [
                score(model, table[anchor], operand, table[n]) + c
                for n, c in [(answer, 0), *negatives]
            ]
            penalty = sum(cubes(model, x) for x in (table[anchor], operand, table[answer]))
            loss += weight * (N3 * penalty - torch.stack(scores).log_softmax(0)[0])
            if relation_weight and reverse == chunk.turn:
                scores = score(model, table[anchor], relations, table[answer])
                loss -= 2 * relation_weight * weight * scores.log_softmax(0)[row]
    return loss


def drawn_chunks(source, chunks, first_turn=0):
    edges, negatives = len(source.weights), source.side_starts[-1]
    room = -(-edges // chunks)
    rows = np.empty((chunks, negatives + 2 * room), np.int32)
    corrections = np.empty((chunks, negatives), np.float32)
    relations, weights = np.empty((chunks, room), np.int32), np.empty((chunks, room), np.float32)
    draw_step(source, 0, edges, rows, corrections, relations, weights)
    return [
        SimpleNamespace(
            rows=rows[i][rows[i] != NO_ROW],
            negative_counts=np.diff(source.side_starts).tolist(),
            corrections=corrections[i],
            relations=relations[i],
            weights=weights[i][weights[i] > 0],
            turn=(first_turn + i) % 2,
        )
        for i in range(chunks)
    ]


# With few nodes, negatives hit answers and anchors. With many, most rows have one slot.
@pytest.mark.parametrize("model", ["complex", "distmult", "transe", "rotate", "dot"])
@pytest.mark.parametrize(
    ("sides", "offset", "relation_weight", "precision"),
    [
        ((12,), 3, 0.6, "fp32"),
        ((12,), 0, 0.6, "fp32"),
        ((300,), 3, 0, "fp32"),
        ((6, 9), 3, 0.6, "fp32"),
        ((12,), 3, 0.6, "bf16"),
    ],
)
def test_gradients_match_autograd(model, sides, offset, relation_weight, precision, monkeypatch):
    monkeypatch.setattr(settings_module, "_TILE_EDGES", 3)
    rng = np.random.default_rng(offset)
    width = {"dot": 0, "rotate": DIM // 2}.get(model, DIM)
    relation_weight = relation_weight if width else 0
    table = rng.normal(0, 0.6, (sum(sides), DIM)).astype(np.float32)
    spread = 4 if model == "rotate" else 0.6
    relations = rng.normal(0, spread, (RELATIONS + offset, width)).astype(np.float32)
    ends = rng.integers([[0], [sum(sides) - sides[-1]]], [[sides[0]], [sum(sides)]], (2, EDGES))
    if len(sides) == 1:
        ends[1, -1] = ends[0, -1]
    source = plain_source(
        ends,
        sides=sides,
        negatives=19,
        relations=rng.integers(RELATIONS, size=EDGES, dtype=np.int32),
        weights=rng.uniform(0.2, 2, EDGES).astype(np.float32),
    )
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (table, relations)]
    expected = sum(
        reference_loss(model, chunk, *leaves, offset, relation_weight)
        for chunk in drawn_chunks(source, 2)
    )
    expected.backward()

    shape = {"batch_size": EDGES, "chunks": 2, "negatives": 19, "dim": DIM}
    settings = step_settings(
        model=model, relation_weight=relation_weight, precision=precision, **shape
    )
    graph = SimpleNamespace(
        layout=Layout(sides, 1), relation_count=RELATIONS, reverse_offset=offset
    )
    after = [Table(each.copy(), np.full_like(each, HUGE)) for each in (table, relations)]
    with open_team(1) as team:
        batch = Batch(source, 0, 0, EDGES, HUGE**0.5, N3)
        loss = CpuEngine(settings, graph, *after, team).train([batch])

    tolerance = 1e-4 if precision == "fp32" else 0.15
    assert loss == pytest.approx(expected.item(), rel=tolerance / 50)
    np.testing.assert_allclose(table - after[0].vectors, leaves[0].grad, atol=tolerance)
    np.testing.assert_allclose(relations - after[1].vectors, leaves[1].grad, atol=tolerance)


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
    ends = np.repeat(np.arange(5), [1, 2, 3, 30, 4]).reshape(2, -1)
    (chunk,) = drawn_chunks(
        plain_source(ends, np.zeros(20), np.ones(20), (5,), 100_000, degree_fraction), 1
    )
    rows, corrections = chunk.rows[:100_000], chunk.corrections
    np.testing.assert_allclose(np.bincount(rows, np.exp(corrections)), 1, rtol=0.06)
    share = degree_fraction * 30 / 40 + (1 - degree_fraction) / 5
    assert (rows == 3).mean() == pytest.approx(share, abs=0.01)

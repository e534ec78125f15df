"""The closed-form gradients against autograd of the loss as the docs state it."""

import numpy as np
import pytest
import torch

from stages.train_embeddings.table.batches import Chunk
from stages.train_embeddings.table.cpu.objective import Objective, Rows
from stages.train_embeddings.table.cpu.products import Products
from stages.train_embeddings.table.cpu.products_bf16 import Bf16Products
from stages.train_embeddings.table.row_kernels import draw_negatives, update_rows
from stages.train_embeddings.table.settings import Settings

EDGES, DIM, RELATIONS, N3 = 9, 22, 3, 0.07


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


@pytest.mark.parametrize("model", ["complex", "distmult", "transe", "rotate", "dot"])
@pytest.mark.parametrize(
    ("counts", "offset", "turn", "products"),
    [
        ([20], 3, 0, Products),
        ([20], 3, 1, Products),
        ([20], 0, 1, Products),
        ([11, 7], 3, 1, Products),
        ([20], 3, 0, Bf16Products),
    ],
)
def test_gradients_match_autograd(model, counts, offset, turn, products):
    rng = np.random.default_rng(turn)
    table = rng.normal(0, 0.6, (12, DIM)).astype(np.float32)
    width = {"dot": 0, "rotate": DIM // 2}.get(model, DIM)
    relations = rng.normal(0, 0.6, (RELATIONS + offset, width)).astype(np.float32)
    # So few nodes that negatives hit answers and anchors, and some edges are loops.
    ids = rng.integers(12, size=sum(counts) + 2 * EDGES)
    ids[-1] = ids[-1 - EDGES]
    if len(counts) == 2:
        ids = ids % 6 + 6 * np.repeat([0, 1, 0, 1], [*counts, EDGES, EDGES])
    chunk = Chunk(
        ids.astype(np.int32),
        counts,
        rng.normal(size=sum(counts)).astype(np.float32),
        rng.integers(RELATIONS, size=EDGES),
        rng.uniform(0.2, 2, EDGES).astype(np.float32),
        turn,
    )
    relation_weight = 0 if model == "dot" else 0.6
    settings = Settings(
        model, DIM, 1, 20, 0.5, EDGES, 0.1, N3, relation_weight, 0, "cpu", "fp32", 0, 1, True, 1, 99
    )
    nodes = Rows(table[ids], np.full((len(ids), DIM), np.nan, np.float32), chunk.rows)
    used = Rows(
        relations, np.full_like(relations, np.nan), np.arange(len(relations), dtype=np.int32)
    )
    rows = np.concatenate([chunk.relations, chunk.relations + offset])
    loss = Objective(settings, products())(chunk, nodes, used, rows)

    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (table, relations)]
    expected = reference_loss(model, chunk, *leaves, offset, relation_weight)
    expected.backward()
    summed = np.zeros_like(table)
    np.add.at(summed, ids, nodes.gradients)
    tolerance = 1e-4 if products is Products else 0.15
    assert loss == pytest.approx(expected.item(), rel=tolerance / 50)
    np.testing.assert_allclose(summed, leaves[0].grad, atol=tolerance)
    np.testing.assert_allclose(used.gradients, leaves[1].grad, atol=tolerance)


@pytest.mark.parametrize("owners", [1, 3])
def test_adagrad_matches_torch(owners):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(70, 5)).astype(np.float32)
    state, reference = np.zeros_like(table), torch.tensor(table, requires_grad=True)
    optimizer = torch.optim.Adagrad([reference], lr=0.3)
    for _ in range(3):
        ids = rng.integers(-1, 70, (2, 50)).astype(np.int32)
        gradients = rng.normal(size=(2, 50, 5)).astype(np.float32)
        summed = np.zeros_like(table)
        np.add.at(summed, ids[ids >= 0], gradients[ids >= 0])
        reference.grad = torch.tensor(summed)
        optimizer.step()
        for owner in range(owners):
            update_rows((table, state), ids, gradients, 0.3, owners, owner)
    np.testing.assert_allclose(table, reference.detach(), atol=1e-4)


def test_a_row_accumulator_takes_the_mean_square():
    table, state = np.zeros((1, 2), np.float32), np.zeros((1, 1), np.float32)
    update_rows((table, state), np.zeros((1, 2), np.int32), np.float32([[[1, 3], [0, 4]]]), 5, 1, 0)
    np.testing.assert_allclose([*table[0], *state[0]], [-1, -7, 25], rtol=1e-6)


@pytest.mark.parametrize("degree_fraction", [0.0, 0.5, 1.0])
def test_corrected_negatives_count_each_node_once(degree_fraction):
    degrees = np.float32([1, 2, 3, 30, 4])
    ends = np.repeat(np.arange(5, dtype=np.int32), degrees.astype(int))
    rows, corrections = np.empty(100_000, np.int32), np.empty(100_000, np.float32)
    ranges = np.array([[0, 5]])
    draw_negatives(
        np.uint64(1), 0, ends, ranges, degrees, degree_fraction, 5, 40, rows, corrections
    )
    np.testing.assert_allclose(np.bincount(rows, np.exp(corrections)), 1, rtol=0.06)
    share = degree_fraction * 30 / 40 + (1 - degree_fraction) / 5
    assert (rows == 3).mean() == pytest.approx(share, abs=0.01)

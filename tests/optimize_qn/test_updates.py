"""The solvers' algebra, against the textbook's dense matrices."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from scipy.special import expit

from benchmarks.fitting.tables import round_set
from stages.core.fitting.objective import Objective
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.message import Message
from stages.core.runtime.threads import open_team
from stages.optimize_qn.batches import Batches
from stages.optimize_qn.dave import ModelSum
from stages.optimize_qn.dave_worker import LocalModel, Update
from stages.optimize_qn.history import History, pairs_for
from stages.optimize_qn.local_rows import LocalRows
from stages.optimize_qn.options import QnOptions


def test_the_vector_free_recursion_is_the_bfgs_product():
    rng, size = np.random.default_rng(0), 12
    hessian, history, pairs = np.diag(rng.uniform(1, 9, size)), History(size), []
    for _ in range(pairs_for(size) + 5):
        step, gradient = rng.normal(size=(2, size))
        pairs = [*pairs, (step, hessian @ step)][-pairs_for(size) :]
        history.add(*pairs[-1])
        inverse = np.eye(size) * (step @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
        for s, y in pairs:
            left = np.eye(size) - np.outer(s, y) / (s @ y)
            inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
        np.testing.assert_allclose(history.direction(gradient), -inverse @ gradient, atol=1e-5)


def test_a_pair_without_curvature_is_skipped():
    history, step = History(3), np.array([1.0, 2, 3])
    history.add(step, -step)
    history.add(step, 0 * step)
    assert np.array_equal(history.direction(step), -step)


def test_the_master_holds_the_minimum_of_the_summed_models():
    rng, size = np.random.default_rng(0), 5
    matrices, points = [np.eye(size) * 4 for _ in range(3)], np.zeros((3, size))
    gradients = rng.normal(size=(3, size))
    models = ModelSum(sum(matrices), 1, gradients.sum(axis=0))
    for worker in rng.integers(3, size=20):
        step = rng.normal(size=size)
        change, q = step * rng.uniform(1, 3, size), matrices[worker] @ step
        matrices[worker] += np.outer(change, change) / (change @ step) - np.outer(q, q) / (q @ step)
        points[worker] += step
        gradients[worker] += change
        models.absorb(Update(change, q, 1.0, change @ step, q @ step), points[worker])
        u = sum(matrix @ point for matrix, point in zip(matrices, points, strict=True))
        expected = np.linalg.solve(sum(matrices), u - gradients.sum(axis=0))
        np.testing.assert_allclose(models.point, expected, atol=1e-9)


@pytest.mark.parametrize("sampling", ["consecutive", "independent"])
def test_batches_share_their_overlap(sampling):
    batches = Batches(1000, QnOptions(sampling=sampling, overlap=0.2), rank=1)
    drawn = [batches.batch(number, 0.1) for number in range(30)]
    for before, after in pairwise(drawn):
        assert len(before.ahead) == 20 and np.array_equal(before.ahead, after.back)
        assert len(after.rest) + len(after.ahead) + after.back_counts * len(after.back) == 100
    covered = len(np.unique(np.concatenate([np.concatenate(each[:3]) for each in drawn[:13]])))
    assert covered == 1000 if sampling == "consecutive" else covered < 900


def true_gradient(x, y, weights, all_rows):
    errors = expit(x @ weights[:-1] + weights[-1]) - y
    return np.append(errors @ x + weights[:-1] * len(y) / all_rows, errors.sum()) / all_rows


def dave_points(x, y, iterations):
    """Rank 0's point after each turn of four workers."""
    width = x.shape[1]
    objective = Objective(width, 2, 0, 1 / len(y), intercept=True)
    fields = {"rows": len(y), "damping": 0.02, "factor": 1.0}
    start = {"weights": np.zeros(width + 1), "centres": np.zeros(width), "factors": np.ones(width)}
    with open_team(1) as team:
        shards = zip(np.split(x, 4), np.split(y.astype(float), 4), strict=True)
        rows = [LocalRows(objective, Matrix.of_dense(own), labels, team) for own, labels in shards]
        workers = [LocalModel(each, Message(fields, start)) for each in rows]
        firsts = [worker.first_answer().arrays for worker in workers]
        bound, gradient = (sum(each[key] for each in firsts) for key in ("bound", "gradient"))
        models = ModelSum(bound, 1, gradient)
        for _ in range(iterations):
            for worker in workers:
                answer = worker.update(point := models.point, check=False)
                vectors = answer.arrays["change"], answer.arrays["q"]
                models.absorb(Update(*vectors, *answer.fields["scalars"]), point)
            yield models.point


def test_dave_takes_the_steps_of_its_paper():
    x, y = round_set(4000, 5)
    shards = list(zip(np.split(x, 4), np.split(y, 4), strict=True))
    ones = [np.column_stack([own, np.ones(1000)]) for own, _ in shards]
    matrices = np.array([(own.T @ own + np.diag([1] * 5 + [0])) / 4 / 4000 for own in ones])
    points = np.zeros((4, 6))
    gradients = np.array([true_gradient(*shard, points[0], 4000) for shard in shards])

    def minimum():
        u = np.einsum("wij,wj->i", matrices, points)
        return np.linalg.solve(matrices.sum(axis=0), u - gradients.sum(axis=0))

    for found in dave_points(x, y, 8):
        for worker, shard in enumerate(shards):
            point = minimum()
            s, change = (
                point - points[worker],
                true_gradient(*shard, point, 4000) - gradients[worker],
            )
            q = matrices[worker] @ s
            matrices[worker] += np.outer(change, change) / (change @ s) - np.outer(q, q) / (q @ s)
            points[worker], gradients[worker] = point, gradients[worker] + change
        np.testing.assert_allclose(found, minimum(), atol=1e-6)


def test_dave_converges_superlinearly_on_a_small_problem():
    """At a linear rate, each third of the run would shrink the gradient alike."""
    x, y = round_set(4000, 1)
    points = [np.zeros(2), *dave_points(x, y, 8)]
    norms = [np.linalg.norm(true_gradient(x, y, point, 4000)) for point in points]
    thirds = np.array_split(np.diff(np.log(norms)), 3)
    first, second, last = (np.exp(each.mean()) for each in thirds)
    assert norms[-1] < 1e-12 and first > 2 * second > 8 * last


@pytest.mark.parametrize("sparse", [False, True])
def test_the_hessians_match_autograd(sparse):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 4)) * (rng.random((50, 4)) < 0.6)
    csr, matrix = csr_array(x), Matrix.of_dense(x)
    if sparse:
        matrix = Matrix(csr.indptr.astype(np.int64), csr.indices.astype(np.uint32), csr.data, 4)
    # With no weight on any feature all rows curve alike, so that the sample takes them all.
    weights, centres = np.append(np.zeros(12), [0.3, -1, 2]), rng.normal(size=4)
    with_ones = np.column_stack([x, np.ones(50)])
    with open_team(1) as team:
        rows = LocalRows(Objective(4, 3, 0, 0.0, True), matrix, np.zeros(50), team)
        hessian, products = rows.hessian(weights, centres, np.inf), rows.products(np.ones(50))
    centred = torch.tensor(with_ones - np.append(centres, 0))
    expected = torch.autograd.functional.hessian(
        lambda flat: (centred @ flat.reshape(5, 3)).logsumexp(1).sum(), torch.tensor(weights)
    )
    np.testing.assert_allclose(hessian, expected, atol=1e-12)
    np.testing.assert_allclose(products, with_ones.T @ with_ones, atol=1e-12)

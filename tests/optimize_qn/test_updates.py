"""The solvers' algebra, against the textbook's dense matrices."""

from itertools import pairwise

import numpy as np
import pytest

from stages.optimize_qn.batches import Batches
from stages.optimize_qn.dave import ModelSum
from stages.optimize_qn.dave_worker import Update
from stages.optimize_qn.history import History, pairs_for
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

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, random_array

from stages.core.fitting.objective import Objective
from stages.core.fitting.scaling import Scaling
from stages.core.runtime.feature_rows import Matrix


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("hidden", [0, 1, 5])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_gradients_match_autograd(classes, hidden, sparse):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 6)) * (rng.random((40, 6)) < 0.4)
    y = rng.integers(classes, size=40).astype(float) if classes else rng.normal(size=40)
    objective = Objective(6, classes, hidden, l2=0.1, intercept=True)
    weights, rows = 3 * rng.normal(size=objective.size), np.arange(3, 40, 2)
    matrix = Matrix.of_dense(x)
    if sparse:
        csr = csr_array(x)
        matrix = Matrix(csr.indptr.astype(np.int64), csr.indices.astype(np.uint32), csr.data, 6)
    sums = np.zeros(objective.size)
    loss = objective.add_sums(matrix, y, rows, weights, sums)
    value, gradient = objective.penalised(weights, loss, sums, len(rows))

    tables = [torch.tensor(table, requires_grad=True) for table in objective.tables(weights)]
    scores, truth = torch.tensor(x[rows]) @ tables[0][:-1] + tables[0][-1], torch.tensor(y[rows])
    if hidden:
        scores = scores.tanh() @ tables[1][:-1] + tables[1][-1]
    if classes == 4:
        expected = torch.nn.functional.cross_entropy(scores, truth.long())
    elif classes:
        expected = torch.nn.functional.binary_cross_entropy_with_logits(scores[:, 0], truth)
    else:
        expected = torch.nn.functional.mse_loss(scores[:, 0], truth) / 2
    expected = expected + 0.05 * sum(table[:-1].square().sum() for table in tables)
    expected.backward()
    assert value == pytest.approx(expected.item(), rel=1e-12)
    np.testing.assert_allclose(gradient, np.concatenate([t.grad.ravel() for t in tables]), 1e-9)
    outputs = np.concatenate(list(objective.scores(matrix, rows, weights)))
    np.testing.assert_allclose(outputs, scores.detach(), 1e-10)


@pytest.mark.parametrize("shape", [(6,), (6, 6)])
def test_the_scaled_gradient_is_the_transpose_of_the_change_of_variables(shape):
    rng = np.random.default_rng(0)
    objective = Objective(6, 3, 4, l2=0.1, intercept=True)
    scaling = Scaling(objective, rng.normal(size=6), rng.normal(size=shape), 0.7)
    step, gradient = rng.normal(size=(2, objective.size))
    assert scaling.weights(step) @ gradient == pytest.approx(step @ scaling.gradient(gradient))


def test_a_long_pass_over_many_features_matches_scipy():
    rng, width = np.random.default_rng(0), 40_000
    x = random_array((4000, width), density=0.002, format="csr", rng=rng)
    matrix = Matrix(x.indptr.astype(np.int64), x.indices.astype(np.uint32), x.data, width)
    weights, y, sums = rng.normal(size=width + 1), rng.normal(size=4000), np.ones(width + 1)
    loss = Objective(width, 0, 0, 0.0, True).add_sums(matrix, y, np.arange(4000), weights, sums)
    errors = x @ weights[:-1] + weights[-1] - y
    assert loss == pytest.approx(errors @ errors / 2)
    np.testing.assert_allclose(sums - 1, np.append(errors @ x, errors.sum()), atol=1e-9)

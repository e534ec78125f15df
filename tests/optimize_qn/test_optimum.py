from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from tests.fitting import (
    classification,
    forget_rows,
    frame,
    logistic_objective,
    optimum,
    trace_of,
    weights_of,
    write_libsvm,
    write_parquet,
)
from tests.support import call, gemb, refusal

METHODS = pytest.mark.parametrize("method", ["lbfgs", "dave"])


def assert_optimal(result, x, y, **settings):
    reached = logistic_objective(x, y, *weights_of("fit"), settings.get("l2"))
    assert result["converged"] and result["objective"] == pytest.approx(reached, rel=1e-11)
    assert reached == pytest.approx(optimum(x, y, **settings), rel=1e-8)


@METHODS
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("shape", [{}, {"unscaled": True}, {"density": 0.2, "width": 30}])
def test_defaults_reach_scikit_learns_optimum(method, classes, shape):
    x, y = classification(classes=classes, **shape)
    data = write_libsvm("a.svm", x, y) if "density" in shape else write_parquet("a.pq", x, y)
    assert_optimal(gemb("optimize-qn", data, method=method, out="fit"), x, y)


@pytest.mark.parametrize(
    ("method", "workers"), [("lbfgs", 3), pytest.param("dave", 4, marks=pytest.mark.slow)]
)
def test_ranks_with_one_class_each_reach_it_too(method, workers):
    x, y = classification(classes=3, unscaled=True)
    result = gemb("optimize-qn", write_libsvm("a", x, y), method=method, workers=workers, out="fit")
    assert_optimal(result, x, y)
    trace = trace_of("fit")
    assert result["workers"] == trace["responders"].iloc[-1] == workers
    assert trace["iteration"].tolist() == list(range(1, result["iterations"] + 1))
    assert trace["seconds"].is_monotonic_increasing and trace["bytes"].iloc[0] > 0


def test_wide_sparse_data_stays_sparse():
    x, y = classification(width=40, density=0.1)
    text = Path(write_libsvm("a.svm", x, y)).read_text()
    # Dense, these 600 rows would take 1.9 GB.
    Path("wide.svm").write_text(text.replace(":", "0000:"))
    result = gemb("optimize-qn", "wide.svm", memory="200M", out="fit")
    assert result["features"] == 400_000
    assert result["objective"] == pytest.approx(optimum(x, y), rel=1e-8)
    assert "lbfgs" in refusal("optimize-qn", "wide.svm", method="dave", out="other")
    assert "--memory" in refusal("optimize-qn", "wide.svm", memory="20M", out="other")


@METHODS
def test_the_penalty_and_the_intercept_are_as_asked(method):
    x, y = classification()
    data = write_parquet("a.pq", x + 1, y)
    result = gemb("optimize-qn", data, method=method, l2=0.3, no_intercept=True, out="fit")
    assert_optimal(result, x + 1, y, l2=0.3, intercept=False)
    assert weights_of("fit")[1] == 0


@METHODS
def test_least_squares_is_ridge(method):
    x = classification(unscaled=True)[0]
    y = 5e4 + x @ (1 / x.std(axis=0)) + np.random.default_rng(1).normal(size=len(x))
    frame(x, y).to_csv("a.csv", index=False)
    assert "--loss squared" in refusal("optimize-qn", "a.csv", out="fit")
    assert gemb("optimize-qn", "a.csv", method=method, loss="squared", out="fit")["converged"]
    weights, intercept = weights_of("fit")
    expected = Ridge(solver="svd").fit(x, y).predict(x)
    np.testing.assert_allclose(x @ weights[:, 0] + intercept, expected, atol=1e-4)


@METHODS
def test_constant_repeated_and_absent_features_do_no_harm(method):
    x, y = classification(width=4)
    x = np.column_stack([x, x[:, :2], np.full(len(x), 7.0), np.zeros(len(x))])
    assert_optimal(gemb("optimize-qn", write_parquet("a.pq", x, y), method=method, out="fit"), x, y)
    result = gemb("optimize-qn", "a.pq", method=method, l2=0, out="fit")
    assert result["objective"] == pytest.approx(optimum(x[:, :4], y, l2=1e-14), rel=1e-8)


@pytest.mark.parametrize("sampling", ["consecutive", "independent"])
def test_a_partial_batch_grows_until_the_optimum(sampling):
    x, y = classification(rows=3000)
    flags = {"batch_fraction": 0.05, "sampling": sampling, "out": "fit"}
    assert_optimal(gemb("optimize-qn", write_parquet("a.pq", x, y), **flags), x, y)
    fixed = gemb("optimize-qn", "a.pq", step=0.1, max_iterations=150, **flags)
    assert not fixed["converged"] and 1e-6 < fixed["objective"] / optimum(x, y) - 1 < 0.02


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_hidden_layer_learns_what_no_line_can(loss):
    x = np.random.default_rng(0).normal(size=(500, 2))
    data = write_parquet("a.pq", 100 * x + 50, (x[:, 0] * x[:, 1] > 0) * 1)
    gemb("optimize-qn", data, hidden=8, loss=loss, max_iterations=300, out="fit")
    forget_rows("fit")
    result = gemb("evaluate", "fit", data=data)
    assert result["accuracy"] > 0.95 if loss == "logistic" else result["r2"] > 0.7
    assert "convex" in refusal("optimize-qn", data, hidden=8, method="dave", out="fit")


@METHODS
def test_an_unconverged_fit_says_so_and_can_go_on(method):
    x, y = classification()
    data = write_parquet("a.pq", x, y)
    code, _, err = call("optimize-qn", data, method=method, max_iterations=2, out="fit")
    assert code == 0 and "has not converged" in err
    assert (
        gemb("info", "fit")["converged"]
        is gemb("predict", "fit", data=data, to="p.csv")["converged"]
        is False
    )
    first = trace_of("fit")
    assert_optimal(gemb("optimize-qn", data, method=method, out="fit"), x, y)
    assert trace_of("fit")[:2].equals(first)
    assert gemb("optimize-qn", data, method=method, out="fit")["reused"]


@METHODS
def test_a_tolerance_beyond_float64_ends(method):
    x, y = classification()
    result = gemb("optimize-qn", write_parquet("a.pq", x, y), method=method, tol=1e-30, out="fit")
    assert result["ended_by"] == "stalled"
    assert result["objective"] == pytest.approx(optimum(x, y), rel=1e-10)


@pytest.mark.parametrize("intercept", [True, False])
def test_classes_that_hardly_overlap_take_few_iterations(intercept):
    """Each pair of classes curves in its own way, which a Hessian that they share cannot follow."""
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=1500)
    x = 30 * (1.5 * rng.normal(size=(6, 8))[y] + rng.normal(size=(1500, 8)))
    flags = {} if intercept else {"no_intercept": True}
    result = gemb("optimize-qn", write_parquet("a.pq", x, y), out="fit", **flags)
    assert_optimal(result, x, y, intercept=intercept)
    assert result["iterations"] < 80

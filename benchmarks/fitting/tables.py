"""The data sets of the fitting benchmarks, and their optimum by scikit-learn."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Bench
from stages.core.tables.output import write_lines

Table = tuple[Any, np.ndarray]
RUNNER = "fitting/solver_runner.py"
# LIBLINEAR's Newton solver, with an intercept that is not penalised.
LIBLINEAR = "-s 0 -B 1 -R"


def libsvm_set(bench: Bench, name: str) -> Table:
    with gzip.open(bench.data / "libsvm" / f"{name}.gz") as file:
        x, labels = load_svmlight_file(file)
    # SGDClassifier takes only these.
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    return x, np.unique(labels, return_inverse=True)[1]


def dense_set(rows: int, width: int, seed: int = 0) -> Table:
    """Rows like embeddings: unit noise, and ten shared factors of as much variance in all."""
    rng = np.random.default_rng(seed)
    loadings, truth = rng.normal(size=(10, width)) / 10**0.5, rng.normal(size=width) / width**0.5
    x = rng.standard_normal((rows, width), np.float32)
    x += rng.standard_normal((rows, 10), np.float32) @ loadings.astype(np.float32)
    return x, (rng.random(rows) < expit(2 * (x @ truth.astype(np.float32)) - 0.5)) * 1


def round_set(rows: int, width: int) -> Table:
    """A well-conditioned problem, with independent features of one scale."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width))
    return x, (rng.random(rows) < expit(3 * x @ rng.normal(size=width) / width**0.5)) * 1


def write(stem: Path, x: Any, y: np.ndarray) -> Path:
    """Write dense rows as Parquet, and sparse ones as LIBSVM text."""
    if not sparse.issparse(x):
        lists = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
        table = pa.table({"label": y, "features": lists})
        pq.write_table(table, path := stem.with_suffix(".parquet"), 50_000, use_dictionary=False)
    elif (x.data != 1).any():
        dump_svmlight_file(x, y, str(path := stem.with_suffix(".svm")), zero_based=False)
    else:
        pairs = pc.binary_join_element_wise(pa.array(x.indices + 1).cast(pa.string()), "1", ":")
        rows = pc.binary_join(pa.ListArray.from_arrays(x.indptr.astype(np.int32), pairs), " ")
        with (path := stem.with_suffix(".svm")).open("wb") as file:
            write_lines(file, pc.binary_join_element_wise(pa.array(y).cast(pa.string()), rows, " "))
    return path


def objective(
    x: Any, y: np.ndarray, weights: np.ndarray, intercept: np.ndarray
) -> tuple[float, float]:
    """The mean loss, and that plus the penalty."""
    scores = x @ weights.astype(np.float64) + intercept
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = float((logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).mean())
    return loss, loss + float(np.square(weights, dtype=np.float64).sum()) / (2 * len(y))


def liblinear_weights(bench: Bench, stem: Path, table: Table, flags: str) -> np.ndarray:
    """LIBLINEAR's weights, with the intercept last."""
    if not stem.with_suffix(".npz").exists():
        np.save(stem.with_suffix(".labels.npy"), table[1])
        sparse.save_npz(stem, sparse.csr_array(table[0], dtype=np.float64), compressed=False)
    bench.run_peer(RUNNER, "liblinear", stem, flags)
    return np.load(stem.with_suffix(".weights.npy"))


def optimum(bench: Bench, name: str, x: Any, y: np.ndarray) -> tuple[float, float]:
    """`objective` at scikit-learn's optimum, which is kept in a file."""
    if not (kept := bench.work / f"{name}.optimum").exists():
        model = LogisticRegression(solver="newton-cholesky", tol=1e-11, max_iter=1000)
        model.fit(x := x.astype(np.float64), y)
        kept.write_text(json.dumps(objective(x, y, model.coef_.T, model.intercept_)))
    loss, penalised = json.loads(kept.read_text())
    return loss, penalised

"""Seconds to the optimum of a logistic regression, for gemb and for each solver of the peers.

Each is stopped as soon as it is within the target, which only hindsight allows. Times leave out
start-up and reading.
"""

import json
import math
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._linear_loss import LinearModelLoss

from benchmarks.fitting import tables
from benchmarks.harness import Bench, Figures
from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit
from stages.core.runtime.job import Job
from stages.optimize_qn.options import QnOptions
from stages.optimize_qn.stage import optimize_qn

TARGET = 1e-6
# With `lbfgs`, these are all but `liblinear`, which penalises the intercept: LIBLINEAR itself runs.
_SOLVERS = ("newton-cholesky", "newton-cg", "sag", "saga")

# A solver leaves the race if it is not there after this many times the best one's seconds.
_PATIENCE = 2
_LONGEST_SECONDS = 30


def gemb_seconds(path: Path, out: Path, best: float, **options: Any) -> tuple[float, float]:
    """The seconds to the target, and to the end of a fit with the defaults."""
    result = optimize_qn(Data(path), out, QnOptions(**options), Job(force=True))
    reached = (row for row in Fit.open(out).trace if row["objective"] <= best * (1 + TARGET))
    return next(reached)["seconds"], result["fit_seconds"]


def _scikit_learn(x: Any, y: np.ndarray, solver: str, iterations: int) -> tuple[float, Any]:
    model = LogisticRegression(solver=solver, tol=0, max_iter=iterations, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        model.fit(x, y)
        return time.perf_counter() - started, model


class _ReachedError(Exception):
    pass


def _lbfgs_seconds(x: Any, y: np.ndarray, best: float) -> float:
    """The seconds until L-BFGS first evaluates a point within the target, or time runs out."""
    original, started = LinearModelLoss.loss_gradient, time.perf_counter()

    def watched(*arguments: Any, **named: Any) -> Any:
        loss, gradient = original(*arguments, **named)
        if loss <= best * (1 + TARGET) or time.perf_counter() - started > _LONGEST_SECONDS:
            raise _ReachedError
        return loss, gradient

    with mock.patch.object(LinearModelLoss, "loss_gradient", watched):
        try:
            _scikit_learn(x, y, "lbfgs", 2000)
        except _ReachedError:
            return time.perf_counter() - started
    return math.inf


def _fewest_iterations(
    x: Any, y: np.ndarray, solver: str, best: float, most_seconds: float
) -> tuple[int, float] | None:
    """The fewest iterations that reach the target, to within a twentieth, and their seconds."""
    too_few, enough, enough_seconds = 0, 0, 0.0
    while not enough or enough - too_few > max(1, enough // 20):
        count = (too_few + enough) // 2 if enough else max(4, 2 * too_few)
        seconds, model = _scikit_learn(x, y, solver, count)
        if tables.objective(x, y, model.coef_.T, model.intercept_)[1] <= best * (1 + TARGET):
            enough, enough_seconds = count, seconds
        elif seconds > most_seconds or model.n_iter_[0] < count:
            return None
        else:
            too_few = count
    return enough, enough_seconds


def _liblinear_tolerance(bench: Bench, stem: Path, table: tables.Table, best: float) -> float:
    """The loosest tolerance that reaches the target."""
    for tolerance in np.geomspace(1e-2, 1e-8, 13):
        flags = f"{tables.LIBLINEAR} -m 2 -e {tolerance:g}"
        weights = tables.liblinear_weights(bench, stem, table, flags)
        if tables.objective(*table, weights[:-1, None], weights[-1])[1] <= best * (1 + TARGET):
            break
    return float(tolerance)


def _tune(bench: Bench, stem: Path, forms: dict[str, Any], y: np.ndarray, best: float) -> Figures:
    """Each peer's least effort that reaches the target, which is kept in a file."""
    if (kept := stem.with_suffix(".tuned")).exists():
        return json.loads(kept.read_text())
    x, fastest, iterations = forms["float64"], float(_LONGEST_SECONDS), {}
    for solver in _SOLVERS:
        for form, rows in forms.items():
            if form.startswith("dense") and solver != "newton-cholesky":
                continue
            most_seconds = min(_LONGEST_SECONDS, _PATIENCE * fastest)
            found = _fewest_iterations(rows, y, solver, best, most_seconds)
            iterations[f"{solver} {form}"] = found and found[0]
            fastest = min(fastest, found[1]) if found else fastest
    tuned = {"iterations": iterations, "tolerance": _liblinear_tolerance(bench, stem, (x, y), best)}
    kept.write_text(json.dumps(tuned))
    return tuned


def race(bench: Bench, name: str, table: tables.Table, rounds: int) -> Figures:
    stem, (x, y) = bench.work / name, table
    path, best = tables.write(stem, x, y), tables.optimum(bench, name, x, y)[1]
    forms = {form: x.astype(form, copy=False) for form in ("float64", "float32")}
    # Dense rows let Newton's solver use BLAS, which may repay their zeros.
    if sparse.issparse(x):
        forms |= {f"dense {form}": rows.toarray() for form, rows in forms.items()}
    tuned = _tune(bench, stem, forms, y, best)

    def scikit_learn(key: str, iterations: int) -> float:
        solver, form = key.split(maxsplit=1)
        return _scikit_learn(forms[form], y, solver, iterations)[0]

    def liblinear(threads: int) -> float:
        flags = f"{tables.LIBLINEAR} -m {threads} -e {tuned['tolerance']:g}"
        return bench.run_peer(tables.RUNNER, "liblinear", stem, flags)["seconds"]

    peers: dict[str, Callable[[], float]] = {
        key: partial(scikit_learn, key, count)
        for key, count in tuned["iterations"].items()
        if count
    }
    for form in ("float64",) if sparse.issparse(x) else ("float64", "float32"):
        peers[f"lbfgs {form}"] = partial(_lbfgs_seconds, forms[form], y, best)
    # Only a short fit could lose by a second thread.
    for threads in (1, 2) if x.size < 10**7 else (2,):
        peers[f"LIBLINEAR -m {threads}"] = partial(liblinear, threads)
    ours = partial(gemb_seconds, path, bench.work / "fit", best)
    ours()
    runs = [
        dict(zip(("gemb", "gemb to its own end"), ours(), strict=True))
        | {key: peer() for key, peer in peers.items()}
        for _ in range(rounds)
    ]
    seconds = {key: statistics.median(each[key] for each in runs) for key in runs[0]}
    fastest = min(peers, key=seconds.__getitem__)
    return {
        "seconds": seconds,
        "fastest_peer": fastest,
        "over_fastest_peer": seconds[fastest] / seconds["gemb"],
        **tuned,
    }

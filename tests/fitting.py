"""Data for the fitting stages, independent references, and handles on real MPI ranks."""

import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import mpiexec
from tests.support import command, file_of, manifest

MPIEXEC = [*mpiexec(), "--mca", "pml", "ob1"]


def classification(rows=600, width=8, classes=2, seed=0, density=1.0, unscaled=False):
    """Sorted by label, so that contiguous shards hold one class each."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))).round(3)
    x *= rng.random((rows, width)) < density
    scores = x @ rng.normal(size=(width, classes)) / np.sqrt(width * density)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if unscaled:
        x = x * 10.0 ** (np.arange(width) % 7 - 2) + 1000 * (np.arange(width) % 3 == 0)
    order = y.argsort(kind="stable")
    return x[order], y[order]


def write_libsvm(path, x, labels, first=1):
    lines = (
        " ".join([str(label), *(f"{j + first}:{v!r}" for j, v in enumerate(row) if v)])
        for label, row in zip(labels, x.tolist(), strict=True)
    )
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def frame(x, labels):
    return pd.DataFrame(x, columns=[f"f{j}" for j in range(x.shape[1])]).assign(label=labels)


def write_parquet(path, x, labels):
    frame(x, labels).to_parquet(path, row_group_size=max(1, len(x) // 5))
    return path


def weights_of(fit):
    return np.load(file_of(fit, "weights")), np.load(file_of(fit, "intercept"))


def trace_of(fit):
    return pd.read_parquet(file_of(fit, "trace"))


def logistic_objective(x, y, weights, intercept, l2=None):
    scores = x @ weights + intercept
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).mean()
    return loss + (l2 or 1 / len(y)) / 2 * np.square(weights).sum()


def optimum(x, y, l2=None, intercept=True):
    # Centring leaves the optimum as it is, and scikit-learn fails on large offsets.
    x = x - intercept * x.mean(axis=0)
    strength = 1 / (l2 * len(y)) if l2 else 1
    model = LogisticRegression(
        C=strength, solver="newton-cholesky", tol=1e-12, max_iter=500, fit_intercept=intercept
    ).fit(x, y)
    return logistic_objective(x, y, model.coef_.T, model.intercept_, l2)


def under_mpiexec(ranks, *words, **flags):
    return subprocess.run(
        [*MPIEXEC, "-n", str(ranks), *command(*words, **flags)],
        capture_output=True,
        text=True,
        timeout=120,
    )


def rank_processes():
    """The process of each rank that works in the current directory."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").resolve() == Path.cwd():
                for entry in (process / "environ").read_bytes().split(b"\0"):
                    if entry.startswith(b"OMPI_COMM_WORLD_RANK="):
                        found[int(entry.split(b"=")[1])] = int(process.name)
    return found


def wait_until(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.01)
    return result


def signal_rank(out, rank, number):
    """Once the run has made its first checkpoint."""
    wait_until(Path(out, "checkpoint.json").exists)
    os.kill(rank_processes()[rank], number)


def ending(process):
    """(exit code, JSON or None, stderr), and no rank is left."""
    out, err = process.communicate(timeout=90)
    wait_until(lambda: not rank_processes(), 10)
    return process.returncode, json.loads(out) if out else None, err


def forget_rows(fit):
    """Let a fit be scored on its own rows, for a test of arithmetic and not of honesty."""
    record = manifest(fit)
    record["meta"]["fitted"]["files"] = []
    del record["files"]["fitted-rows"]
    Path(fit, "manifest.json").write_text(json.dumps(record))

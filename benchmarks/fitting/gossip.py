"""`make bench-gossip`: the accuracy of one pass, and its speed beside the peers."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier

from benchmarks.fitting import tables
from benchmarks.harness import Bench, Figures, gemb, main
from stages.core.fitting.data.source import Data
from stages.core.runtime.job import Job
from stages.gossip_avg.options import GossipOptions
from stages.gossip_avg.stage import gossip_avg

ROUNDS = 3


def _sets(bench: Bench) -> dict[str, tables.Table]:
    return {"a9a": tables.libsvm_set(bench, "a9a"), "stream": tables.dense_set(2_000_000, 20)}


def _learn(bench: Bench, path: Path, **flags: object) -> Figures:
    return gemb("gossip-avg", path, out=bench.work / "fit", force=True, quiet=True, **flags)


def accuracy(bench: Bench) -> Figures:
    train, test = (bench.data / "libsvm" / name for name in ("a9a.gz", "a9a.t.gz"))
    x, y = tables.libsvm_set(bench, "a9a")
    order = y.argsort(kind="stable")
    in_order = tables.write(bench.work / "sorted", x[order], 2 * y[order] - 1)
    gemb("optimize-qn", train, out=bench.work / "fit", force=True, quiet=True)
    figures = {"batch optimum": gemb("evaluate", bench.work / "fit", data=test)["accuracy"]}
    for name, path, workers in (("", train, 1), ("", train, 8), (" sorted", in_order, 8)):
        _learn(bench, path, workers=workers)
        figures[f"{workers}{name}"] = gemb("evaluate", bench.work / "fit", data=test)["accuracy"]
    return figures


def _write_for_vowpal_wabbit(path: Path, x: np.ndarray, y: np.ndarray) -> Path:
    rows = sparse.csr_array(x)
    with path.open("w") as file:
        for label, start, stop in zip(y, rows.indptr, rows.indptr[1:], strict=False):
            pairs = zip(
                rows.indices[start:stop].tolist(), rows.data[start:stop].tolist(), strict=True
            )
            print(
                2 * label - 1, "|", *(f"{index}:{value:.5g}" for index, value in pairs), file=file
            )
    return path


def speed(bench: Bench) -> Figures:
    """One pass on one core, over parsed rows. gemb's time includes its shuffle and its scales."""
    figures = {}
    for name, (x, y) in _sets(bench).items():
        path = tables.write(bench.work / name, x, y)
        if not (text := bench.work / f"{name}.vw").with_suffix(".vw.cache").exists():
            _write_for_vowpal_wabbit(text, x, y)
            bench.run_peer(tables.RUNNER, "vowpal-wabbit", text, "--cache --kill_cache")
        # In this process, and after a first run, so that loading the kernels is left out.
        learn = partial(gossip_avg, Data(path), bench.work / "fit", GossipOptions())
        learn(Job(1, force=True))
        rounds = []
        for _ in range(ROUNDS):
            ours, own = learn(Job(1, force=True)), {}
            for label, flags in {
                "sgd": {},
                "sgd averaged": {"average": True, "learning_rate": "constant", "eta0": 0.01},
            }.items():
                model = SGDClassifier("log_loss", alpha=1 / len(y), max_iter=1, tol=None, **flags)
                started = time.perf_counter()
                model.fit(x, y)
                own[f"{label} rows_per_second"] = len(y) / (time.perf_counter() - started)
                _, objective = tables.objective(x, y, model.coef_.T, model.intercept_)
                own[f"{label} objective"] = objective
            theirs = bench.run_peer(tables.RUNNER, "vowpal-wabbit", text, "--cache")
            own |= {
                "vw rows_per_second": len(y) / theirs["seconds"],
                "vw online_loss": theirs["online_loss"],
            }
            rounds.append(
                own | {key: ours[key] for key in ("rows_per_second", "objective", "online_loss")}
            )
        figures[name] = {key: np.median([each[key] for each in rounds]) for key in rounds[0]}
    return figures


if __name__ == "__main__":
    main({each.__name__: each for each in (accuracy, speed)})

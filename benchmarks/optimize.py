"""`make bench-optimize`: the optimum, the time to it beside the peers, and the papers' claims."""

import json
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks import tables
from benchmarks.harness import Bench, Figures, gemb, main, on_ranks
from benchmarks.missing_answers import NaiveLbfgs, objectives_along
from benchmarks.solver_race import TARGET, race
from stages.core.fitting.data.reader import Reader
from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit
from stages.optimize_qn.lbfgs import Lbfgs
from stages.optimize_qn.options import QnOptions

SMALL = ("a9a", "w8a", "mushrooms", "pendigits")
ROUNDS = 3


def _large(name: str) -> tables.Table:
    return tables.dense_set(500_000, 200) if name == "dense" else tables.sparse_set(10**6, 10**6)


def _gaps(fit: Path, best: float) -> tuple[np.ndarray, np.ndarray]:
    trace = Fit.open(fit).trace
    seconds, objectives = (
        np.array([row[key] for row in trace]) for key in ("seconds", "objective")
    )
    return seconds, objectives / best - 1


def _hard_sets(bench: Bench) -> Iterator[tuple[str, tables.Table]]:
    for name in SMALL:
        yield name, tables.libsvm_set(bench, name)
    x, y = tables.libsvm_set(bench, "a9a")
    yield (
        "a9a-unscaled",
        (x.multiply(10 ** np.random.default_rng(0).uniform(-2, 4, 123)).tocsr(), y),
    )
    for name in ("dense", "sparse"):
        yield name, _large(name)


def optimum(bench: Bench) -> Figures:
    """The gap to scikit-learn and the iterations, with rows sorted by label and as they come."""
    figures: Figures = {}
    for name, (x, y) in _hard_sets(bench):
        best, order = tables.optimum(bench, name, x, y)[1], y.argsort(kind="stable")
        in_order = tables.write(bench.work / "sorted", x[order], y[order])
        runs = {f"{workers} sorted": (in_order, workers) for workers in (1, 2, 4, 8)}
        runs["4"] = tables.write(bench.work / name, x, y), 4
        for method in ("lbfgs", "dave")[: 1 if name == "sparse" else 2]:
            own = figures[f"{name} {method}"] = {}
            for label, (path, workers) in runs.items():
                flags = {"method": method, "workers": workers, "force": True, "quiet": True}
                result = gemb("optimize-qn", path, out=bench.work / "fit", **flags)
                own[label] = [
                    result["objective"] / best - 1,
                    result["iterations"],
                    result["converged"],
                ]
    runs_made = [run for own in figures.values() for run in own.values()]
    return {"worst": max(abs(run[0]) for run in runs_made), **figures}


def _seconds_to_target(bench: Bench, path: Path, best: float, **flags: object) -> float:
    gemb("optimize-qn", path, out=bench.work / "fit", tol=1e-4, force=True, quiet=True, **flags)
    seconds, gaps = _gaps(bench.work / "fit", best)
    return float(seconds[gaps <= TARGET][0])


def ranks(bench: Bench) -> Figures:
    """Seconds to the target on one rank and on two, with one thread each."""
    figures = {}
    for name in ("dense", "sparse"):
        x, y = _large(name)
        path, best = tables.write(bench.work / name, x, y), tables.optimum(bench, name, x, y)[1]
        rounds = [
            [
                _seconds_to_target(bench, path, best, workers=count, threads=count)
                for count in (1, 2)
            ]
            for _ in range(ROUNDS)
        ]
        one, two = np.median(rounds, axis=0)
        figures[name] = {"one": one, "two": two, "ratio": one / two, "rounds": rounds}
    return figures


def _real(name: str, bench: Bench) -> Figures:
    return race(bench, name, tables.libsvm_set(bench, name), 5)


def reading(bench: Bench) -> Figures:
    """One thread each, from the file to arrays in memory."""
    clicks = tables.write(bench.work / "clicks", *tables.sparse_set(200_000, 10**6))
    x, y = tables.dense_set(20_000, 200)
    dump_svmlight_file(x.astype(float).round(6), y, str(decimals := bench.work / "decimals.svm"))

    def seconds(read: Any, path: Path) -> float:
        started = time.perf_counter()
        read(path)
        return time.perf_counter() - started

    figures = {}
    for path in (clicks, decimals):
        readers = load_svmlight_file, lambda path: list(Reader(Data(path), "classes", None))
        theirs, ours = np.median(
            [[seconds(read, path) for read in readers] for _ in range(ROUNDS)], 0
        )
        figures[path.stem] = {
            "mb": path.stat().st_size / 1e6,
            "seconds": ours,
            "ratio": theirs / ours,
        }
    return figures


def missing(bench: Bench) -> Figures:
    """The gap after 200 iterations on w8a, as the median and the worst of 10 seeds."""
    x, y = tables.libsvm_set(bench, "w8a")
    best, figures = tables.optimum(bench, "w8a", x, y)[1], {}
    runs = {
        "naive pairs": (NaiveLbfgs, 0.1),
        "overlap pairs": (Lbfgs, 0.1),
        "default": (Lbfgs, None),
    }
    figure = Figure((10, 3.2), layout="constrained")
    for axes, share in zip(figure.subplots(1, 3, sharey=True), (0.1, 0.3, 0.5), strict=True):
        for name, (solver, step) in runs.items():
            options = (QnOptions(seed=seed, step=step, max_iterations=200) for seed in range(10))
            paths = np.array([objectives_along(x, y, solver, each, share) for each in options])
            low, middle, high = np.percentile(
                (paths / best - 1).clip(1e-12, 1e12), [0, 50, 100], axis=0
            )
            figures[f"{share:.0%} {name}"] = {"median": middle[-1], "worst": high[-1]}
            axes.semilogy(middle, label=name)
            axes.fill_between(range(len(low)), low, high, alpha=0.2)
        axes.set(title=f"{share:.0%} of answers missing", xlabel="iteration")
    figure.axes[0].set(ylabel="relative gap to the optimum")
    figure.axes[0].legend()
    figure.savefig(bench.work / "missing-answers.png", dpi=80)
    return figures


def dave(bench: Bench) -> Figures:
    """How each iteration shrinks the gradient, and the time to the target with one slow worker."""
    figure, fit = Figure((10, 3.2), layout="constrained"), bench.work / "fit"
    figures: Figures = {}
    left, right = figure.subplots(1, 2)
    sets = {f"{width + 1} weights": tables.round_set(4000, width) for width in (1, 2, 5, 20)}
    for name, (x, y) in (sets | {"a9a": tables.libsvm_set(bench, "a9a")}).items():
        path = tables.write(bench.work / name.replace(" ", "-"), x, y)
        tol = 1e-11 if name in sets else 1e-8
        flags = {"method": "dave", "workers": 4, "tol": tol, "force": True, "quiet": True}
        gemb("optimize-qn", path, out=fit, **flags)
        norms = np.array([row["gradient_norm"] for row in Fit.open(fit).trace])
        left.semilogy(norms / norms[0], label=name)
        thirds = np.array_split(np.diff(np.log(norms)), 3)
        figures[f"{name} contraction by thirds"] = [float(np.exp(each.mean())) for each in thirds]
        figures[f"{name} iterations"] = len(norms)
    best = tables.optimum(bench, "a9a", *tables.libsvm_set(bench, "a9a"))[1]
    for mode, method in (
        ("asynchronous", "dave"),
        ("synchronous", "dave"),
        ("synchronous", "lbfgs"),
    ):
        words = mode, "optimize-qn", bench.work / "a9a.svm", "--method", method, "--out", fit
        result = json.loads(on_ranks(4, "benchmarks.slow_rank", *words, "--force", "-q", "--json"))
        seconds, gaps = _gaps(fit, best)
        right.semilogy(seconds, gaps.clip(1e-12), label=f"{mode} {method}")
        figures[f"{mode} {method}"] = [float(seconds[gaps <= TARGET][0]), result["fit_seconds"]]
    left.set(title="DAve-QN on 4 ranks", xlabel="iteration", ylabel="relative gradient norm")
    right.set(title="a9a, one of 4 ranks 10 times slower", xlabel="seconds", ylabel="relative gap")
    left.legend()
    right.legend()
    figure.savefig(bench.work / "dave.png", dpi=80)
    return figures


if __name__ == "__main__":
    main(
        {
            "optimum": optimum,
            **{name: partial(_real, name) for name in ("a9a", "w8a", "pendigits")},
            "dense": lambda bench: race(bench, "dense", _large("dense"), ROUNDS),
            "sparse": lambda bench: race(bench, "sparse", _large("sparse"), ROUNDS),
            "ranks": ranks,
            "reading": reading,
            "missing": missing,
            "dave": dave,
        }
    )

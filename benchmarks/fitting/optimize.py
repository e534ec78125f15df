"""`make bench-optimize`: the time to the optimum beside the peers, and DAve-QN's rate."""

from functools import partial

import numpy as np

from benchmarks.fitting import tables
from benchmarks.fitting.solver_race import race
from benchmarks.harness import Bench, Figures, gemb, main
from stages.core.fitting.fit import Fit


def _real(name: str, bench: Bench) -> Figures:
    return race(bench, name, tables.libsvm_set(bench, name), 5)


def dense(bench: Bench) -> Figures:
    return race(bench, "dense", tables.dense_set(500_000, 200), 3)


def dave(bench: Bench) -> Figures:
    """The factor by which an iteration shrinks the gradient, in each third of a fit on 4 ranks."""
    figures, fit = {}, bench.work / "fit"
    flags = {"method": "dave", "workers": 4, "tol": 1e-11, "force": True, "quiet": True}
    for width in (1, 2, 5, 20):
        path = tables.write(bench.work / f"round-{width}", *tables.round_set(4000, width))
        gemb("optimize-qn", path, out=fit, **flags)
        norms = np.array([row["gradient_norm"] for row in Fit.open(fit).trace])
        thirds = np.array_split(np.diff(np.log(norms)), 3)
        figures[f"{width + 1} weights"] = {
            "iterations": len(norms),
            "factors": [float(np.exp(each.mean())) for each in thirds],
        }
    return figures


if __name__ == "__main__":
    main({"a9a": partial(_real, "a9a"), "w8a": partial(_real, "w8a"), "dense": dense, "dave": dave})

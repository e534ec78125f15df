"""`make bench-gossip`: regret beside exact averaging, speed beside the peers, and a simulation."""

import json
import time
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import SGDClassifier

from benchmarks import tables
from benchmarks.gossip_simulation import rounds_to_reach
from benchmarks.harness import Bench, Figures, gemb, main, on_ranks
from stages.core.fitting.data.source import Data
from stages.core.runtime.job import Job, Progress
from stages.gossip_avg.mixing import Mixing
from stages.gossip_avg.options import TOPOLOGIES, GossipOptions
from stages.gossip_avg.stage import gossip_avg
from stages.gossip_avg.topology import make_topology

RANKS = (4, 8, 16)
ROUNDS = 3


def _sets(bench: Bench) -> dict[str, tables.Table]:
    return {"a9a": tables.libsvm_set(bench, "a9a"), "stream": tables.dense_set(2_000_000, 20)}


def _learn(bench: Bench, path: Path, **flags: object) -> Figures:
    return gemb("gossip-avg", path, out=bench.work / "fit", force=True, quiet=True, **flags)


def regret(bench: Bench) -> Figures:
    """The summed online loss, less that of the batch optimum of the same rows."""
    figure, figures = Figure((10, 3.2), layout="constrained"), {}
    for axes, (name, (x, y)) in zip(figure.subplots(1, 2), _sets(bench).items(), strict=True):
        sizes, paths, floors = [len(y) // 16, len(y)], [], []
        for rows in sizes:
            paths.append(tables.write(bench.work / f"{name}-{rows}", x[:rows], y[:rows]))
            floors.append(tables.optimum(bench, f"{name}-{rows}", x[:rows], y[:rows])[0])
        for workers in RANKS:
            runs = [(1, {"rounds": "exact"}), *((1, {"topology": each}) for each in TOPOLOGIES)]
            runs.append((0, {"topology": "ring"}))
            exact, *regrets = (
                sizes[size]
                * (
                    _learn(bench, paths[size], workers=workers, **flags)["online_loss"]
                    - floors[size]
                )
                for size, flags in runs
            )
            growth = [regrets[-1], regrets[TOPOLOGIES.index("ring")]]
            axes.loglog(sizes, growth, "o-", label=f"ring of {workers}")
            figures[f"{name} {workers}"] = {
                "exact": exact,
                **{each: own / exact for each, own in zip(TOPOLOGIES, regrets, strict=False)},
                "growth_exponent": np.polyfit(np.log(sizes), np.log(growth), 1)[0],
            }
        axes.loglog(sizes, growth[0] * np.sqrt(np.divide(sizes, sizes[0])), "k:", label="√rows")
        axes.set(title=name, xlabel="rows", ylabel="regret")
        axes.legend()
    figure.savefig(bench.work / "regret.png", dpi=80)
    return figures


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


def acceleration(_bench: Bench) -> Figures:
    counts = json.loads(on_ranks(16, "benchmarks.gossip_rank"))
    return {**counts, "ratio": counts["accelerated"] / counts["plain"]}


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
            bench.solver("vowpal-wabbit", text, "--cache --kill_cache")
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
            theirs = bench.solver("vowpal-wabbit", text, "--cache")
            own |= {
                "vw rows_per_second": len(y) / theirs["seconds"],
                "vw online_loss": theirs["online_loss"],
            }
            rounds.append(
                own | {key: ours[key] for key in ("rows_per_second", "objective", "online_loss")}
            )
        figures[name] = {key: np.median([each[key] for each in rounds]) for key in rounds[0]}
    return figures


def simulation(bench: Bench) -> Figures:
    """Expanders of 64 to 1,024 nodes, to an objective within 1e-4 of the optimum; 3 seeds."""
    x, y = tables.dense_set(200_000, 20)
    goal, sizes = tables.optimum(bench, "pool", x, y)[1] + 1e-4, [64, 128, 256, 512, 1024]
    topologies = [make_topology("expander", nodes, Progress()) for nodes in sizes]
    figures: Figures = {"steps": [Mixing.plan(each, True, None).steps for each in topologies]}
    figure = Figure((10, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogx(sizes, figures["steps"], "o-", base=2)
    for rows in (1, 16):
        figures[f"rounds with {rows} row(s) a node"] = rounds = [
            np.mean([rounds_to_reach(x, y, goal, each, rows, seed) for seed in range(3)])
            for each in topologies
        ]
        right.loglog(sizes, rounds, "o-", base=2, label=f"{rows} row(s) a node and round")
        right.loglog(sizes, rounds[0] * np.divide(sizes[0], sizes), "k:", base=2)
    left.set(title="Simulation: --rounds auto", xlabel="nodes", ylabel="gossip steps a round")
    right.set(title="Simulation: a fixed error (dotted: 1/n)", xlabel="nodes", ylabel="rounds")
    right.legend()
    figure.savefig(bench.work / "simulation.png", dpi=80)
    return {"nodes": sizes, **figures}


if __name__ == "__main__":
    main({each.__name__: each for each in (regret, accuracy, acceleration, speed, simulation)})

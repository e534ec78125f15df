"""`make bench-ranks`: training on ranks: accuracy, rate, a slow link and each rank's memory."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import MEASURE, Bench, Figures, gemb, gemb_command, main, mpiexec, pick, run
from benchmarks.planted import write_planted_graph
from benchmarks.ranks.hosts import mpiexec_across, two_hosts
from benchmarks.ranks.simulated import train_simulated
from stages.core.planning.rounds import partitions_for
from stages.core.runtime.job import Job

# Nodes, edges, and the flags that train them.
PLANTED: dict[str, tuple[int, int, dict[str, Any]]] = {
    "sparse": (1_000_000, 5_000_000, {"dim": 32}),
    "dense": (200_000, 4_000_000, {"dim": 100}),
}
RANKED = "fb15k-237", "wn18rr", "codex-s", "gowalla", "sparse"
MOST_REAL_RANKS = 4
ROUNDS = 3


def _graph(bench: Bench, name: str, workers: int) -> Path:
    if name not in PLANTED:
        return bench.partition(name, partitions_for(workers), bipartite=name == "gowalla")
    edges, out = bench.work / f"{name}.tsv", bench.work / f"{name}-for-{workers}"
    if not edges.exists():
        write_planted_graph(edges, *PLANTED[name][:2])
    gemb("partition", edges, undirected=True, holdout=0.001, workers=workers, out=out, quiet=True)
    return out


def _train(graph: Path, out: Path, **flags: object) -> Figures:
    return gemb("train-embeddings", graph, out=out, force=True, quiet=True, **flags)


def accuracy(name: str, counts: tuple[int, ...], bench: Bench) -> Figures:
    """The test score of each count of ranks, with its defaults."""
    figures, model = {}, bench.work / f"{name}-model"
    flags = PLANTED[name][2] if name in PLANTED else {}
    metric = "recall_at_20" if name == "gowalla" else "mrr"
    if name == "gowalla":
        # One rank must train the model that several do.
        flags = {"model": "dot"}
    for workers in counts:
        graph = _graph(bench, name, workers)
        if workers > MOST_REAL_RANKS:
            trained = train_simulated(graph, model, workers, Job(threads=1, force=True), **flags)
        else:
            trained = _train(graph, model, workers=workers, timeout="10m", **flags)
        scores = gemb("evaluate", model, graph=graph, protocol="full", quiet=True)
        figures[str(workers)] = {**pick(trained, "epochs"), **pick(scores, metric)}
        print(name, workers, figures[str(workers)], file=sys.stderr, flush=True)
    return figures


def rate(name: str, epochs: int, bench: Bench) -> Figures:
    """Edges a second: one process of two threads, and two ranks of one thread, alternately."""
    graphs = {workers: _graph(bench, name, workers) for workers in (1, 2)}
    rates: dict[int, list[float]] = {1: [], 2: []}
    seconds: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(ROUNDS):
        for workers, graph in graphs.items():
            trained = _train(graph, bench.work / "timed", workers=workers, threads=2, epochs=epochs)
            rates[workers].append(trained["edges_per_second"])
            seconds[workers].append(trained["wall_seconds"])
    return {
        "threads": rates[1],
        "ranks": rates[2],
        "ratio": median(rates[2]) / median(rates[1]),
        "seconds": seconds,
        "ratio_of_whole_commands": median(seconds[1]) / median(seconds[2]),
    }


def network(bench: Bench) -> Figures:
    """Two hosts at 1 Gbit/s. The link's own counters tell how much was sent."""
    graph, order, epochs = _graph(bench, "dense", 2), bench.work / "order", 2
    plan = gemb("order", graph, workers=2, out=order, quiet=True, **PLANTED["dense"][2])
    flags = {"order": order, "epochs": epochs, "threads": 1, **PLANTED["dense"][2]}
    flags |= {"out": bench.work / "timed", "force": True, "quiet": True}
    with two_hosts("1gbit") as hosts:
        launcher = [*mpiexec_across(hosts), "--host", ",".join(host.address for host in hosts)]
        words = [*hosts[0].prefix, *launcher, *gemb_command("train-embeddings", graph, **flags)]
        trained = json.loads(run(words)["stdout"])
        counters = [*hosts[0].prefix, "ip", "-json", "-stats", "link", "show", "wire"]
        link = json.loads(subprocess.check_output(counters))[0]["stats64"]
    return {
        **pick(trained, "edges_per_second", "train_seconds", "bytes_sent"),
        "network_wait_share": trained["network_wait_seconds"] / trained["train_seconds"],
        "idle_share": trained["idle_seconds"] / trained["train_seconds"],
        "planned_idle_share": plan["idle_share"],
        "planned_bytes": epochs * plan["bytes_sent"],
        "link_bytes": link["rx"]["bytes"] + link["tx"]["bytes"],
    }


def memory(bench: Bench) -> Figures:
    """Each of four ranks' peak, beside that of the same job with a model of next to no size."""
    graph, dim = _graph(bench, "sparse", 4), 200
    model_mib = PLANTED["sparse"][0] * 8 * dim >> 20
    flags = {"epochs": 1, "negatives": 8, "memory": f"{model_mib // 3}M", "timeout": "10m"}
    flags |= {"out": bench.work / "large", "force": True, "quiet": True}
    figures: Figures = {"model_mib": model_mib, "budget_mib": model_mib // 3}
    for name, floats in (("runtime_mib", 2), ("peak_mib", dim)):
        words = gemb_command("train-embeddings", graph, dim=floats, **flags)
        lines = subprocess.check_output([*mpiexec(), "-n", "4", *MEASURE, *words]).splitlines()
        figures[name] = sorted(round(json.loads(line)["peak_mib"]) for line in lines)
    return figures


if __name__ == "__main__":
    main(
        {
            **{name: partial(accuracy, name, (1, 4, 16)) for name in RANKED},
            "rate-gowalla": partial(rate, "gowalla", 4),
            "rate-fb15k-237": partial(rate, "fb15k-237", 12),
            "network": network,
            "memory": memory,
        }
    )

"""`make bench-sampling`: accuracy and speed beside its peers, and the transports."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.batch_timer import time_batches
from benchmarks.harness import Bench, Figures, gemb, main
from benchmarks.reddit_like import NODES, TRAINING_NODES, reddit_like
from benchmarks.transports import loopback, steady, throttled
from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.threads import open_team
from stages.core.sampling.adjacency import Adjacency
from stages.core.sampling.options import DTYPES, Sampling
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import Sampler, open_sampler
from stages.core.storage.artifact import Artifact
from stages.core.storage.spill import Scratch

TIMED_BATCHES, RUNS = 60, 3


def _for_peer(bench: Bench, path: Path, **more: Any) -> Path:
    graph, out = Graph.open(path), bench.work / "peer.npz"
    table = pq.read_table(graph.path_of("labels"))
    nodes, splits = table["id"].to_numpy().astype(np.int64), table["split"].to_numpy()
    labels = np.zeros(graph.layout.nodes, np.int64)
    labels[nodes] = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
    with closing(Scratch(bench.work)) as scratch:
        links = Adjacency.build(graph, scratch, 2 << 30, Progress())
        arrays = {name: nodes[splits == name] for name in ("train", "test")} | vars(links) | more
        np.savez(out, features=graph.read_whole("features"), labels=labels, **arrays)
    return out


def accuracy(bench: Bench) -> Figures:
    """The mean test accuracy of 5 seeds, with defaults. Only Tolokers' features are not 0 or 1."""
    figures: Figures = {}
    for name in ("cora", "citeseer", "tolokers"):
        folder, graph, model = bench.data / name, bench.work / name, bench.work / "model"
        files = {"features": folder / "features.parquet", "labels": folder / "labels.tsv"}
        gemb("partition", folder / "edges.tsv.gz", undirected=True, out=graph, quiet=True, **files)
        for dtype in DTYPES:
            scores, flags = [], {"model": "sage", "dtype": dtype, "force": True, "quiet": True}
            for seed in range(5):
                gemb("train-embeddings", graph, seed=seed, out=model, **flags)
                scores.append(gemb("evaluate", model, quiet=True))
            keys = [key for key in ("accuracy", "auc") if key in scores[0]]
            figures[f"{name} {dtype}"] = {key: mean(each[key] for each in scores) for key in keys}
        settings = json.dumps(Artifact.open(model).meta["settings"])
        theirs = bench.run_peer("pyg_runner.py", "accuracy", _for_peer(bench, graph), settings)
        figures[f"{name} peer"] = mean(theirs["result"])
    return figures


def _requests(batches: int) -> list[Request]:
    places = (divmod(number, TRAINING_NODES // 512) for number in range(batches))
    return [Request("train", index, epoch, 0, 512) for epoch, index in places]


def _time_own(sampler: Sampler, threads: int) -> Figures:
    with open_team(threads) as team:
        requests = _requests(2 * TIMED_BATCHES)
        made = team.map(lambda request: sampler.answer(request).whole(), requests)
        return time_batches((batch.arrays["features"] for batch in made), TIMED_BATCHES)


def speed(bench: Bench) -> Figures:
    """Seconds to sample a batch and gather its features, on all cores: medians of runs in turn.

    Every sampler gets the same seed nodes in the same batches, with enough to spare that none
    runs dry while it is timed.
    """
    path, job = reddit_like(bench), Job()
    with_dgl = replace(bench, peer_environment=bench.peer_environment.with_name("dgl"))
    with ExitStack() as stack:
        graph, samplers, runs = Graph.open(path), {}, []
        for dtype in DTYPES:
            opened = open_sampler(graph, Sampling(dtype=dtype), bench.work, job)
            samplers[dtype] = stack.enter_context(opened)
        batches = map(samplers["fp32"].answer, _requests(2 * TIMED_BATCHES))
        seeds = np.concatenate([batch.message.arrays["nodes"][:512] for batch in batches])
        arrays = _for_peer(bench, path, seeds=seeds.astype(np.int64))
        for _ in range(RUNS):
            run = bench.run_peer("pyg_runner.py", "sampling", arrays, TIMED_BATCHES)["result"]
            run |= with_dgl.run_peer("dgl_runner.py", arrays, TIMED_BATCHES)["result"]
            runs.append(
                run | {name: _time_own(each, job.threads) for name, each in samplers.items()}
            )
    figures = {
        name: {key: median(run[name][key] for run in runs) for key in ("seconds", "rows")}
        for name in runs[0]
    }
    fastest = min(each["seconds"] for name, each in figures.items() if name not in DTYPES)
    for dtype in DTYPES:
        figures[dtype]["over_fastest_peer"] = fastest / figures[dtype]["seconds"]
    return {"mean_degree": len(np.load(arrays)["neighbours"]) / NODES, **figures, "runs": runs}


if __name__ == "__main__":
    main({each.__name__: each for each in (accuracy, speed, steady, loopback, throttled)})

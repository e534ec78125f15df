"""`make bench-sampling`: accuracy and speed beside its peers, and the transports."""

import json
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow.parquet as pq

from benchmarks.batch_timer import time_batches
from benchmarks.harness import Bench, Figures, gemb, main
from benchmarks.reddit_like import NODES, reddit_like
from benchmarks.transports import loopback, steady, throttled
from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.threads import open_team
from stages.core.sampling.adjacency import Adjacency
from stages.core.sampling.options import DTYPES, Sampling
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import open_sampler
from stages.core.storage.artifact import Artifact
from stages.core.storage.spill import Scratch


def _for_peer(bench: Bench, path: Path) -> Path:
    graph, out = Graph.open(path), bench.work / "peer.npz"
    table = pq.read_table(graph.path_of("labels"))
    nodes, splits = table["id"].to_numpy().astype(np.int64), table["split"].to_numpy()
    labels = np.zeros(graph.layout.nodes, np.int64)
    labels[nodes] = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
    with closing(Scratch(bench.work)) as scratch:
        links = Adjacency.build(graph, scratch, 2 << 30, Progress())
        arrays = {name: nodes[splits == name] for name in ("train", "test")} | vars(links)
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


def speed(bench: Bench) -> Figures:
    """Seconds to sample a batch and gather its features, on all cores."""
    path, job, batches = reddit_like(bench), Job(), 60
    arrays = _for_peer(bench, path)
    with_dgl = replace(bench, peer_environment=bench.peer_environment.with_name("dgl"))
    figures = bench.run_peer("pyg_runner.py", "sampling", arrays, batches)["result"]
    figures |= with_dgl.run_peer("dgl_runner.py", arrays, batches)["result"]
    fastest = min(each["seconds"] for each in figures.values())
    for dtype in DTYPES:
        with (
            open_sampler(Graph.open(path), Sampling(dtype=dtype), bench.work, job) as sampler,
            open_team(job.threads) as team,
        ):
            requests = (Request("train", n % 5, n // 5, 0, 512) for n in count())
            made = team.map(lambda request: sampler.answer(request).whole(), requests)
            own = time_batches((batch.arrays["features"] for batch in made), batches)
        figures[dtype] = {**own, "over_fastest_peer": fastest / own["seconds"]}
    return {"mean_degree": len(np.load(arrays)["neighbours"]) / NODES, **figures}


if __name__ == "__main__":
    main({each.__name__: each for each in (accuracy, speed, steady, loopback, throttled)})

"""`make bench-sampling`: GraphSAGE's accuracy, and the sampler's speed beside its peers."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks.harness import Bench, Figures, gemb, main
from benchmarks.sampling.batch_timer import time_batches
from benchmarks.sampling.reddit_like import NODES, TRAINING_NODES, reddit_like
from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.runtime.threads import open_team
from stages.core.sampling.neighbours import NeighbourLists
from stages.core.sampling.options import DTYPES, Sampling
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import Sampler, open_sampler
from stages.core.storage.spill import Scratch

TIMED_BATCHES, RUNS = 60, 3


def _for_peer(bench: Bench, graph: Graph, seeds: np.ndarray) -> Path:
    out = bench.work / "peer.npz"
    with closing(Scratch(bench.work)) as scratch:
        links = NeighbourLists.of(graph, scratch, Job())
        np.savez(out, features=graph.read_whole("features"), seeds=seeds, **vars(links))
    return out


def accuracy(bench: Bench) -> Figures:
    """The mean test accuracy of 5 seeds on Cora, with the defaults."""
    folder, graph, model = bench.data / "cora", bench.work / "cora", bench.work / "model"
    files = {"features": folder / "features.parquet", "labels": folder / "labels.tsv"}
    gemb("partition", folder / "edges.tsv.gz", undirected=True, out=graph, quiet=True, **files)
    scores = []
    for seed in range(5):
        gemb("train-embeddings", graph, model="sage", seed=seed, out=model, force=True, quiet=True)
        scores.append(gemb("evaluate", model, quiet=True)["accuracy"])
    return {"accuracy": mean(scores), "by_seed": scores}


def _requests(batches: int) -> list[Request]:
    places = (divmod(number, TRAINING_NODES // 512) for number in range(batches))
    return [Request("train", index, epoch, 0, 512) for epoch, index in places]


def _time_own(sampler: Sampler, threads: int) -> Figures:
    with open_team(threads) as team:
        requests = _requests(2 * TIMED_BATCHES)
        made = team.map(lambda request: sampler.answer(request).whole(), requests)
        return time_batches((batch.arrays["features"] for batch in made), TIMED_BATCHES)


def speed(bench: Bench) -> Figures:
    """Seconds to sample a batch and gather its features, as medians of alternating runs.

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
        arrays = _for_peer(bench, graph, seeds.astype(np.int64))
        for _ in range(RUNS):
            run = bench.run_peer("sampling/pyg_runner.py", arrays, TIMED_BATCHES)["result"]
            run |= with_dgl.run_peer("sampling/dgl_runner.py", arrays, TIMED_BATCHES)["result"]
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
    main({each.__name__: each for each in (accuracy, speed)})

"""gemb and PyTorch-BigGraph, run alternately. docs/benchmarks.md says how each was tuned."""

import json
import os
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.embeddings.peer_model import peer_model, validation_score
from benchmarks.harness import Bench, Figures, gemb, run
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model

FB = "fb15k-237"
_ROUNDS = 3


class Race(NamedTuple):
    """`ours` names gemb's runs, each a target and its flags. None is the peer's best score."""

    data: str
    peer: Figures
    ours: dict[str, tuple[float | None, Figures]]


_FB_PEER = {"dimension": 200, "num_uniform_negs": 512, "lr": 0.2, "regularization_coef": 0.05}
_FB_OURS = {"epochs": 3, "n3": 0.03, "batch_size": 256}
_TO_030 = Race(
    FB,
    {
        "dimension": 128,
        "num_uniform_negs": 256,
        "lr": 0.2,
        "regularization_coef": 0.03,
        "num_epochs": 6,
    },
    {"complex": (0.30, {"dim": 96, "negatives": 192, **_FB_OURS})},
)
_TO_BEST_MRR = Race(
    FB,
    {**_FB_PEER, "num_epochs": 6},
    {"complex": (None, {"dim": 128, "negatives": 256, **_FB_OURS})},
)
_LOG_PEER = {"dimension": 100, "num_uniform_negs": 128, "lr": 0.3, "regularization_coef": 0.1}
_TO_RECALL = Race(
    "gowalla",
    {**_LOG_PEER, "num_epochs": 6, "typed": False, "bipartite": True},
    {
        "dot": (None, {"model": "dot", "dim": 64, "negatives": 64, "epochs": 3, "n3": 0.05}),
        "spectral": (None, {"model": "spectral", "dim": 128}),
    },
)
# The peer's clock stops as soon as it is this close to its best.
_NOISE = 0.001


def _pbg(bench: Bench, action: str, folder: Path, settings: Figures, *rest: Path) -> list[Figures]:
    """Run the peer, and return each bucket that it trained, with its end in seconds."""
    if action != "dump":
        shutil.rmtree(folder / "model" if action == "train" else folder, ignore_errors=True)
    words = action, folder, json.dumps(settings), *rest
    started = time.time()
    printed = run(bench.peer_command("embeddings/pbg_runner.py", *words))["stdout"]
    buckets = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    return [{**each, "clock": each["clock"] - started} for each in buckets]


def _steady_rate(buckets: list[Figures]) -> float:
    """The peer's edges a second after its first bucket, so that its start-up is left out."""
    return sum(each["edges"] for each in buckets[1:]) / (buckets[-1]["clock"] - buckets[0]["clock"])


def _ours(bench: Bench, race: Race, flags: Figures) -> float:
    """gemb's seconds. Unlike the peer it reads the held-out files too, which ranking needs."""
    files, graph = bench.splits(race.data), bench.work / "timed-graph"
    both = {"force": True, "quiet": True}
    shape = {"bipartite": True} if "bipartite" in race.peer else {}
    steps = [
        gemb("partition", files.pop("train"), out=graph, **files, **shape, **both),
        gemb("train-embeddings", graph, out=bench.work / "model", **flags, **both),
    ]
    return sum(step["wall_seconds"] for step in steps)


def _theirs(bench: Bench, race: Race, graph: Graph) -> list[tuple[float, float]]:
    """The clock and the score after each of the last three epochs.

    Its rate does not fall, so one run stands for the shorter ones too.
    """
    folder, epochs = bench.work / "peer", race.peer["num_epochs"]
    settings = {**race.peer, "num_batch_negs": 0, "checkpoint_preservation_interval": 1}
    ends = _pbg(bench, "import+train", folder, settings, bench.splits(race.data)["train"])
    _pbg(bench, "dump", folder, settings)
    return [
        (ends[epoch - 1]["clock"], validation_score(peer_model(folder, epoch, graph), graph))
        for epoch in range(epochs - 2, epochs + 1)
    ]


def _run(bench: Bench, race: Race) -> Figures:
    """Time both from the text file to the target. No clock includes the ranking."""
    graph = Graph.open(bench.partition(race.data, bipartite="bipartite" in race.peer))
    # These runs also compile. gemb's model is the same every time.
    scores, curves, seconds = {}, [], defaultdict(list)
    for name, (_, flags) in race.ours.items():
        _ours(bench, race, flags)
        scores[name] = validation_score(Model.open(bench.work / "model"), graph)
    for _ in range(_ROUNDS):
        curves.append(_theirs(bench, race, graph))
        for name, (_, flags) in race.ours.items():
            seconds[name].append(_ours(bench, race, flags))

    curve = np.median(curves, axis=0).tolist()
    best = max(score for _, score in curve)
    figures: Figures = {"peer_seconds_and_scores": curve}
    for name, (target, _) in race.ours.items():
        arrivals = [clock for clock, score in curve if score >= (target or best - _NOISE)]
        reached = arrivals and scores[name] >= (target or best)
        figures[name] = {
            "peer_seconds": min(arrivals, default=None),
            "gemb_score": scores[name],
            "gemb_seconds": seconds[name],
            "ratio": min(arrivals) / median(seconds[name]) if reached else "not reached",
        }
    return figures


def time_to_mrr(bench: Bench) -> Figures:
    figures = {"to_0.30": _run(bench, _TO_030), "to_its_best": _run(bench, _TO_BEST_MRR)}
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        seconds = _ours(bench, _TO_030, _TO_030.ours["complex"][1])
    return {**figures, "gemb_seconds_with_compiling": seconds}


def time_to_recall(bench: Bench) -> Figures:
    return _run(bench, _TO_RECALL)


def same_work(bench: Bench) -> Figures:
    """ComplEx in fp32, at 200 floats and 512 negatives, with start-up left out."""
    folder, graph = bench.work / "peer", bench.partition(FB)
    settings = {**_FB_PEER, "num_batch_negs": 0, "num_edge_chunks": 4}
    flags = {"dim": 200, "negatives": 512, "n3": 0.05, "precision": "fp32", "device": "cpu"}
    _pbg(bench, "import", folder, settings, bench.splits(FB)["train"])
    theirs, ours = [], []
    for _ in range(_ROUNDS):
        theirs.append(_steady_rate(_pbg(bench, "train", folder, settings)))
        out = {"out": bench.work / "model", "force": True, "quiet": True}
        ours.append(gemb("train-embeddings", graph, epochs=1, **flags, **out)["edges_per_second"])
    return {"peer": theirs, "gemb": ours, "ratio": median(ours) / median(theirs)}

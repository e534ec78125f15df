"""`make bench-embeddings`: speed beside PyTorch-BigGraph, and accuracy, on FB15k-237 and WN18RR."""

import os
import sys
import tempfile
from collections.abc import Callable
from statistics import median
from unittest import mock

from benchmarks.harness import Bench, Figures, gemb, main, pick, run, steady_rate
from benchmarks.peer_model import peer_validation_mrr
from benchmarks.roofline import best_method, gemm_rate
from stages.core.graph.graph import Graph
from stages.train_embeddings.hardware import cpu_has_bf16

FB = "fb15k-237"
# Each thread takes 1,000 edges a step by default, as each of the peer's workers does.
SAME_WORK = {"model": "complex", "dim": 400, "negatives": 1000, "device": "cpu"}
FLOPS_PER_EDGE = 12 * 1000 * 400
# The best of the settings that docs/benchmarks.md lists, by validation MRR.
PEER_TUNED = {"num_batch_negs": 0, "lr": 0.1, "max_norm": 2.5, "num_epochs": 8}
QUICK = {"dim": 64, "negatives": 256, "batch_size": 256, "epochs": 3}
# Most epochs take few negatives. A short second run with many removes the sample's bias.
_FB_BOTH = {"batch_size": 1000, "lr": 0.3, "relation_weight": 2}
_WN_BOTH = {"lr": 0.8, "n3": 0.1}
ACCURATE: dict[str, tuple[Figures, Figures]] = {
    FB: (
        {"dim": 1000, "negatives": 256, "epochs": 24, **_FB_BOTH},
        {"negatives": 2048, "epochs": 2, **_FB_BOTH},
    ),
    "wn18rr": (
        {"dim": 300, "negatives": 256, "epochs": 40, "batch_size": 512, **_WN_BOTH},
        {"negatives": 4096, "epochs": 4, "batch_size": 1000, **_WN_BOTH},
    ),
}


def _rate(bench: Bench, precision: str) -> float:
    flags = {"epochs": 1, "precision": precision, "force": True, "quiet": True, **SAME_WORK}
    summary = gemb("train-embeddings", bench.partition(FB), out=bench.work / "model", **flags)
    return summary["edges_per_second"]


def roofline(bench: Bench) -> Figures:
    """An epoch, and as long a run of bare products, in turn: a shared machine's speed drifts."""
    seconds = Graph.open(bench.partition(FB)).edge_count("train") / _rate(bench, "fp32")
    method, burst = best_method()
    rounds = [(gemm_rate(method, seconds), _rate(bench, "fp32")) for _ in range(5)]
    flops, rate = (median(each) for each in zip(*rounds, strict=True))
    return {
        "method": method._asdict(),
        "burst_gflops": burst / 1e9,
        "sustained_gflops": [each / 1e9 for each, _ in rounds],
        "edges_per_second": [each for _, each in rounds],
        "share_of_sustained": rate * FLOPS_PER_EDGE / flops,
        "share_of_burst": rate * FLOPS_PER_EDGE / burst,
        "bf16_over_fp32": _rate(bench, "bf16") / rate if cpu_has_bf16() else "no bf16 units",
    }


def same_work(bench: Bench) -> Figures:
    folder, figures = bench.work / "peer", {}
    if not (folder / "edges").exists():
        bench.pbg("import", folder, {}, bench.splits(FB)["train"])
    variants = {
        # 50 negatives from the batch and 950 uniform ones. Its first part is its warm-up.
        "as_it_comes": {"num_uniform_negs": 950, "num_edge_chunks": 4, "buckets": 2},
        "fastest": {"num_batch_negs": 0, "num_epochs": 2},
    }
    for name, settings in variants.items():
        rounds = [
            (steady_rate(bench.pbg("train", folder, settings)["buckets"]), _rate(bench, "fp32"))
            for _ in range(3)
        ]
        theirs, ours = zip(*rounds, strict=True)
        figures[name] = {"peer": theirs, "gemb": ours, "ratio": median(ours) / median(theirs)}
    return figures


def time_to_mrr(bench: Bench) -> Figures:
    """From the text file to a stored model. Neither clock includes the ranking."""
    files, graph = bench.splits(FB), bench.work / "timed-graph"
    model, folder = bench.work / "model", bench.work / "peer"

    def ours() -> float:
        held_out = pick(files, "valid", "test")
        steps = [
            gemb("partition", files["train"], out=graph, force=True, quiet=True, **held_out),
            gemb("train-embeddings", graph, out=model, force=True, quiet=True, **QUICK),
        ]
        return sum(step["wall_seconds"] for step in steps)

    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        first_ever = ours()
    seconds = median(ours() for _ in range(3))
    reached = gemb("evaluate", model, graph=graph, split="valid", quiet=True)["mrr"]

    settings = {**PEER_TUNED, "checkpoint_preservation_interval": 1}
    imported = bench.pbg("import", folder, settings, files["train"])["wall_seconds"]
    epochs = bench.pbg("train", folder, settings)["buckets"]
    bench.pbg("dump", folder, settings)
    curve = [peer_validation_mrr(folder, epoch + 1, graph) for epoch in range(len(epochs))]
    # The peer's clock stops as soon as it is within noise of its best.
    arrival = next(epoch for epoch, mrr in enumerate(curve) if mrr >= max(curve) - 0.001)
    theirs = imported + epochs[arrival]["clock"]
    return {
        "peer_mrr_by_epoch": curve,
        "peer_seconds": theirs,
        "peer_import_seconds": imported,
        "gemb_mrr": reached,
        "gemb_seconds": seconds,
        "gemb_seconds_with_compiling": first_ever,
        "ratio": theirs / seconds if reached >= max(curve) else "not reached",
    }


def defaults(bench: Bench) -> Figures:
    helps = [run([sys.executable, "-m", "gemb_cli", "--help"])["wall_seconds"] for _ in range(5)]
    return {
        "in_memory": bench.train_and_rank(bench.partition(FB)),
        "8_partitions_buffer_4": bench.train_and_rank(bench.partition(FB, 8), buffer=4),
        "help_seconds": median(helps),
    }


def accurate(name: str) -> Callable[[Bench], Figures]:
    def part(bench: Bench) -> Figures:
        graph, rough, (first, second) = bench.partition(name), bench.work / "rough", ACCURATE[name]
        started = gemb("train-embeddings", graph, out=rough, force=True, quiet=True, **first)
        figures = bench.train_and_rank(graph, init=rough, **second)
        return {**figures, "wall_seconds": started["wall_seconds"] + figures["wall_seconds"]}

    return part


if __name__ == "__main__":
    main(
        {
            "roofline": roofline,
            "time-to-mrr": time_to_mrr,
            "same-work": same_work,
            "defaults": defaults,
            **{name: accurate(name) for name in ACCURATE},
        }
    )

"""`make bench-embeddings`: speed beside PyTorch-BigGraph, and accuracy, on FB15k-237 and WN18RR."""

import os
import sys
import tempfile
from collections.abc import Callable
from statistics import median
from unittest import mock

from recipes.bench.harness import Bench, Figures, gemb, main, pick, run, steady_rate
from recipes.bench.peer_model import peer_validation_mrr
from recipes.bench.roofline import best_gemm_rate
from stages.train_embeddings.hardware import cpu_has_bf16

FB = "fb15k-237"
SAME_WORK = {"model": "complex", "dim": 400, "negatives": 1000, "batch_size": 1000, "device": "cpu"}
FLOPS_PER_EDGE = 12 * 1000 * 400
# The best of the settings that docs/benchmarks.md lists, by validation MRR.
PEER_TUNED = {"num_batch_negs": 0, "lr": 0.1, "max_norm": 2.5, "num_epochs": 8}
QUICK = {"dim": 64, "negatives": 256, "batch_size": 256, "epochs": 3}
ACCURATE: dict[str, Figures] = {
    FB: {"dim": 600, "negatives": 1024, "epochs": 16},
    "wn18rr": {
        "dim": 200,
        "negatives": 1024,
        "epochs": 50,
        "lr": 0.8,
        "n3": 0.1,
        "batch_size": 500,
    },
}


def _rate(bench: Bench, precision: str, epochs: int = 2) -> float:
    flags = {"epochs": epochs, "precision": precision, "force": True, "quiet": True, **SAME_WORK}
    summary = gemb("train-embeddings", bench.partition(FB), out=bench.work / "model", **flags)
    return summary["edges_per_second"]


def roofline(bench: Bench) -> Figures:
    """Rounds of the roofline and of gemb in turn, since a shared machine's speed drifts."""
    _rate(bench, "fp32", epochs=1)
    rounds = [(best_gemm_rate(), _rate(bench, "fp32")) for _ in range(3)]
    rate = median(edges for _, edges in rounds)
    return {
        "roofline_gflops": [flops / 1e9 for flops, _ in rounds],
        "edges_per_second": [edges for _, edges in rounds],
        "share_of_roofline": median(edges * FLOPS_PER_EDGE / flops for flops, edges in rounds),
        "bf16_over_fp32": _rate(bench, "bf16") / rate if cpu_has_bf16() else "no bf16 units",
    }


def same_work(bench: Bench) -> Figures:
    folder, figures = bench.work / "peer", {}
    bench.peer("import", folder, {}, bench.splits(FB)["train"])
    variants = {
        # 50 negatives from the batch and 950 uniform ones; the first tenth is its warm-up.
        "as_it_comes": {"num_uniform_negs": 950, "num_edge_chunks": 10},
        "fastest": {"num_batch_negs": 0, "num_epochs": 3},
    }
    for name, settings in variants.items():
        theirs = steady_rate(bench.peer("train", folder, settings)["buckets"])
        ours = _rate(bench, "fp32")
        figures[name] = {"peer": theirs, "gemb": ours, "ratio": ours / theirs}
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
    imported = bench.peer("import", folder, settings, files["train"])["wall_seconds"]
    epochs = bench.peer("train", folder, settings)["buckets"]
    bench.peer("dump", folder, settings)
    curve = [peer_validation_mrr(folder, epoch + 1, graph) for epoch in range(len(epochs))]
    # The peer's clock stops as soon as it is within noise of its best.
    arrival = next(epoch for epoch, mrr in enumerate(curve) if mrr >= max(curve) - 0.001)
    theirs = imported + epochs[arrival]["clock"]
    return {
        "peer_mrr_by_epoch": curve,
        "peer_seconds": theirs,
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
    return lambda bench: bench.train_and_rank(bench.partition(name), **ACCURATE[name])


if __name__ == "__main__":
    main(
        {
            "roofline": roofline,
            "same-work": same_work,
            "time-to-mrr": time_to_mrr,
            "defaults": defaults,
            **{name: accurate(name) for name in ACCURATE},
        }
    )

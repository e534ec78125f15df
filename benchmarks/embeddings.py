"""`make bench-embeddings`: the roofline, the race with PyTorch-BigGraph, and accuracy."""

import sys
from collections.abc import Callable
from statistics import median

from benchmarks import race, training_speed
from benchmarks.harness import Bench, Figures, gemb, main, run

FB = "fb15k-237"
# Most epochs take few negatives. A short second run with many removes the sample's bias.
_FB_BOTH = {"n3": 0.05, "batch_size": 1000, "lr": 0.3, "relation_weight": 2}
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
            "roofline": training_speed.roofline,
            "threads": training_speed.threads,
            "precision": training_speed.precision,
            "same-work": race.same_work,
            "time-to-mrr": race.time_to_mrr,
            "time-to-recall": race.time_to_recall,
            "defaults": defaults,
            **{name: accurate(name) for name in ACCURATE},
        }
    )

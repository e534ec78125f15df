"""`make bench-quality`: gemb's defaults beside tuned peers, on three kinds of graph."""

from collections.abc import Callable
from statistics import median

from benchmarks import quality_large, quality_logs, quality_plain
from benchmarks.harness import Bench, Figures, gemb, main, pick

KNOWLEDGE_GRAPHS = ("codex-s", "wn18rr", "fb15k-237")


def knowledge_graphs(bench: Bench) -> Figures:
    return {name: bench.train_and_rank(bench.partition(name)) for name in KNOWLEDGE_GRAPHS}


def rotate(bench: Bench) -> Figures:
    """RotatE's defaults, and its rate over ComplEx's in short runs taken in turn."""
    figures = {
        name: bench.train_and_rank(bench.partition(name), model="rotate")
        for name in KNOWLEDGE_GRAPHS[1:]
    }
    flags = {"epochs": 1, "out": bench.work / "model", "force": True, "quiet": True}
    graph = bench.partition("fb15k-237")

    def rate(model: str) -> float:
        return gemb("train-embeddings", graph, model=model, **flags)["edges_per_second"]

    return {
        **figures,
        "rate_over_complex": median(rate("rotate") / rate("complex") for _ in range(3)),
    }


def tune(name: str) -> Callable[[Bench], Figures]:
    def part(bench: Bench) -> Figures:
        graph, model = bench.partition(name), bench.work / f"tuned-{name}"
        tuned = gemb("tune", graph, max_time="10m", out=model, force=True, quiet=True)
        ranked = gemb("evaluate", model, graph=graph, protocol="full", quiet=True)
        return {**pick(tuned, "best", "wall_seconds"), **pick(ranked, "mrr", "hits_at_10")}

    return part


if __name__ == "__main__":
    main(
        {
            "gowalla": quality_logs.gowalla(),
            "gowalla-spectral": quality_logs.gowalla(model="spectral"),
            "labels": quality_plain.labels(quality_plain.CHOSEN_ON),
            "labels-check": quality_plain.labels(quality_plain.CHECKED_ON),
            "links": quality_plain.links,
            "large": quality_large.race,
            "from-disk": quality_large.from_disk,
            "knowledge-graphs": knowledge_graphs,
            "rotate": rotate,
            "tune-gowalla": quality_logs.tuned,
            **{f"tune-{name}": tune(name) for name in KNOWLEDGE_GRAPHS},
        }
    )

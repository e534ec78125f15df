"""`make bench-quality`: gemb's defaults beside tuned peers, on three kinds of graph."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import Bench, Figures, gemb, main, pick
from benchmarks.quality import large, logs, node_labels, plain, ranker
from benchmarks.quality.log_sets import DATED, UNDATED

KNOWLEDGE_GRAPHS = ("codex-s", "wn18rr", "fb15k-237")


def knowledge_graphs(bench: Bench) -> Figures:
    return {name: bench.train_and_rank(bench.partition(name)) for name in KNOWLEDGE_GRAPHS}


def rotate(bench: Bench) -> Figures:
    """RotatE's defaults, and its rate over ComplEx's in short runs that alternate."""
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


def _short_search(bench: Bench, graph: Path) -> Figures:
    """The kept model and the defaults are measured apart from the search, on its own edges."""
    kept, defaults = bench.work / "tuned", bench.work / "model"
    tuned = gemb("tune", graph, max_time="80s", out=kept, force=True, quiet=True)
    gemb("train-embeddings", graph, out=defaults, force=True, quiet=True)
    metric, trials = tuned["metric"], tuned["trials"]
    return {
        **{
            name: gemb("evaluate", model, split="valid", quiet=True)[metric]
            for name, model in (("kept", kept), ("defaults", defaults))
        },
        "best_trial": max(each[metric] or 0 for each in trials),
        "trials": len(trials),
        **pick(tuned, "metric", "best", "wall_seconds"),
    }


def short_searches(bench: Bench) -> Figures:
    log, network = bench.work / "movietweetings", bench.work / "pubmed"
    ratings = f"--edges=user:rates:film={bench.data}/movietweetings/ratings.csv.gz"
    gemb("partition", ratings, min_weight=7, split_by="time", holdout=0.1, out=log, quiet=True)
    citations = bench.data / "pubmed/edges.tsv.gz"
    gemb("partition", citations, undirected=True, holdout=0.1, out=network, quiet=True)
    graphs = log, network, bench.partition("codex-s")
    return {graph.name: _short_search(bench, graph) for graph in graphs}


def protocols(bench: Bench) -> Figures:
    """A score from 0 to 1 with the mean m varies by at most m(1 - m), which bounds the errors."""
    graph, model = bench.work / "cnr-2000", bench.work / "model"
    gemb("partition", bench.data / "cnr-2000/edges.tsv.gz", holdout=0.05, out=graph, quiet=True)
    gemb("train-embeddings", graph, dim=64, epochs=2, out=model, force=True, quiet=True)
    keys = "mrr", "recall_at_20", "edges", "users", "candidates", "wall_seconds"
    figures = {
        name: pick(gemb("evaluate", model, protocol=name, quiet=True), *keys)
        for name in ("full", "auto", "sampled")
    }
    full, auto = figures["full"], figures["auto"]
    figures["standard_errors"] = {
        key: (full[key] * (1 - full[key]) * (1 / auto[count] - 1 / full[count])) ** 0.5
        for key, count in (("mrr", "edges"), ("recall_at_20", "users"))
    }
    return figures


if __name__ == "__main__":
    main(
        {
            **{f"dated-{name}": partial(logs.dated, name) for name in DATED},
            "sasrec": logs.sasrec,
            **{name: partial(logs.race, name) for name in ("gowalla", "yelp2018")},
            **{f"undated-{name}": partial(logs.undated, name) for name in UNDATED},
            "growth": logs.growth,
            "labels": plain.labels(plain.CHOSEN_ON),
            "labels-roles": plain.labels(plain.UNLIKE_NEIGHBOURS, ["prone"]),
            "labels-check": plain.labels(plain.CHECKED_ON),
            **{f"label-{n}": partial(node_labels.race, n) for n in node_labels.CHOSEN_ON},
            **{f"unseen-{n}": partial(node_labels.race, n) for n in node_labels.CHECKED_ON},
            "label-growth": node_labels.growth,
            "links": plain.links,
            "large": large.race,
            "from-disk": large.from_disk,
            "knowledge-graphs": knowledge_graphs,
            **{f"ranker-{n}": partial(ranker.knowledge_graph, n) for n in KNOWLEDGE_GRAPHS},
            **{f"ranker-{n}": partial(ranker.log, n, False) for n in ("beauty", "sports")},
            "ranker-online-retail": partial(ranker.log, "online-retail", True),
            "ranker-hetionet": ranker.hetionet,
            **{f"ranker-{n}": partial(ranker.plain, n) for n in ("dblp", "pubmed", "blogcatalog")},
            **{f"evidence-{n}": partial(ranker.evidence, n) for n in KNOWLEDGE_GRAPHS[1:]},
            "ranker-growth-web": ranker.web_growth,
            "ranker-growth-planted": ranker.planted_growth,
            "pyclause-wn18rr": partial(ranker.pyclause, "wn18rr", 5),
            "pyclause-fb15k-237": partial(ranker.pyclause, "fb15k-237", 3),
            "rotate": rotate,
            "protocols": protocols,
            "tune-briefly": short_searches,
            "tune-gowalla": logs.tuned,
            **{f"tune-{name}": tune(name) for name in KNOWLEDGE_GRAPHS},
        }
    )

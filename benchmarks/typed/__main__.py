"""`make bench-types`: what node types do for accuracy and speed."""

from pathlib import Path
from statistics import mean, median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Figures, gemb, main, pick
from benchmarks.typed.cold_items import cold_items

_QUIET = {"quiet": True}
_ROUNDS = 3
_SEEDS = range(3)
_SETTINGS = ("dim", "epochs", "negatives", "lr", "n3")
_TYPES, _RELATIONS, _EDGES = 50, 1000, 2_000_000


def _graphs(bench: Bench, edges: Path, nodes: Path, **flags: object) -> dict[str, Path]:
    """The same edges and splits, with types and without."""
    stem = f"{edges.parent.name}-{flags.get('partitions', 1)}"
    graphs = {kind: bench.work / f"{stem}-{kind}" for kind in ("typed", "untyped")}
    gemb("partition", edges, nodes=nodes, out=graphs["typed"], **flags, **_QUIET)
    gemb("partition", edges, out=graphs["untyped"], **flags, **_QUIET)
    return graphs


def _hetionet(bench: Bench, partitions: int = 1) -> dict[str, Path]:
    edges, nodes = (bench.data / "hetionet" / f"{name}.tsv.gz" for name in ("edges", "nodes"))
    return _graphs(bench, edges, nodes, holdout=0.05, partitions=partitions)


def _wrong_share(bench: Bench, model: Path) -> float:
    """The share of non-diseases in the top 10 of each compound that treats something."""
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    edges = pyarrow.csv.read_csv(bench.data / "hetionet/edges.tsv.gz", parse_options=tabs)
    heads = edges.filter(pc.field("metaedge") == "CtD")["source"].unique()
    queries, answers = bench.work / "queries.parquet", bench.work / "answers.parquet"
    pq.write_table(pa.table({"head": heads, "relation": ["CtD"] * len(heads)}), queries)
    gemb("predict", model, queries=queries, to=answers, **_QUIET)
    nodes = pq.read_table(answers)["node"].to_pylist()
    return sum(not node.startswith("Disease::") for node in nodes) / len(nodes)


def _with_and_without(bench: Bench, graphs: dict[str, Path], seed: int) -> Figures:
    """All are ranked within types: an untyped model is carried over to the typed graph."""
    figures: Figures = {}
    for name in ("typed", "untyped", "untyped-alike"):
        model, ranked = bench.work / f"model-{name}", bench.work / "ranked"
        flags = pick(figures["typed"], *_SETTINGS) if name == "untyped-alike" else {}
        graph = graphs[name.partition("-")[0]]
        trained = gemb("train-embeddings", graph, seed=seed, out=model, **flags, **_QUIET)
        gemb("train-embeddings", graphs["typed"], init=model, epochs=0, out=ranked, **_QUIET)
        metrics = gemb("evaluate", ranked, protocol="full", **_QUIET)
        figures[name] = {
            **pick(metrics, "mrr", "hits_at_10"),
            **pick(trained["settings"], *_SETTINGS),
            "answers_of_a_wrong_type": _wrong_share(bench, model),
        }
    return figures


def hetionet(bench: Bench) -> Figures:
    runs = [_with_and_without(bench, _hetionet(bench), seed) for seed in _SEEDS]
    return {
        name: {key: mean(run[name][key] for run in runs) for key in figures}
        | {"each_mrr": [run[name]["mrr"] for run in runs]}
        for name, figures in runs[0].items()
    }


def buffered(bench: Bench) -> Figures:
    return {
        "in_memory": bench.train_and_rank(_hetionet(bench)["typed"])["mrr"],
        "8_partitions_buffer_4": bench.train_and_rank(_hetionet(bench, 8)["typed"], 4)["mrr"],
    }


def _many_types(bench: Bench) -> dict[str, Path]:
    """Types of 3 to 50,000 nodes. Each relation joins two at random, and a few are common."""
    folder, rng = bench.work / "many-types", np.random.default_rng(0)
    if not folder.exists():
        folder.mkdir()
        sizes = np.geomspace(3, 50_000, _TYPES).round().astype(int)
        starts, pairs = sizes.cumsum() - sizes, rng.integers(_TYPES, size=(_RELATIONS, 2))
        # A relation between small types cannot have many edges.
        shares = np.minimum(1 / np.arange(10, _RELATIONS + 10), sizes[pairs].prod(axis=1) / _EDGES)
        relations = rng.choice(_RELATIONS, _EDGES, p=shares / shares.sum())
        types = pairs[relations].T
        heads, tails = starts[types] + (sizes[types] * rng.random(types.shape) ** 2).astype(int)
        edges = {"head": heads, "relation": relations, "tail": tails}
        nodes = {"node": np.arange(sizes.sum()), "type": np.repeat(np.arange(_TYPES), sizes)}
        pq.write_table(pa.table(edges), folder / "edges.parquet")
        pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    return _graphs(bench, folder / "edges.parquet", folder / "nodes.parquet")


def rate(bench: Bench) -> Figures:
    """Edges a second with types and without, at the defaults but for the epochs and N3."""
    figures: Figures = {}
    for name, graphs, epochs in (
        ("hetionet", _hetionet(bench), 3),
        ("50_types", _many_types(bench), 1),
    ):
        flags = {"epochs": epochs, "n3": 0.05, "out": bench.work / "model", "force": True}
        rates: dict[str, list[float]] = {kind: [] for kind in graphs}
        for _ in range(_ROUNDS):
            for kind, graph in graphs.items():
                rates[kind].append(
                    gemb("train-embeddings", graph, **flags, **_QUIET)["edges_per_second"]
                )
        figures[name] = {**rates, "share": median(rates["typed"]) / median(rates["untyped"])}
    return figures


if __name__ == "__main__":
    main({"hetionet": hetionet, "buffered": buffered, "rate": rate, "cold-items": cold_items})

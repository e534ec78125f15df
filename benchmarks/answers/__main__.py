"""`make bench-answers`: `gemb predict` in bulk. Models are trained once, and then reused."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow.parquet as pq

from benchmarks.answers.half_million import half_million
from benchmarks.answers.serving import serving
from benchmarks.harness import Bench, Figures, gemb, main, pick, run
from benchmarks.planted import write_planted_graph
from benchmarks.quality.common import vectors_by_number
from benchmarks.quality.large import NODES, edge_file
from benchmarks.quality.logs import TOP
from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.job import Job
from stages.predict.links import answer_table
from stages.predict.options import PredictOptions

QUERIES, EXACT_QUERIES = 100_000, 5_000
COST = ("wall_seconds", "peak_mib")


def trained(
    bench: Bench, name: str, edges: Path, shape: Figures, **flags: object
) -> tuple[Path, Path]:
    graph, model = bench.work / f"{edges.stem}-graph", bench.work / name
    gemb("partition", edges, out=graph, no_header=True, quiet=True, **shape)
    gemb("train-embeddings", graph, out=model, quiet=True, **flags)
    return graph, model


def gowalla_model(bench: Bench) -> tuple[Path, Path]:
    files = bench.splits("gowalla")
    return trained(bench, "gowalla", files.pop("train"), {"bipartite": True, **files})


def _pairs(path: Path, anchor: str) -> np.ndarray:
    """A file of answers whose nodes are named by numbers, as one key for each row."""
    table = pq.read_table(path)
    anchors, nodes = (table[name].cast("int64").to_numpy() for name in (anchor, "node"))
    return anchors << 32 | nodes


def _seconds(model: Model, graph: Graph | None, options: PredictOptions) -> float:
    started = time.perf_counter()
    answer_table(model, graph, options, Job())
    return time.perf_counter() - started


def everyone(bench: Bench) -> Figures:
    """Both rank by the same vectors, and leave out the training and validation edges."""
    (graph, model), files = gowalla_model(bench), bench.splits("gowalla")
    edges = {split: np.loadtxt(path, np.int64) for split, path in files.items()}
    vectors, seen, theirs = (bench.work / f"{name}.npy" for name in ("vectors", "seen", "theirs"))
    np.save(vectors, vectors_by_number(model))
    np.save(seen, np.concatenate([edges["train"], edges["valid"]]))
    ours, options = bench.work / "everyone.parquet", {"top": TOP, "exclude": "train,valid"}
    peer = bench.peer_command("answers/implicit_runner.py", vectors, seen, TOP, theirs)

    asked = PredictOptions(all=True, top=TOP, exclude="train,valid")
    seconds: dict[str, list[float]] = {
        name: [] for name in ("implicit_call", "implicit_process", "gemb_call", "gemb_command")
    }
    for _ in range(3):
        measured = run(peer)
        seconds["implicit_call"].append(float(measured["stdout"]))
        seconds["implicit_process"].append(measured["wall_seconds"])
        result = gemb("predict", model, all=True, graph=graph, to=ours, quiet=True, **options)
        seconds["gemb_command"].append(result["wall_seconds"])
        seconds["gemb_call"].append(_seconds(Model.open(model), Graph.open(graph), asked))

    offered, (users, items), lists = _pairs(ours, "head"), edges["test"].T, np.load(theirs)
    hits = np.bincount(users, np.isin(users << 32 | items, offered))
    counts = np.bincount(users)
    report = bench.work / "gowalla-report"
    evaluated = gemb("evaluate", model, graph=graph, protocol="full", out=report, quiet=True)
    return {
        "dim": Model.open(model).dim,
        "seconds": seconds,
        "command_over_call": median(seconds["gemb_command"]) / median(seconds["implicit_call"]),
        "same_answers": np.isin(np.arange(len(lists))[:, None] << 32 | lists, offered).mean(),
        "recall_of_the_file": (hits[counts > 0] / counts[counts > 0]).mean(),
        "recall_of_evaluate": evaluated[f"recall_at_{TOP}"],
    }


def million_model(bench: Bench, kind: str) -> Path:
    flags = {"model": kind, **({"dim": 64, "epochs": 3} if kind == "dot" else {})}
    return trained(bench, f"million-{kind}", edge_file(bench), {"undirected": True}, **flags)[1]


def index(bench: Bench) -> Figures:
    model, folder = million_model(bench, "dot"), bench.work / "index"
    shutil.rmtree(folder, ignore_errors=True)
    result = gemb("predict", model, head=0, approximate=True, index=folder, quiet=True)
    size = sum(file.stat().st_size for file in folder.iterdir())
    return {**pick(result, "index_seconds", "peak_mib"), "mib": size / 2**20}


def approximate(kind: str, role: str) -> Callable[[Bench], Figures]:
    """The exact search takes a twentieth of the queries: beyond its start, its time is linear."""

    def part(bench: Bench) -> Figures:
        model = million_model(bench, kind)
        nodes = np.random.default_rng(0).permutation(NODES)

        def ask(count: int, name: str, **more: object) -> Figures:
            np.savetxt(
                asked := bench.work / "asked.tsv", nodes[:count], "%d", header=role, comments=""
            )
            to = bench.work / f"{name}.parquet"
            return gemb("predict", model, queries=asked, to=to, quiet=True, **more)

        # This builds the index, if it is not there.
        ask(1, "fast", approximate=True)
        start, exact = (ask(count, "exact")["wall_seconds"] for count in (1, EXACT_QUERIES))
        fast = ask(QUERIES, "fast", approximate=True)
        estimate = start + (exact - start) * QUERIES / EXACT_QUERIES
        wanted, found = (
            _pairs(bench.work / f"{name}.parquet", "query" if role == "node" else role)
            for name in ("exact", "fast")
        )
        return {
            "exact_seconds": {"one": start, "sample": exact, "all_by_estimate": estimate},
            "approximate": pick(fast, *COST, "recall"),
            "recall_of_the_sample": np.isin(wanted, found).mean(),
            "speed_up": estimate / fast["wall_seconds"],
        }

    return part


def planted_model(bench: Bench, millions: int) -> tuple[Path, Path]:
    """The graph has five edges a node. What the vectors hold does not change the time."""
    edges = bench.work / f"planted-{millions}.tsv"
    if not edges.exists():
        write_planted_graph(edges, millions * 200_000, millions * 1_000_000)
    _, model = trained(bench, f"planted-{millions}", edges, {}, model="dot", dim=100, epochs=0)
    return edges, model


def edge_growth(bench: Bench) -> Figures:
    """A graph's own edges are scored. The small graph runs before and after the large."""

    def score(edges: Path, model: Path) -> Figures:
        to = bench.work / "scores.parquet"
        return pick(gemb("predict", model, edges=edges, to=to, quiet=True), *COST)

    small, large = planted_model(bench, 1), planted_model(bench, 10)
    before, figures, after = score(*small), score(*large), score(*small)
    growth = 2 * figures["wall_seconds"] / (before["wall_seconds"] + after["wall_seconds"])
    return {"1_million": [before, after], "10_million": figures, "growth": growth}


def one_query(bench: Bench) -> Figures:
    """Time a query among 2 million nodes, from the shell and then on an open model."""
    model = Model.open(planted_model(bench, 10)[1])
    name = model.names.take(np.array([12_345]))[0].as_py()
    shell = [gemb("predict", model.path, head=name, quiet=True)["wall_seconds"] for _ in range(3)]
    calls = [_seconds(model, None, PredictOptions(head=(name,))) for _ in range(4)]
    return {"command_seconds": shell, "call_seconds": calls[1:]}


if __name__ == "__main__":
    main(
        {
            "everyone": everyone,
            "half-million": half_million,
            "index": index,
            "approximate-neighbours": approximate("spectral", "node"),
            "approximate-links": approximate("dot", "head"),
            "edges": edge_growth,
            "one-query": one_query,
            "serving": serving("shop-blend"),
            # Random vectors of about one length are the worst case: no bound on lengths helps.
            "serving-noise": serving(
                "shop-noise", model="dot", dim=512, epochs=1, lr=1e-9, smooth=0
            ),
        }
    )

"""`train-ranker` beside the vectors alone, counted paths and PyClause."""

import gzip
import json
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.harness import Bench, Figures, gemb, pick, run
from benchmarks.planted import write_planted_graph
from stages.core.graph.graph import Graph
from stages.core.graph.options import SPLITS
from stages.core.ranker.kinds import KINDS

_ANSWERS_A_BAND = 1000


def _trained(bench: Bench, name: str, *inputs: object, **shape: object) -> tuple[Path, float]:
    """The default model, and the seconds that it trained for. It is kept for later parts."""
    graph, model = bench.work / f"ranker-{name}-graph", bench.work / f"ranker-{name}-model"
    gemb("partition", *inputs, out=graph, quiet=True, **shape)
    gemb("train-embeddings", graph, out=model, quiet=True)
    return model, json.loads((model / "manifest.json").read_text())["seconds"]


def _ranked(model: Path, **flags: object) -> tuple[Path, Figures]:
    out = model.with_name(model.name.replace("-model", "-ranked"))
    result = gemb("train-ranker", model, out=out, force=True, quiet=True, **flags)
    seconds = json.loads((out / "manifest.json").read_text())["seconds"]
    return out, {**result["ranker"], "seconds": seconds, **pick(result, "peak_mib")}


def _scores(model: Path, *keys: str, **flags: object) -> Figures:
    result = gemb("evaluate", model, protocol="full", quiet=True, **flags)
    bands = [each for each in result.get("calibration", ()) if each["answers"] >= _ANSWERS_A_BAND]
    gaps = [abs(each["probability"] - each["true"]) for each in bands]
    baselines = {name: pick(each, *keys) for name, each in result.get("baselines", {}).items()}
    return {**pick(result, *keys), "worst_band": max(gaps, default=None), **baselines}


def _knowledge_graph(bench: Bench, name: str) -> tuple[Path, float]:
    files = bench.splits(name)
    return _trained(bench, name, files.pop("train"), **files)


def knowledge_graph(name: str, bench: Bench) -> Figures:
    model, seconds = _knowledge_graph(bench, name)
    ranked, fitted = _ranked(model)
    rows = bench.splits(name)["test"].read_text().splitlines()
    asked = sorted({row.rpartition("\t")[0] for row in rows})
    (queries := bench.work / "queries.tsv").write_text("\n".join(["head\trelation", *asked, ""]))
    answered = gemb("predict", ranked, queries=queries, threads=1, to=bench.work / "top.parquet")
    return {
        "vectors": {**_scores(model, "mrr"), "seconds": seconds},
        "ranker": {**_scores(ranked, "mrr"), **fitted},
        "ms_a_query": 1000 * answered["wall_seconds"] / len(asked),
    }


def evidence(name: str, bench: Bench) -> Figures:
    """The MRR of left-out validation queries, fitted with all kinds and without each."""
    model = _knowledge_graph(bench, name)[0]
    whole = _ranked(model)[1]
    figures = {kind: _ranked(model, without=kind)[1]["valid_mrr"] for kind in whole["evidence"]}
    words = [word for kind in KINDS for word in ("--without", kind)]
    none = gemb("train-ranker", model, *words, out=bench.work / "model", force=True, quiet=True)
    return {**whole, "without": figures, "without_any": none["ranker"]["valid_mrr"]}


def log(name: str, repeats: bool, bench: Bench) -> Figures:
    """The weights are fitted on validation, and carried to a model that has those rows too."""
    files, known = bench.splits(name), bench.work / f"{name}-known.tsv"
    columns = "head,tail,time" + ",_" * (name == "online-retail")
    shape = {"bipartite": True, "columns": columns}
    fitted, summary = _ranked(
        _trained(bench, name, files["train"], valid=files["valid"], **shape)[0]
    )
    if not known.exists():
        known.write_text(files["train"].read_text() + files["valid"].read_text())
    model = _trained(bench, f"{name}-whole", known, test=files["test"], **shape)[0]
    flags = {"top": 10, "direction": "tails", **({"repeats": True} if repeats else {})}
    both = {"vectors": model, "ranker": _ranked(model, init=fitted)[0]}
    scores = {
        key: _scores(each, "recall_at_10", "ndcg_at_10", **flags) for key, each in both.items()
    }
    return {**scores, "fit": summary}


def _path_counts(graph: Graph, relation: str) -> float:
    """The best MRR for tails of counting paths of 2 and 3 edges, each damped by its degrees."""
    number, size = graph.relation_names.to_pylist().index(relation), graph.layout.nodes
    splits = {each: graph.edges(each, 0, graph.edge_count(each)) for each in SPLITS}
    known, test = (e[e[:, 1] == number] for e in (np.vstack(list(splits.values())), splits["test"]))
    ends = np.r_[splits["train"][:, ::2], splits["train"][:, ::-2]].T
    counts = scipy.sparse.csr_array((np.ones(ends.shape[1]), ends), (size, size))
    nodes, found = np.arange(*graph.layout.type_range(graph.layout.type_of(test[:, 2])[0])), []
    for damping in (0, 0.25, 0.5):
        scale = scipy.sparse.diags_array(counts.sum(axis=1).clip(1) ** -damping)
        step = (scale @ counts @ scale).tocsr()
        two = step[test[:, 0]] @ step
        for scores in (each.toarray() for each in (two, two @ step, two + two @ step)):
            ranks = []
            for (head, _, tail), own in zip(test, scores, strict=True):
                rivals = own[np.setdiff1d(nodes, known[known[:, 0] == head, 2])]
                ranks.append(1 + (rivals > own[tail]).sum() + (rivals == own[tail]).sum() / 2)
            found.append(np.mean(1 / np.array(ranks)))
    return max(found)


def hetionet(bench: Bench) -> Figures:
    edges, nodes = (bench.data / f"hetionet/{each}.tsv.gz" for each in ("edges", "nodes"))
    model = _trained(bench, "hetionet", edges, nodes=nodes, holdout=0.1)[0]
    both = {"vectors": model, "ranker": _ranked(model)[0]}
    return {
        **{
            key: _scores(each, "mrr", relation="CtD", direction="tails")
            for key, each in both.items()
        },
        "path_counts": _path_counts(Graph.open(bench.work / "ranker-hetionet-graph"), "CtD"),
    }


def plain(name: str, bench: Bench) -> Figures:
    edges = bench.data / name / "edges.tsv.gz"
    model = _trained(bench, name, edges, undirected=True, holdout=0.05)[0]
    both = {"vectors": model, "ranker": _ranked(model)[0]}
    return {key: _scores(each, "mrr", "recall_at_20") for key, each in both.items()}


def _growth(bench: Bench, files: list[Path], **shape: object) -> Figures:
    """The times include the graph's index of edges. A brief model serves as well as any."""
    figures = []
    for edges in files:
        graph, model = bench.work / "graph", bench.work / "growth-model"
        gemb("partition", edges, holdout=0.01, out=graph, force=True, quiet=True, **shape)
        brief = {"dim": 32, "epochs": 1, "negatives": 16, "smooth": 0}
        gemb("train-embeddings", graph, out=model, force=True, quiet=True, **brief)
        figures.append(_ranked(model, memory="1G")[1])
    return {"runs": figures, "time_ratio": figures[1]["seconds"] / figures[0]["seconds"]}


def web_growth(bench: Bench) -> Figures:
    """cnr-2000, and the first tenth of its links."""
    lines = gzip.decompress(
        (whole := bench.data / "cnr-2000/edges.tsv.gz").read_bytes()
    ).splitlines()
    (tenth := bench.work / "cnr-tenth.tsv").write_bytes(b"\n".join(lines[: len(lines) // 10]))
    return _growth(bench, [tenth, whole])


def planted_growth(bench: Bench) -> Figures:
    files = {edges: bench.work / f"planted-{edges}.tsv" for edges in (3_000_000, 30_000_000)}
    for edges, path in files.items():
        if not path.exists():
            write_planted_graph(path, edges // 10, edges)
    return _growth(bench, list(files.values()), undirected=True)


def pyclause(name: str, longest: int, bench: Bench) -> Figures:
    """AnyBURL learns for its default minute, with the length of paths that its authors use."""
    words = *bench.splits(name).values(), 60, longest, bench.work
    command = bench.peer_command("quality/pyclause_runner.py", *words, environment="pyclause")
    return json.loads(run(command)["stdout"].splitlines()[-1])

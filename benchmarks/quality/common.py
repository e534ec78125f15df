"""What the parts of `make bench-quality` share. Nodes are named 0, 1, 2 and so on."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Bench, Figures, gemb, run
from stages.core.graph.model import Model


def saved(bench: Bench, name: str, rows: np.ndarray) -> Path:
    """The rows as tab-separated text."""
    path = bench.work / f"{name}.tsv"
    table = pa.table({str(place): column for place, column in enumerate(rows.T)})
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    pyarrow.csv.write_csv(table, path, options)
    return path


def run_peer(bench: Bench, peer: str, edges: Path, out: Path, settings: Figures) -> float:
    """The seconds from the text file to stored vectors."""
    line = bench.peer_command("quality/runner.py", peer, edges, out, json.dumps(settings))
    return run(line)["wall_seconds"]


def run_gemb(bench: Bench, edges: Path, kind: Figures, **flags: object) -> tuple[Path, Figures]:
    """The model, and its summary, where `wall_seconds` and `peak_mib` cover `partition` too."""
    graph, model = bench.work / "graph", bench.work / "model"
    made = gemb("partition", edges, out=graph, no_header=True, force=True, quiet=True, **kind)
    trained = gemb("train-embeddings", graph, out=model, force=True, quiet=True, **flags)
    return model, trained | {
        "wall_seconds": made["wall_seconds"] + trained["wall_seconds"],
        "peak_mib": max(made["peak_mib"], trained["peak_mib"]),
    }


def vectors_by_number(path: Path) -> np.ndarray:
    """A model's vectors in the order that the peers write theirs."""
    model, sides = Model.open(path), []
    for side in range(model.layout.types):
        start, stop = model.layout.type_range(side)
        numbers = np.array(list(map(str, model.names.take(np.arange(start, stop)))), np.int64)
        sides.append(np.zeros((numbers.max() + 1, model.dim), np.float32))
        sides[-1][numbers] = model.read(start, stop)
    return np.concatenate(sides)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-20)


def trial_name(*words: str, settings: Figures) -> str:
    return "-".join([*words, *map(str, settings.values())])


def remembered(bench: Bench, name: str, measure: Callable[[], Figures]) -> Figures:
    """A peer's accuracy does not change with gemb, so it is measured once. Times never are."""
    path = bench.work / "scores" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())

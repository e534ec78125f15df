"""Where a MODEL's GRAPH lay, and finding it there again."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.storage.artifact import MANIFEST, Artifact


def place_of(graph: Path, out: Path) -> dict[str, str]:
    """The second path still holds when the GRAPH and the artifact at `out` are moved together."""
    path = graph.resolve()
    return {"path": str(path), "relative_path": os.path.relpath(path, out.resolve())}


def origin_of(graph: Graph, out: Path, earlier: Artifact | None = None) -> dict[str, str]:
    """What a MODEL keeps as `meta.graph`. An `earlier` one of this graph spares a scan."""
    known = earlier.meta["graph"] if earlier else {}
    is_known = "digest" in known and known["fingerprint"] == graph.artifact.fingerprint
    return {
        **place_of(graph.artifact.folder or graph.path, out),
        "fingerprint": graph.artifact.fingerprint,
        "digest": known["digest"] if is_known else graph.digest,
    }


def is_own_graph(model: Artifact, graph: Graph) -> bool:
    """Whether it has the edges and splits that the model was trained with, in any partitions."""
    origin: dict[str, Any] = model.meta["graph"]
    if origin["fingerprint"] == graph.artifact.fingerprint:
        return True
    if model.meta["names_digest"] != graph.artifact.meta["names_digest"]:
        return False
    if "digest" in origin:
        return origin["digest"] == graph.digest
    # An earlier release's network kept no fingerprint of its graph, but has its degrees.
    return (
        origin["fingerprint"] is None
        and model.files.get("degrees") == graph.artifact.files["degrees"]
    )


def find_graph(model: Model) -> Graph | None:
    """The model's own GRAPH: where it lay, or else beside the model."""
    for path in _places(model):
        with suppress(InputError, OSError):
            if is_own_graph(model.artifact, graph := Graph.open(path)):
                return graph
    return None


def own_graph(model: Model, need: str, other_remedy: str = "") -> Graph:
    """`need` says what the graph is for."""
    if graph := find_graph(model):
        return graph
    path = model.artifact.meta["graph"].get("path")
    fate = f"{path} has changed or is gone" if path else "none beside it is its own"
    raise InputError(f"{model.path} needs its GRAPH {need}, and {fate}: give --graph{other_remedy}")


def _places(model: Model) -> Iterator[Path]:
    folder, origin = (model.artifact.folder or model.path).resolve(), model.artifact.meta["graph"]
    stored = [
        (folder / origin[key]).resolve() for key in ("relative_path", "path") if key in origin
    ]
    beside = (each.parent for each in folder.parent.glob(f"*/{MANIFEST}"))
    return chain(dict.fromkeys(stored), (each for each in beside if each not in stored))

"""Reading an ORDER."""

from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.storage.artifact import Artifact
from stages.core.storage.npy import load


def read_order(path: Path, graph: Graph, workers: int = 1) -> tuple[Artifact, np.ndarray]:
    """The artifact, and its states: for one process, or for each rank over its share."""
    order = Artifact.open(path, "order")
    if order.manifest["inputs"]["graph"] != graph.artifact.fingerprint:
        raise InputError(
            f"{path} is an order for another graph than {graph.path}: run `gemb order` again"
        )
    if (planned := order.meta["workers"]) != workers:
        raise InputError(
            f"{path} is an order for {planned} worker(s), and this run has {workers}: drop "
            f"--order, or run `gemb order` again with --workers {workers}"
        )
    return order, load(order.file("states"))

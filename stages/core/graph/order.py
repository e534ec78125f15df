"""Reading an ORDER."""

from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.storage.artifact import Artifact
from stages.core.storage.npy import load


def read_order(path: Path, graph: Graph) -> tuple[Artifact, np.ndarray]:
    """The artifact, and its states."""
    order = Artifact.open(path, "order")
    if order.manifest["inputs"]["graph"] != graph.artifact.fingerprint:
        raise InputError(
            f"{path} is an order for another graph than {graph.path}: run `gemb order` again"
        )
    return order, load(order.file("states"))

"""Which nodes of a MODEL are its rows as DATA, when no file of labels lists them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from stages.core.graph.model import Model
from stages.core.runtime.arrays import between


def other_nodes(
    model: Model, labelled: np.ndarray, node_type: int | None
) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """The nodes, with their names, that are not among the sorted `labelled`.

    They are of `node_type` or, without one, of any type that has labelled nodes.
    """
    types = np.unique(model.layout.type_of(labelled))
    for own_type, start, names in model.names.batches(node_type=node_type):
        if node_type is None and len(types) and own_type not in types:
            continue
        kept = np.ones(len(names), bool)
        kept[labelled[between(labelled, start, start + len(names))] - start] = False
        if kept.any():
            yield start + np.flatnonzero(kept), names.filter(kept)

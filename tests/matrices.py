"""A GRAPH as a scipy matrix, read with no gemb code."""

import numpy as np
import scipy.sparse

from tests.support import file_of, manifest, numbered_edges


def adjacency_matrix(graph):
    """Symmetric, with weights scaled to a mean of 1."""
    heads, _, tails = numbered_edges(graph, "train").T
    weights = np.ones(len(heads))
    if "weights" in manifest(graph)["files"]:
        weights = np.load(file_of(graph, "weights")).astype(np.float64)
    shape = (sum(manifest(graph)["meta"]["sides"]),) * 2
    matrix = scipy.sparse.csr_array((weights / weights.mean(), (heads, tails)), shape)
    return matrix + matrix.T

"""Run one peer of `make bench-quality` in the peers' environment: text edges in, vectors out.

Usage: runner.py PEER EDGES OUT SETTINGS. Nodes are named 0, 1, 2 and so on, and row i of
the NPY file OUT is node i's vector. For a log, the users' rows come before the items'.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

DIM = 128
THREADS = len(os.sched_getaffinity(0))


def read_matrix(path: str, square: bool) -> Any:
    """A third column has weights."""
    rows = np.loadtxt(path, np.float32)
    heads, tails = rows[:, :2].astype(np.int32).T
    weights = rows[:, 2] if rows.shape[1] > 2 else np.ones(len(rows), np.float32)
    shape = (max(heads.max(), tails.max()) + 1,) * 2 if square else None
    return scipy.sparse.csr_matrix((weights, (heads, tails)), shape)


def by_number(names: list[str], vectors: np.ndarray) -> np.ndarray:
    numbers = np.array(names, np.int64)
    ordered = np.zeros((numbers.max() + 1, vectors.shape[1]), np.float32)
    ordered[numbers] = vectors
    return ordered


def ials(path: str, **settings: Any) -> np.ndarray:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    # implicit asks for this: it runs its own threads over BLAS.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=THREADS, random_state=0, **settings)
        model.fit(read_matrix(path, square=False), show_progress=False)
    return np.concatenate([model.user_factors, model.item_factors])


def prone(path: str, step: int, mu: float, theta: float) -> np.ndarray:
    sys.path.append(str(Path(sys.prefix) / "ProNE"))
    peer = import_module("proNE").ProNE

    # Its constructor fills the matrix one edge at a time, which would take most of its time.
    matrix = read_matrix(path, square=True)
    matrix = (matrix + matrix.T).sign()
    matrix.setdiag(0)
    matrix.eliminate_zeros()
    model = peer.__new__(peer)
    model.dimension, model.node_number = DIM, matrix.shape[0]
    np.random.seed(0)
    return model.chebyshev_gaussian(
        matrix, model.pre_factorization(matrix, matrix), step, mu, theta
    )


def cleora(path: str, **settings: Any) -> np.ndarray:
    import pycleora

    with Path(path).open() as lines:
        pairs = (line.rstrip().replace("\t", " ") for line in lines)
        graph = pycleora.SparseMatrix.from_iterator(pairs, "complex::reflexive::node")
    return by_number(graph.entity_ids, pycleora.embed(graph, DIM, **settings))


def deepwalk(path: str, steps: int, length: int, window: int) -> np.ndarray:
    """`steps` is the length of all walks together. Each node starts from 10 to 40 of them."""
    from pecanpy.pecanpy import FirstOrderUnweighted

    graph = FirstOrderUnweighted(workers=THREADS, random_state=0)
    graph.read_edg(path, weighted=False, directed=False)
    walks = min(max(round(steps / length / graph.num_nodes), 10), 40)
    vectors = graph.embed(dim=DIM, num_walks=walks, walk_length=length, window_size=window)
    return by_number(graph.nodes, vectors)


if __name__ == "__main__":
    peer, edges, out, settings = sys.argv[1:]
    np.save(out, globals()[peer](edges, **json.loads(settings)).astype(np.float32))

"""The sparse product and smoothing, against scipy."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.threads import open_team
from stages.families.common.propagation.matrix import load_matrix
from stages.families.common.propagation.plan import plan_products
from stages.families.common.propagation.smoothing import smooth
from stages.families.common.propagation.workspace import open_workspace
from tests.matrices import adjacency_matrix
from tests.support import gemb, overwrite_vectors, write_edges

AMPLE, TIGHT = 1 << 30, 12_000
SURROUNDINGS = Path("scratch"), Progress()


def weighted_graph(partitions, bipartite, nodes=300, count=2000):
    """With repeats, self-loops, weights of 0, and a node that only a held-out edge names."""
    rng = np.random.default_rng(0)
    ends = (nodes * rng.random((count, 2)) ** 2).astype(int)
    rows = [(f"n{a}", f"n{b}", rng.integers(4)) for a, b in ends]
    rows += [(f"fan{n // 2}", f"n{nodes - 1 - n // 2 % 2}", 3) for n in range(40)]
    flags = {"bipartite": True} if bipartite else {}
    gemb(
        "partition",
        write_edges("edges.tsv", rows),
        valid=write_edges("valid.tsv", [("n1", "unseen", 1)]),
        columns="head,tail,weight",
        partitions=partitions,
        out="graph",
        **flags,
    )
    return Graph.open(Path("graph"))


def product(graph, vectors, memory, threads, rows=None):
    nodes, width = vectors.shape
    plan = plan_products(nodes, graph.edge_count("train"), width, 1, memory)
    assert plan.resident == (memory == AMPLE)
    with open_team(threads) as team, open_workspace(nodes, plan, team, Path("scratch")) as space:
        table = space.new_table(width)
        table[space.all_rows] = vectors
        blocks = load_matrix(graph, space, Job()).multiply(
            table, rows or space.all_rows, lambda _, x: x
        )
        return np.concatenate(list(blocks))


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("partitions", [1, 3, 16])
def test_the_product_is_scipys_in_memory_and_from_disk_on_any_threads(partitions, bipartite):
    graph = weighted_graph(partitions, bipartite)
    vectors = np.random.default_rng(1).standard_normal((graph.layout.nodes, 19), np.float32)
    expected = adjacency_matrix("graph") @ vectors
    for memory in (AMPLE, TIGHT):
        got = product(graph, vectors, memory, threads=1)
        assert Path("scratch").exists() == (memory == TIGHT)
        np.testing.assert_allclose(got, expected, atol=2e-4)
        assert product(graph, vectors, memory, threads=3).tobytes() == got.tobytes()
        assert np.array_equal(product(graph, vectors, memory, 2, slice(70, 201)), got[70:201])


def trust_of(matrix, layout, least):
    """Each node's trust, and whether it has just one neighbour."""
    neighbours = (matrix > 0).sum(axis=1)
    is_leaf = neighbours == 1
    leaves, others, trust = matrix @ is_leaf, matrix @ (neighbours > 1), np.ones(len(is_leaf))
    for side in range(layout.types):
        rows = slice(*layout.type_range(side))
        allowed = max(least, 3 * leaves[rows].sum() / others[rows].sum()) * others[rows]
        trust[rows] = np.where(leaves[rows] > allowed, allowed / np.maximum(leaves[rows], 1e-9), 1)
    return np.where(neighbours > 1, trust, 1), is_leaf


def model_of(graph, dim):
    gemb("train-embeddings", "graph", dim=dim, epochs=0, out="model")
    raw = np.random.default_rng(2).standard_normal((graph.layout.nodes, dim), np.float32) + 1
    overwrite_vectors("model", raw)
    return Model.open(Path("model")), raw


@pytest.mark.parametrize(("partitions", "bipartite"), [(1, True), (5, True), (4, False)])
def test_smoothing_is_its_formula(partitions, bipartite):
    graph = weighted_graph(partitions, bipartite)
    model, raw = model_of(graph, 12)
    matrix = adjacency_matrix("graph")
    degrees = matrix.sum(axis=1)
    assert (degrees == 0).any()
    scale = scipy.sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
    centred = raw.astype(np.float64)
    for side in range(graph.layout.types):
        rows = slice(*graph.layout.type_range(side))
        centred[rows] -= centred[rows][degrees[rows] > 0].mean(axis=0)
    trust, is_leaf = trust_of(matrix, graph.layout, 1 if bipartite else 2)
    assert (trust < 1).any()
    shares = np.where(is_leaf, (matrix > 0) @ trust, 1)[:, None]
    expected = raw + 0.7 * scale @ matrix @ scale @ (shares * centred)
    if bipartite:
        means = raw - centred
        expected = means + trust[:, None] * (expected - means)
    for memory in (AMPLE, TIGHT):
        with open_team(2) as team:
            got = np.concatenate(list(smooth(graph, model, 0.7, team, memory, *SURROUNDINGS)))
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_smoothing_keeps_within_a_quarter_of_the_models_memory():
    graph = weighted_graph(2, False, nodes=20_000, count=60_000)
    model, raw = model_of(graph, 128)
    with open_team(2) as team:
        next(smooth(graph, model, 1, team, raw.nbytes // 4, *SURROUNDINGS))  # Loads the kernels.
        tracemalloc.start()
        rows = sum(map(len, smooth(graph, model, 1, team, raw.nbytes // 4, *SURROUNDINGS)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert rows == len(raw)
    assert peak < raw.nbytes // 4


def test_a_table_far_beyond_the_memory_is_refused():
    with pytest.raises(InputError, match="raise --memory"):
        plan_products(10**9, 10**9, 128, 1, 1 << 25)

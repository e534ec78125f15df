"""`--model spectral`."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import StoppedError
from stages.core.runtime.job import Job, Progress, Stop
from stages.core.runtime.threads import open_team
from stages.families.spectral.factorise import open_method, plan_for
from stages.families.spectral.options import SpectralOptions
from stages.families.spectral.settings import resolve
from stages.train_embeddings.stage import train_embeddings
from tests.matrices import adjacency_matrix
from tests.support import (
    ROOT,
    checksums,
    community_edges,
    gemb,
    manifest,
    named_vectors,
    node_names,
    refusal,
    vectors,
    write_edges,
)

KINDS = pytest.mark.parametrize("kind", ["undirected", "bipartite"])
TIGHT = 40_000


def communities(nodes=200, seed=0):
    """Communities of ten nodes, with a few edges between them."""
    inside = [(head, tail) for head, _, tail in community_edges(nodes, 7 * nodes, 1, seed)]
    between = np.random.default_rng(seed).integers(nodes, size=(nodes // 4, 2))
    return inside + [(f"n{head}", f"n{tail}") for head, tail in between]


def partition(edges, kind, out="graph", **flags):
    path = write_edges(f"{out}.tsv", edges)
    gemb("partition", path, no_header=True, out=out, **{kind: True}, **flags)
    return Graph.open(Path(out))


def spectral(graph="graph", out="model", **flags):
    return gemb("train-embeddings", graph, model="spectral", out=out, **flags)


def train(out, dim=20, **job):
    return train_embeddings(Path("graph"), Path(out), SpectralOptions(dim=dim), Job(**job))


def normalised(graph):
    matrix = adjacency_matrix(graph.path).toarray()
    scale = (matrix.sum(axis=1) + 10) ** -0.5
    return scale, scale[:, None] * matrix * scale


@KINDS
@pytest.mark.parametrize("memory", [1 << 30, TIGHT])
def test_the_basis_spans_the_leading_singular_vectors(kind, memory):
    graph = partition(communities(), kind, partitions=3)
    scale, matrix = normalised(graph)
    settings, plan = resolve(graph, 30, 0), plan_for(graph, 30, memory)
    settings = replace(settings, rounds=settings.rounds * 3)
    with open_team(2) as team, open_method(graph, settings, plan, team, Path(), Job()) as method:
        for run_pass in method.subspace.passes():
            run_pass()
        table, (nodes,) = method.subspace.basis
        basis = table[nodes] / scale[nodes, None]
    leading = np.linalg.svd(matrix[:, nodes])[2][:20].T
    np.testing.assert_allclose(basis.T @ basis, np.eye(30), atol=2e-3)
    assert scipy.linalg.subspace_angles(basis, leading).max() < 0.01


def test_a_logs_scores_are_its_weighted_svd():
    graph = partition(communities(60), "bipartite")
    spectral(dim=80)
    users, (scale, matrix) = graph.layout.sizes[0], normalised(graph)
    left, values, right = np.linalg.svd(matrix[:users, users:], full_matrices=False)
    expected = left * (values**3 / (values**2 + 0.05)) @ right
    got = vectors("model") * scale[:, None] ** 0.8
    np.testing.assert_allclose(got[:users] @ got[users:].T, expected, atol=2e-3)


@KINDS
def test_it_beats_popularity_and_finds_the_communities(kind):
    partition(communities(), kind, holdout=0.1)
    summary = spectral(dim=20)
    assert summary["settings"] == manifest("model")["meta"]["settings"]
    assert (summary["settings"]["dim"], summary["in_memory"]) == (20, True)
    scores = gemb("evaluate", "model", graph="graph")
    assert scores["recall_at_20"] > 0.8 > 0.3 > scores["popularity"]["recall_at_20"]
    table = vectors("model")
    cosines = table @ table.T / np.linalg.norm(table, axis=1).clip(1e-9)
    np.fill_diagonal(cosines, -np.inf)
    community = np.array([int(name[1:]) // 10 for name in node_names("model")])
    assert (community[cosines.argmax(axis=1)] == community).mean() > 0.97
    assert spectral(dim=20)["reused"]


@KINDS
def test_threads_change_no_byte_and_memory_only_the_rounding(kind):
    partition(communities(), kind, partitions=2)
    train("whole", threads=1)
    assert not train("one", threads=1, memory_flag=TIGHT)["in_memory"]
    train("three", threads=3, memory_flag=TIGHT)
    assert checksums("one") == checksums("three")
    np.testing.assert_allclose(vectors("one"), vectors("whole"), atol=2e-3)


class StopAtEachPass(Progress):
    def __init__(self, stop):
        super().__init__()
        self.stop = stop

    def advance(self, *_):
        self.stop.request()


@pytest.mark.parametrize(("kind", "memory"), [("undirected", None), ("bipartite", TIGHT)])
def test_a_run_that_is_stopped_after_each_pass_gives_the_same_bytes(kind, memory):
    partition(communities(), kind)
    for _ in range(train("straight", memory_flag=memory)["passes"]):
        with pytest.raises(StoppedError):
            train("model", memory_flag=memory, stop=(stop := Stop()), progress=StopAtEachPass(stop))
    train("model", memory_flag=memory, stop=(stop := Stop()), progress=StopAtEachPass(stop))
    assert checksums("model") == checksums("straight")
    assert not list(Path("model").glob("table-*"))


def test_a_damaged_checkpoint_is_refused_and_another_runs_is_passed_over():
    partition(communities(), "undirected")
    with pytest.raises(StoppedError):
        train("model", stop=(stop := Stop()), progress=StopAtEachPass(stop))
    path = next(Path("model").glob("table-0*"))
    path.write_bytes(path.read_bytes()[:-4] + b"1234")
    assert "checksum" in refusal("train-embeddings", "graph", model="spectral", dim=20, out="model")
    assert spectral(dim=8)["dim"] == 8


@KINDS
def test_init_rotates_the_vectors_onto_the_old_ones(kind):
    partition(communities(), kind, "old-graph")
    spectral("old-graph", "old", dim=20)
    partition([*communities()[30:], ("new", "n5")], kind, partitions=2)
    spectral(out="free", dim=20, seed=1)
    summary = spectral(init="old", seed=1)
    assert (summary["dim"], summary["init"]["new_nodes"]) == (20, 1)
    free, turned = vectors("free"), vectors("model")
    np.testing.assert_allclose(turned @ turned.T, free @ free.T, atol=1e-4)

    def agreement(model):
        old, new = named_vectors("old"), named_vectors(model)
        pairs = np.array([(old[name], new[name]) for name in old if name in new])
        pairs /= np.linalg.norm(pairs, axis=2, keepdims=True)
        return (pairs[:, 0] * pairs[:, 1]).sum(axis=1).mean()

    assert agreement("model") > 0.9 > 0.3 > agreement("free")
    gemb("export", "old", to="old.parquet")
    options = SpectralOptions(seed=1, init=Path("old.parquet"))
    train_embeddings(Path("graph"), Path("from-file"), options, Job(memory_flag=TIGHT))
    np.testing.assert_allclose(vectors("from-file"), turned, atol=5e-3)


AWKWARD = {
    "one edge": [("a", "b")],
    "one loop": [("a", "a")],
    "pairs": [(f"a{i}", f"b{i}") for i in range(40)],
    "a star": [("a", f"b{i}") for i in range(40)],
    "complete": [(f"a{i}", f"a{j}") for i in range(12) for j in range(12)],
}


@KINDS
@pytest.mark.parametrize("edges", AWKWARD.values(), ids=AWKWARD)
def test_awkward_graphs_give_finite_vectors(edges, kind):
    partition(edges, kind, valid=write_edges("valid.tsv", [("alone", "apart")]))
    for flags in ({}, {"dim": 1}):
        spectral(**flags)
        assert np.isfinite(vectors("model")).all()
        assert not named_vectors("model")["alone"].any()


def test_each_piece_of_a_graph_gets_a_direction_of_its_own():
    rings = [(f"{ring}-{i}", f"{ring}-{(i + 1) % 5}") for ring in range(100) for i in range(5)]
    partition(rings + communities(), "undirected")
    spectral(dim=32)
    named = named_vectors("model")
    table = np.array([named[f"{ring}-{i}"] for ring in range(100) for i in range(5)])
    cosines = table @ table.T
    np.fill_diagonal(cosines, -np.inf)
    assert (cosines.argmax(axis=1) // 5 == np.arange(500) // 5).mean() > 0.95


def test_what_does_not_apply_is_refused_in_one_line(shared):
    def refused(graph="graph", **flags):
        return refusal("train-embeddings", graph, model="spectral", out="refused", **flags)

    assert "one relation" in refused(shared / "graph1")
    partition(communities(), "undirected")
    spectral(dim=8)
    assert "--lr does not apply" in refused(lr=0.1)
    assert "--freeze does not apply" in refused(init="model", freeze=True)
    assert "has dim 8, not 9" in refused(init="model", dim=9)
    partition([("x", "y")], "undirected", "other")
    assert "has no node of" in refused("other", init="model")


def test_the_passes_keep_within_a_quarter_of_the_models_memory():
    graph = partition(communities(10_000)[::4], "undirected")
    train("warm", dim=2, memory_flag=TIGHT * 20)  # Loads the kernels.
    quarter = graph.layout.nodes * 64 * 4 // 4
    settings = replace(resolve(graph, 64, 0), rounds=(1, 2), diffusion_steps=2)
    plan = plan_for(graph, 64, quarter)
    # The team's own memory depends on the libraries that other tests have loaded.
    with open_team(2) as team:
        team.run(lambda _: None, 2)
        tracemalloc.start()
        with open_method(graph, settings, plan, team, Path(), Job()) as method:
            for run_pass in method.passes():
                run_pass()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < quarter


def test_it_starts_without_torch():
    code = "import sys, stages.families.spectral.stage; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_roles_survive_where_neighbours_differ_in_label():
    """Four roles of 100 nodes, in two pairs that link mostly across, under hubs and noise."""
    rng, roles = np.random.default_rng(0), np.arange(400) % 4
    heads, sizes = rng.integers(400, size=6000), 100 * rng.random(6000) ** 2
    wanted = np.where(rng.random(6000) < 0.6, roles[heads] ^ 1, rng.integers(4, size=6000))
    pairs = zip(heads, 4 * sizes.astype(int) + wanted, strict=True)
    gemb("partition", write_edges("e.tsv", pairs), undirected=True, out="graph")
    gemb("train-embeddings", "graph", model="spectral", dim=16, out="m")
    by_name = named_vectors("m")
    rows = normalize([by_name[str(node)] for node in range(400)])
    assert cross_val_score(LogisticRegression(), rows, roles).mean() > 0.9

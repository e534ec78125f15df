"""The vectors that `gemb embed` gives new nodes of table and spectral models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special

from stages.core.graph.model import Model
from stages.core.scores.centres import type_centres
from stages.families.common.new_nodes import sample
from stages.families.spectral import new_nodes as spectral
from stages.families.table import new_nodes as table
from tests.matrices import adjacency_matrix
from tests.support import (
    community_edges,
    file_of,
    gemb,
    manifest,
    named_vectors,
    node_names,
    relation_names,
    vectors,
    write_edges,
)
from tests.train_embeddings.typed import typed_edges, typed_graph


def embedded(edges, model="model", **flags):
    gemb("embed", model, edges=write_edges("new.tsv", edges), to="new.parquet", **flags)
    frame = pd.read_parquet("new.parquet")
    return dict(zip(frame["node"], frame["embedding"], strict=True))


def rows(model, content):
    files = manifest(model)["files"]
    keys = [key for key in files if key.startswith(content + "-")]
    return np.concatenate([np.load(file_of(model, key)) for key in keys]).astype(np.float64)


def textbook_query(name, anchor, operand):
    if name in ("complex", "rotate"):
        as_complex = [1, 1j] @ anchor.reshape(2, -1)
        factor = np.exp(1j * operand) if name == "rotate" else [1, 1j] @ operand.reshape(2, -1)
        return np.concatenate([(as_complex * factor).real, (as_complex * factor).imag])
    return anchor if name == "dot" else anchor + operand if name == "transe" else anchor * operand


def textbook_row(model, links, content="vectors"):
    """Under a softmax over whole types. A link is (row, row back, neighbour, weight)."""
    meta, nodes = manifest(model)["meta"], rows(model, content)
    name, operands = meta["model"], np.load(file_of(model, "relation-vectors")).astype(np.float64)
    types = np.repeat(np.arange(len(meta["sides"])), meta["sides"])
    total = sum(weight for *_, weight in links)
    start = sum(w * textbook_query(name, nodes[v], operands[back]) for _, back, v, w in links)
    start /= total

    centre, settings = 0, meta["settings"]
    if settings["centre_seed"] is not None:
        (centre,) = type_centres(
            ["user"], meta["dim"], settings["type_spread"], settings["centre_seed"]
        )

    def loss(x):
        off = x - centre
        moduli = np.hypot(*off.reshape(2, -1)) if name in ("complex", "rotate") else abs(off)
        value = (
            total * meta["settings"]["n3"] / 2 * (moduli**3).sum() + ((x - start) ** 2).sum() / 2
        )
        for row, _, neighbour, weight in links:
            query = textbook_query(name, x, operands[row])
            by_distance = name in ("transe", "rotate")
            scores = -((nodes - query) ** 2).sum(axis=1) / 2 if by_distance else nodes @ query
            others = scores[types == types[neighbour]]
            value += weight * (scipy.special.logsumexp(others) - scores[neighbour])
        return value

    return scipy.optimize.minimize(loss, start).x


@pytest.mark.parametrize("name", ["complex", "distmult", "transe", "rotate", "dot"])
def test_a_new_row_minimises_the_loss_within_each_neighbours_type(name, monkeypatch):
    write_edges("test.tsv", [("user1", "rates", "film3")])
    edges = [edge for edge in typed_edges() if "film3" not in edge[::2]]
    typed_graph(edges=edges, test="test.tsv", partitions=3)
    gemb("train-embeddings", "graph", model=name, dim=8, epochs=3, out="model")
    edges = [("new", "rates", "film23"), ("new", "rates", "film13"), ("new", "rates", "film13")]
    edges += [("new", "knows", "user23"), ("user33", "knows", "new"), ("other", "rates", "film4")]
    names, relations, links = node_names("model"), relation_names("model"), []
    for head, relation, tail in edges[:-1]:
        both = relations.index(relation), relations.index(relation) + len(relations)
        row, back, neighbour = (*both, tail) if head == "new" else (*both[::-1], head)
        links.append((row, back, names.index(neighbour), 1))
    expected = textbook_row("model", links)
    assert np.linalg.norm(embedded(edges)["new"] - expected) < 0.1 * np.linalg.norm(expected)
    monkeypatch.setattr(table, "STEPS", 50)
    np.testing.assert_allclose(embedded(edges)["new"], expected, atol=5e-3)


def weighted_log(users=200, weighted=True):
    pairs = [(f"u{head}", tail) for head, _, tail in community_edges(users, 12 * users, 2)]
    weights = np.random.default_rng(0).integers(1, 30, len(pairs))
    edges = [(*pair, weight) for pair, weight in zip(pairs, weights, strict=True)]
    edges, columns = (edges, "head,tail,weight") if weighted else (pairs, "head,tail")
    gemb("partition", write_edges("e.tsv", edges), bipartite=True, columns=columns, out="graph")
    return edges, columns


def test_a_smoothed_models_new_row_is_fitted_to_raw_rows_and_then_smoothed(monkeypatch):
    edges, columns = weighted_log()
    gemb("train-embeddings", "graph", dim=8, epochs=3, out="model")
    monkeypatch.setattr(table, "STEPS", 50)
    new = [("new", "n3", 40), ("new", "n7", 5), ("new", "n90", 0)]
    mean_weight, names = np.mean([weight for *_, weight in edges]), node_names("model")
    links = [(0, 1, names.index(item), weight / mean_weight) for _, item, weight in new]
    raw, degrees = rows("model", "raw"), adjacency_matrix("graph").sum(axis=1)
    items = raw[manifest("model")["meta"]["sides"][0] :]
    shares = sum(w * (raw[v] - items.mean(axis=0)) / degrees[v] ** 0.5 for *_, v, w in links)
    expected = textbook_row("model", links, "raw") + 0.5 * shares / (45 / mean_weight) ** 0.5
    np.testing.assert_allclose(embedded(new, columns=columns)["new"], expected, atol=5e-3)
    # With no weight, an edge is an average one.
    usual = embedded([("new", "n3", mean_weight)], columns=columns)["new"]
    np.testing.assert_allclose(embedded([("new", "n3")])["new"], usual, atol=1e-4)


@pytest.mark.parametrize("kind", ["weighted", "rotated", "stored earlier"])
def test_a_logs_projection_gives_a_trained_node_its_own_row(kind, monkeypatch):
    edges, columns = weighted_log(weighted=kind == "weighted")
    flags = {"model": "spectral", "dim": 16}
    gemb("train-embeddings", "graph", seed=1, out="first", **flags)
    flags |= {"init": "first"} if kind == "rotated" else {}
    gemb("train-embeddings", "graph", out="model", **flags)
    if kind == "stored earlier":
        record = manifest("model")
        del record["files"]["spectrum"], record["meta"]["item_types"]
        Path("model/manifest.json").write_text(json.dumps(record))
    new, own = [("new", *rest) for user, *rest in edges if user == "un7"], named_vectors("model")
    weighed = embedded(new, columns=columns)["new"]
    assert np.linalg.norm(weighed) == pytest.approx(np.linalg.norm(own["un7"]), rel=0.02)
    assert np.linalg.norm(weighed - own["un7"]) > 0.02 * np.linalg.norm(own["un7"])
    item = embedded(
        [(user, "new", *w) for user, tail, *w in edges if tail == "n7"], columns=columns
    )
    assert np.linalg.norm(item["new"] - own["n7"]) < 0.1 * np.linalg.norm(own["n7"])
    monkeypatch.setattr(spectral, "RARE_NEIGHBOURS", 0)
    monkeypatch.setattr(spectral, "WEAK_DIRECTIONS", 0)
    exact = embedded(new, columns=columns)["new"]
    assert np.linalg.norm(exact - own["un7"]) < 0.02 * np.linalg.norm(own["un7"])


@pytest.mark.parametrize("kind", ["undirected", "bipartite"])
@pytest.mark.parametrize("name", ["dot", "spectral"])
def test_nodes_left_out_of_training_find_their_community(kind, name, monkeypatch):
    monkeypatch.setattr(sample, "_DRAWS", 50)
    pairs = [(head, tail) for head, _, tail in community_edges(400, 5000, 1) if head != tail]
    is_new = [
        head.endswith("7") or (kind == "undirected" and tail.endswith("7")) for head, tail in pairs
    ]
    old = [pair for pair, new in zip(pairs, is_new, strict=True) if not new]
    gemb("partition", write_edges("e.tsv", old), out="graph", **{kind: True})
    gemb("train-embeddings", "graph", model=name, dim=48, out="model")
    new = embedded(pairs, threads=2)
    assert len(new) == 40
    first = manifest("model")["meta"]["sides"][0] if kind == "bipartite" else 0
    names, table = np.array(node_names("model"))[first:], vectors("model")[first:]
    best = {node: names[np.argsort(-table @ vector)[:8]] for node, vector in new.items()}
    hits = [int(each[1:]) // 10 == int(node[1:]) // 10 for node in new for each in best[node]]
    assert np.mean(hits) > 0.95
    lengths = [
        np.linalg.norm(each, axis=1).mean() for each in (list(new.values()), vectors("model"))
    ]
    assert 0.7 < lengths[0] / lengths[1] < 1.4
    # A node's vector does not depend on what else the file has.
    alone = embedded([pair for pair in pairs if "n17" in pair[: 1 + (kind == "undirected")]])
    np.testing.assert_allclose(alone["n17"], new["n17"], atol=2e-3)


def test_a_sample_stands_for_its_whole_type(monkeypatch):
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(6000, size=20_000), rng.zipf(1.3, 20_000) % 6000])
    gemb("partition", write_edges("e.tsv", pairs), undirected=True, no_header=True, out="graph")
    gemb("train-embeddings", "graph", model="spectral", dim=4, out="model")
    monkeypatch.setattr(sample, "_DRAWS", 500)
    nodes, weights = sample.draw_sample(Model.open(Path("model")), 0)
    degrees = np.load(file_of("model", "degrees"))
    assert len(nodes) <= 1000 and degrees.argmax() in nodes
    assert weights.sum() == pytest.approx(len(degrees), rel=0.05)
    assert weights @ degrees[nodes] == pytest.approx(degrees.sum(), rel=0.05)

"""The tables that the routes read, against scipy."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array, diags_array, eye_array
from sklearn.feature_extraction.text import TfidfTransformer

from stages.core.graph.graph import Graph
from stages.core.graph.stored_features import StoredFeatures
from stages.core.graph.target import Known
from stages.core.runtime.job import Job, Progress
from stages.core.runtime.threads import open_team
from stages.families.common.propagation.workspace import open_workspace
from stages.families.label.design import Design
from stages.families.label.encoder import Encoder
from stages.families.label.inputs import Inputs
from stages.families.label.links import Links
from stages.label.folds import Folds
from tests.labelled import NODES, dense_features, labelled_graph, plain_edges, sparse_features
from tests.support import file_of, numbered_edges, stored_features


@contextmanager
def tables_of(memory):
    """A directed graph with weights, repeats and self-loops."""
    edges = [(*edge, 1 + at % 3) for at, edge in enumerate(plain_edges() + plain_edges()[:99])]
    labelled_graph(features=dense_features(), edges=edges, columns="head,tail,weight")
    graph = Graph.open(Path("graph"))
    folds, features = Folds.of(graph, None, 0, memory), StoredFeatures.of(graph)
    with open_team(2) as team:
        encoder = Encoder.fit(features, 0, team)
        design = Design.of(graph, True, encoder, folds.target, folds.train)
        plan = design.plan(NODES, len(edges), folds.target, 0, memory)
        assert plan.resident == (memory > 1e6)
        sources = {"features": lambda _: encoder.encode(features.read(0, NODES))}
        with open_workspace(NODES, plan, team, Path()) as space:
            inputs = Inputs(design, folds.target, Links(graph, Job()), space, sources, Progress())
            inputs.use_labels(folds.train)
            yield inputs


def matrices():
    edges, weights = numbered_edges("graph", "train"), np.load(file_of("graph", "weights"))
    out = csr_array((weights / weights.mean(), (edges[:, 0], edges[:, 2])), (NODES, NODES))
    return {"1": out + out.T, "out": out, "in": out.T}


def averaging(matrix):
    return diags_array(1 / matrix.sum(axis=1).clip(1e-9)) @ matrix


def whole(inputs, name):
    return inputs.table(name)[0:NODES]


@pytest.mark.parametrize("memory", [1 << 30, 1 << 16])
def test_hops_and_spreading_match_scipy(memory):
    with tables_of(memory) as inputs:
        given, by_way = stored_features("graph"), matrices()
        given = (given - given.mean(axis=0)) / given.std(axis=0)
        expected = {f"features-{way}": averaging(each) @ given for way, each in by_way.items()}
        for hop in (2, 3):
            expected[f"features-{hop}"] = averaging(by_way["1"]) @ expected[f"features-{hop - 1}"]
        looped, expected["spread"] = by_way["1"] + eye_array(NODES), given
        for _ in range(10):
            expected["spread"] = 0.92 * averaging(looped) @ expected["spread"] + 0.08 * given
        expected["structure"] = np.log1p([each.sum(axis=1) for each in by_way.values()]).T
        for name, table in expected.items():
            np.testing.assert_allclose(whole(inputs, name), table, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("memory", [1 << 30, 1 << 16])
def test_an_unlabelled_node_has_the_shares_of_the_labels_around_it(memory):
    with tables_of(memory) as inputs:
        design, (nodes, classes) = inputs.design, inputs.labels
        seeds, others = np.zeros((NODES, 4)), np.setdiff1d(np.arange(NODES), nodes)
        seeds[nodes] = np.column_stack([np.eye(3)[classes] - design.prior, np.ones(len(nodes))])
        # A copy lacks one of the folds.
        seeds *= 1 - 1 / design.folds
        for hop in (1, 2, 3):
            seeds = averaging(matrices()["1"]) @ seeds
            shares = seeds[:, :3] / (seeds[:, 3:] + 0.1 * design.density)
            found = whole(inputs, f"labels-{hop}")[others, :3]
            np.testing.assert_allclose(found, shares[others], atol=1e-4)


def test_a_nodes_own_label_never_reaches_its_features():
    with tables_of(1 << 30) as inputs:
        (nodes, classes), everyone = inputs.labels, np.arange(NODES)
        before = inputs.gather(inputs.design.label_tables, everyone)
        edges = numbered_edges("graph", "train")
        looped = np.flatnonzero(np.isin(nodes, edges[edges[:, 0] == edges[:, 2], 0]))
        for place in [*looped[:5], *range(10)]:
            changed = classes.copy()
            changed[place] = (changed[place] + 1) % 3
            inputs.use_labels(Known(nodes, changed))
            moved = (inputs.gather(inputs.design.label_tables, everyone) != before).any(axis=1)
            assert moved.any() and not moved[nodes[place]]
        assert len(looped)


def test_sparse_features_keep_their_leading_components_and_their_measures():
    rows = sparse_features().clip(max=1)
    rows[:, 500] = 2000 + np.arange(NODES) % 20
    features = StoredFeatures.of(Graph.open(Path(labelled_graph(features=rows))))
    with open_team(2) as team:
        encoder = Encoder.fit(features, 0, team)
    rows = stored_features("graph")
    years = (rows[:, 500] - rows[:, 500].mean()) / rows[:, 500].std()
    np.testing.assert_allclose(encoder.encode(features.read(0, NODES))[:, 0], years, atol=1e-3)
    rows[:, 500] = 0
    weighed = TfidfTransformer().fit_transform(rows).toarray()
    found = np.linalg.norm(weighed @ encoder.axes, axis=0)
    np.testing.assert_allclose(found[:20], np.linalg.svd(weighed)[1][:20], rtol=0.01)

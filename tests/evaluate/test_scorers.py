"""A scorer of a few lines gets ranks, lists and a place in `evaluate`'s result."""

import sys
from pathlib import Path

import numpy as np
import pytest

from stages.core.graph.graph import Graph
from stages.core.graph.options import SPLITS
from stages.core.runtime.job import Job
from stages.core.runtime.threads import open_team
from stages.core.scores import baselines, known, top
from stages.core.scores.queries import Queries
from stages.core.scores.scan import Reducer, scan
from stages.core.scores.scorer import Scorer
from tests.support import gemb, numbered_edges, write_edges

NODES = 60
ONE_FILE = """
from stages.core.scores.baselines import Baseline

class Closeness(Baseline):
    description = "offering the nodes with the closest numbers"

    def score(self, anchors, nodes):
        return -abs(anchors - nodes)

BASELINE = Closeness
"""


class Closeness(Scorer):
    def score(self, anchors, nodes):
        return -abs(anchors - nodes)


class Remainder(Scorer):
    is_personal = False

    def score(self, anchors, nodes):
        return nodes % 7


@pytest.fixture(autouse=True)
def _small_graph_and_blocks(monkeypatch):
    edges = np.random.default_rng(0).integers(NODES, size=(700, 2)).tolist()
    hub = [(0, node) for node in range(NODES - 4)]
    gemb("partition", write_edges("e.tsv", edges + hub), holdout=0.1, partitions=2, out="graph")
    monkeypatch.setattr(known, "_MIN_WINDOW_PAIRS", 25)
    monkeypatch.setattr(top, "_MOST_BLOCK_NODES", 7)
    monkeypatch.setattr(Reducer, "block_nodes", 7)
    for reducer in (Reducer, top.Top):
        monkeypatch.setattr(reducer, "tile_scores", 14)


def unknown_answers(anchor, reverse=False):
    edges = np.vstack([numbered_edges("graph", split) for split in SPLITS])
    edges = edges[:, ::-1] if reverse else edges
    return np.setdiff1d(np.arange(NODES), edges[edges[:, 0] == anchor, 2])


def test_a_baseline_is_one_file(monkeypatch):
    Path("more").mkdir()
    Path("more/closeness.py").write_text(ONE_FILE)
    monkeypatch.setattr(baselines, "__path__", [*baselines.__path__, str(Path("more").resolve())])
    gemb("train-embeddings", "graph", model="dot", dim=4, epochs=0, out="model")
    result = gemb("evaluate", "model", memory="1K")
    del sys.modules[f"{baselines.__name__}.closeness"]

    ranks = []
    for head, _, tail in numbered_edges("graph", "test").tolist():
        for anchor, answer, reverse in ((head, tail, False), (tail, head, True)):
            gaps, own = abs(unknown_answers(anchor, reverse) - anchor), abs(answer - anchor)
            ranks.append(1 + (gaps < own).sum() + (gaps == own).sum() / 2)
    assert result["baselines"]["closeness"]["mrr"] == pytest.approx(
        np.mean(1 / np.array(ranks)), abs=1e-12
    )
    assert result["baselines"]["closeness"].keys() == result["popularity"].keys()


@pytest.mark.parametrize("scorer", [Closeness(), Remainder()], ids=["personal", "shared"])
def test_any_scorer_gives_lists(scorer):
    edges = known.KnownEdges(Graph.open(Path("graph")), SPLITS, Job())
    queries, _ = Queries.distinct(np.arange(NODES), np.zeros(NODES, int), reverse=False)
    rows = scorer.queries(queries)
    lists = top.Top(rows, 6)
    with open_team(2) as team:
        for window in known.windows(queries, range(NODES), edges, memory=0):
            scan(scorer, rows, window, lists, team)
    for anchor, scores, nodes in zip(range(NODES), *lists.best.in_order(), strict=True):
        expected = sorted(unknown_answers(anchor), key=lambda node: -scorer.score(anchor, node))
        assert nodes[scores > -np.inf].tolist() == expected[:6]

"""Typed ranks against a ranker that scores every node, one edge at a time."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from sklearn.metrics import ndcg_score

from stages.core.graph.adjacency import Adjacency
from stages.core.graph.graph import Graph
from stages.core.scores import held_out, ranking
from stages.core.scores.scan import Reducer
from tests.support import (
    call,
    file_of,
    gemb,
    manifest,
    numbered_edges,
    refusal,
    relation_names,
    vectors,
    write_edges,
)

SIZES = {"a": 60, "b": 50, "c": 3, "d": 7}
# The small types c and d stay in memory, and `mixed` has several types at each end.
RELATIONS = {"likes": ["ab"], "knows": ["aa"], "mixed": ["ac", "ab", "dc", "ca", "dd"]}


def typed_graph(folder, relations, sizes, count, **flags):
    rng = np.random.default_rng(0)
    edges = {
        (
            f"{head}{rng.integers(sizes[head])}",
            name,
            f"{tail}{int(sizes[tail] * rng.random() ** 2)}",
        )
        for name, pairs in relations.items()
        for head, tail in pairs
        for _ in range(count)
    }
    nodes = [(f"{kind}{number}", kind) for kind, size in sizes.items() for number in range(size)]
    flags["nodes"] = write_edges(folder / "nodes.tsv", [("node", "type"), *nodes])
    graph, model = folder / "graph", folder / "model"
    gemb("partition", write_edges(folder / "e.tsv", sorted(edges)), holdout=0.2, out=graph, **flags)
    gemb("train-embeddings", graph, model="distmult", dim=6, epochs=1, validate=True, out=model)
    return model, graph


@pytest.fixture(scope="module", params=[{}, {"undirected": True}], ids=str)
def typed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    model, graph = typed_graph(folder, RELATIONS, SIZES, 120, partitions=3, **request.param)
    assert manifest(graph)["meta"]["types"]["resident"] == [2, 3]
    return model, graph


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr(Reducer, "block_nodes", 13)
    monkeypatch.setattr("stages.core.scores.known._MIN_WINDOW_PAIRS", 150)
    monkeypatch.setattr(Reducer, "tile_scores", 13 * 8)
    monkeypatch.setattr(ranking, "_MIN_BATCH", 100)


class BruteForce:
    def __init__(self, model, graph, sample=None):
        self.graph, self.vectors = graph, vectors(model).astype(float)
        self.relations = np.load(file_of(model, "relation-vectors"))
        self.types = pd.read_parquet(file_of(graph, "nodes"))["type"].to_numpy(str)
        self.drawn = set(range(len(self.types)) if sample is None else sample)
        self.undirected = manifest(graph)["meta"]["undirected"]

    def answers(self, *splits):
        found = defaultdict(set)
        for h, r, t in np.vstack([numbered_edges(self.graph, each) for each in splits]).tolist():
            for reverse in (False, True) if self.undirected else (False,):
                found[h, r, reverse].add(t)
                found[t, r, not reverse].add(h)
        return found

    def of_type(self, node):
        return self.drawn & set(np.flatnonzero(self.types == self.types[node]).tolist())

    def ranks(self, scores_of=None, split="test"):
        """A row for each edge: its relation, the rank of its tail and that of its head."""
        known, rows = self.answers("train", "valid", "test"), []
        for h, r, t in numbered_edges(self.graph, split).tolist():
            rows.append([r])
            for anchor, truth, reverse in ((h, t, False), (t, h, True)):
                scores = (scores_of or self.scores)(anchor, r, reverse)
                others = sorted(self.of_type(truth) - known[anchor, r, reverse])
                rows[-1].append(rankdata(-scores[[truth, *others]])[0])
        return np.array(rows)

    def scores(self, anchor, relation, reverse):
        row = relation + (len(self.relations) // 2 if reverse and not self.undirected else 0)
        return self.vectors @ (self.vectors[anchor] * self.relations[row])

    def by_user(self, relation, reverse, scores_of):
        """A row for each list: recall and NDCG at 5, and AUC."""
        earlier, lists, rows = self.answers("train", "valid"), defaultdict(set), []
        for h, r, t in numbered_edges(self.graph, "test").tolist():
            user, item = (t, h) if reverse else (h, t)
            if r == relation:
                lists[user, self.types[item]].add(item)
        for (user, _), own in lists.items():
            others = self.of_type(min(own)) - earlier[user, relation, reverse] - own - {user}
            scores = scores_of(user, relation, reverse)[[*own, *others]]
            truth = np.arange(len(scores)) < len(own)
            wins = np.sign(scores[truth, None] - scores[~truth]) / 2 + 0.5
            if scores_of == self.scores:
                # What is untrained is never offered, so it stands behind five others.
                trained = np.load(file_of(self.graph, "degrees")) > 0
                scores = np.where(trained[[*own, *others]] & trained[user], scores, -2e9)
            scores, truth = np.append(scores, [-1e9] * 5), np.append(truth, [False] * 5)
            first, last = (rankdata(-scores, way)[truth] for way in ("min", "max"))
            recall = np.mean(np.clip((6 - first) / (last - first + 1), 0, 1))
            ndcg = ndcg_score([truth], [scores], k=5)
            rows.append([recall, ndcg, wins.mean() if others else 1])
        return np.array(rows)


def assert_matches(result, ranks):
    expected = {"mrr": (1 / ranks).mean(), "mean_rank": ranks.mean()}
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-10)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("memory", ["1K", "1G"])
def test_each_edge_is_ranked_within_the_type_of_its_answer(typed, memory):
    model, graph = typed
    result, ranks = gemb("evaluate", model, graph=graph, memory=memory), BruteForce(*typed).ranks()
    assert result["typed"] and result["candidates"] == 60
    assert_matches(result, ranks[:, 1:])
    # Under equal scores, a rank is the middle of its list.
    lengths = 2 * BruteForce(*typed).ranks(lambda *_: np.zeros(120))[:, 1:].ravel() - 1
    by_chance = [np.mean(1 / np.arange(1, length + 1)) for length in lengths]
    assert result["random_mrr"] == pytest.approx(np.mean(by_chance))
    for relation, row in enumerate(result["per_relation"]):
        own = ranks[ranks[:, 0] == relation]
        assert row["edges"] == len(own)
        assert_matches(row, own[:, 1:])
        assert_matches(row["tails"], own[:, 1])
        assert_matches(row["heads"], own[:, 2])


def test_validation_in_training_is_typed(typed):
    ranks = BruteForce(*typed).ranks(split="valid")[:, 1:]
    assert manifest(typed[0])["summary"]["valid_mrr"] == pytest.approx((1 / ranks).mean())


def test_a_sample_is_drawn_from_each_type(typed):
    model, graph = typed
    opened = Graph.open(graph)
    protocol = held_out.Protocol.choose(opened, "test", "sampled", 9)
    sample = np.concatenate([protocol.candidates_of(opened.layout, each) for each in range(4)])
    assert np.bincount(opened.layout.type_of(sample)).tolist() == [9, 9, 3, 7]
    result = gemb("evaluate", model, graph=graph, protocol="sampled", candidates=9)
    assert_matches(result, BruteForce(model, graph, sample.tolist()).ranks()[:, 1:])


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("name", ["likes", "mixed"])
@pytest.mark.parametrize("direction", ["tails", "heads"])
def test_one_question_has_metrics_by_user_and_popularity(typed, name, direction):
    (model, graph), brute, reverse = typed, BruteForce(*typed), direction == "heads"
    flags = {"relation": name, "direction": direction, "top": 5, "memory": "1K"}
    result, relation = (
        gemb("evaluate", model, graph=graph, **flags),
        relation_names(graph).index(name),
    )
    if brute.undirected and name == "mixed":
        assert result["direction"] == "both" and "--direction has no" in result["warnings"][0]
        return
    edges = numbered_edges(graph, "train")
    degrees = np.bincount(edges[edges[:, 1] == relation, ::2].ravel(), minlength=len(brute.types))
    for metrics, scores_of in ((result, brute.scores), (result["popularity"], lambda *_: degrees)):
        ranks, lists = brute.ranks(scores_of), brute.by_user(relation, reverse, scores_of)
        ranks = ranks[ranks[:, 0] == relation, 1 + reverse]
        found = [metrics[key] for key in ("mrr", "recall_at_5", "ndcg_at_5", "auc")]
        assert found == pytest.approx([(1 / ranks).mean(), *lists.mean(axis=0)], abs=1e-10)
    assert (result["relation"], result["edges"], result["users"]) == (name, len(ranks), len(lists))
    assert {"tails", "heads"} & set(result) == {direction}
    edges = numbered_edges(graph, "test")
    ends = edges[edges[:, 1] == relation, ::2]
    assert result["cold_edges"] == (degrees[ends] == 0).any(axis=1).sum()


def test_both_directions_are_printed_apart(typed):
    text = call("evaluate", typed[0], graph=typed[1], per_relation=True)[1]
    lines = [line.split() for line in text.splitlines() if line.startswith("likes")]
    assert [line[1] for line in lines] == ["both", "tails", "heads"]


def test_a_baseline_must_ask_the_same_question(typed, shared):
    words = "evaluate", typed[0], "--graph", typed[1]
    plain = "evaluate", shared / "model1", "--graph", shared / "graph1"
    assert not gemb(*plain, out="untyped")["typed"]
    assert "has untyped" in refusal(*words, baseline="untyped")
    likes = {"relation": "likes", "direction": "tails"}
    earlier = gemb(*words, out="likes", split="valid", **likes)["recall_at_20"]
    assert "likes has typed" in refusal(*plain, baseline="likes")
    for other in ({}, {"relation": "likes"}, {"relation": "mixed", "direction": "tails"}):
        assert "ranks the tails of 'likes'" in refusal(*words, baseline="likes", **other)
    result = gemb(*words, baseline="likes", metric="recall_at_20", max_drop=0, **likes)
    assert result["baseline"]["now"] == earlier
    assert not gemb(*words, out="likes", split="valid", relation="knows")["reused"]
    assert "such as 'likes'" in refusal(*words, relation="Likes")


def test_many_types_read_only_the_edges_of_their_queries(monkeypatch):
    sizes = {f"t{number}-": 12 for number in range(20)}
    relations = {"r": list(zip(sizes, [*sizes][::-1], strict=True))}
    model, graph = typed_graph(Path(), relations, sizes, 12)
    read, entries = [], Adjacency.entries

    def counted(self, nodes):
        read.append(self.counts(nodes).sum())
        return entries(self, nodes)

    monkeypatch.setattr(Adjacency, "entries", counted)
    assert_matches(gemb("evaluate", model, graph=graph), BruteForce(model, graph).ranks()[:, 1:])
    # Each edge has two entries. They are read for each direction, and for the users' lists.
    edges = sum(len(numbered_edges(graph, split)) for split in ("train", "valid", "test"))
    assert 0 < sum(read) <= 3 * 2 * edges

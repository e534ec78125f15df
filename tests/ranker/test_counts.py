"""Links, rules and votes, against brute force on graphs so small that no bound holds them back."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from stages.core.graph.model import Model
from stages.core.ranker import kinds
from stages.core.ranker.evidence.rules import CASES, HITS
from stages.core.ranker.scorer import RankedVectors
from stages.core.ranker.votes import KIND, SLOT
from stages.core.scores.queries import Queries
from stages.core.scores.top import Best
from stages.train_ranker import descent, link_files
from stages.train_ranker.examples import Rows
from tests.support import file_of, gemb, numbered_edges, write_edges

NODES, RELATIONS = 40, 3


@pytest.fixture(params=[0, 1])
def small(request):
    """The ranker, and each node's set of (relation row, neighbour)."""
    rng = np.random.default_rng(request.param)
    edges = np.unique(rng.integers([NODES, RELATIONS, NODES], size=(75, 3)), axis=0)
    rows = [(f"n{h}", f"r{r}", f"n{t}") for h, r, t in edges if h != t]
    gemb("partition", write_edges("e.tsv", rows), holdout=0.1, out="graph")
    gemb("train-embeddings", "graph", dim=4, epochs=1, out="model")
    gemb("train-ranker", "model", out="ranked")
    around = defaultdict(set)
    for head, relation, tail in numbered_edges("graph", "train").tolist():
        around[head].add((relation, tail))
        around[tail].add((relation + RELATIONS, head))
    return RankedVectors(Model.open(Path("ranked"))), dict(around)


def simple_paths(around, nodes, relations=()):
    for relation, node in around[nodes[-1]] if len(relations) < 5 else ():
        if node not in nodes:
            yield (*relations, relation), node
            yield from simple_paths(around, (*nodes, node), (*relations, relation))


def votes_for(ranked, anchor, relation):
    """By kind: rows of (candidate, hits, cases), and the strengths."""
    query = Queries(np.array([anchor << 32 | relation]), False)
    span = range(ranked.model.layout.nodes)
    ranked.source.described(query, ranked.queries(query), span, Best.empty(1, 1))
    slots, (rows, values, (used,)) = ranked.source.work.slots, ranked.source.work.votes
    found = defaultdict(list)
    for row, strength in zip(rows[:used].tolist(), values[:used, 0].tolist(), strict=True):
        found[row[KIND]].append((int(slots.keys[row[SLOT]]), *row[-2:], strength))
    return found


def test_rules_and_their_votes(small):
    ranked, around = small
    hits, cases, heads = Counter(), Counter(), defaultdict(set)
    for head, own in around.items():
        for path, end in simple_paths(around, (head,)):
            for relation in {each for each, _ in own}:
                cases[path, relation] += 1
                if (relation, end) in own and path != (relation,):
                    hits[path, relation] += 1
                    heads[path, relation].add(head)
    rules = {rule: (hits[rule], cases[rule]) for rule in heads if len(heads[rule]) > 1}
    stored = np.load(file_of("ranked", "rules"))[:, [HITS, CASES]]
    assert len(rules) > 5 and sorted(map(tuple, stored.tolist())) == sorted(rules.values())
    for anchor in around:
        paths = [(path, end) for path, end in simple_paths(around, (anchor,)) if len(path) > 1]
        expected = [(end, *rules[path, 0]) for path, end in paths if (path, 0) in rules]
        got = votes_for(ranked, anchor, 0)[kinds.PATHS]
        assert sorted(each[:3] for each in got) == sorted(expected)


def test_shared_neighbours_and_peers(small):
    ranked, around = small
    for anchor, own in around.items():
        votes, expected = votes_for(ranked, anchor, 1), Counter()
        for _, near in own:
            for _, far in around[near]:
                expected[far] += (far != anchor) / len(around[near])
        got = Counter()
        for node, _, _, strength in votes[kinds.NEIGHBOURS]:
            got[node] += strength
        assert dict(got) == pytest.approx(dict(+expected))

        expected = []
        for edge in own:
            peers = [around[each] for each in around if each != anchor and edge in around[each]]
            answers = [[node for relation, node in each if relation == 1] for each in peers]
            counts = Counter(node for each in answers for node in each)
            expected += [(node, hits, sum(map(bool, answers))) for node, hits in counts.items()]
        assert sorted(each[:3] for each in votes[kinds.PEERS]) == sorted(expected)


def test_what_follows_and_repeats():
    rows = [
        ("a", "x", 1),
        ("a", "y", 2),
        ("a", "z", 3),
        ("b", "z", 4),
        ("b", "x", 5),
        ("b", "y", 6),
    ]
    rows += [("c", "x", 7), ("c", "x", 8)]
    shape = {"bipartite": True, "columns": "head,tail,time"}
    valid = write_edges("v.tsv", [("c", "x", 9)])
    gemb("partition", write_edges("e.tsv", rows), valid=valid, out="graph", **shape)
    gemb("train-embeddings", "graph", model="dot", dim=2, out="model")
    gemb("train-ranker", "model", out="ranked")
    ranked = RankedVectors(model := Model.open(Path("ranked")))
    names = model.names.shown(np.arange(6))
    votes = votes_for(ranked, names.index("c"), 0)
    follows = {(names[node], hits, cases) for node, hits, cases, _ in votes[kinds.FOLLOWS]}
    assert follows == {("y", 2, 2), ("z", 1, 2)}
    assert [names[each[0]] for each in votes[kinds.REPEATS]] == ["x", "x"]


def test_a_hub_keeps_its_latest_edges_whatever_the_blocks(monkeypatch):
    times = np.random.default_rng(0).permutation(300)
    rows = [("hub", f"i{n}", time) for n, time in enumerate(times)] + [("u", "i0", 7)]
    shape = {"bipartite": True, "columns": "head,tail,time"}
    valid = write_edges("v.tsv", [("u", "i1", 400)])
    gemb("partition", write_edges("e.tsv", rows), valid=valid, out="graph", **shape)
    gemb("train-embeddings", "graph", model="dot", dim=2, epochs=1, out="model")
    monkeypatch.setattr(link_files, "MOST_ENTRIES", 20)
    monkeypatch.setattr(link_files, "BLOCK_ROWS", 7)
    gemb("train-ranker", "model", out="ranked")
    model = Model.open(Path("ranked"))
    names, links = model.names.shown(np.arange(302)), RankedVectors(model).source.links
    (first,), (size,) = links.spans(np.array([names.index("hub")]), np.zeros(1))
    kept = [names[node] for node in links.neighbours[first : first + size]]
    assert kept == [f"i{n}" for n in np.argsort(-times)[:20]]


def test_the_gradients_are_autograd_s():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=each.shape).astype("f4") / 3 for each in descent._start(9, 3, rng)]
    features, relations = rng.normal(size=(6, 8, 9)).astype("f4"), np.array([1, 2, 2, 1, 1, 2])
    nodes, answers = (
        np.tile([0, 1, 2, -1, 4, 5, 6], (6, 1)),
        rng.integers(1, 3, (6, 8)).astype("f4"),
    )
    answers[:, 3] = 0
    got = descent.gradients(weights, features, Rows(nodes, answers, relations, None), relations)

    own = [torch.tensor(each, requires_grad=True) for each in weights]
    x, y = torch.tensor(features), torch.tensor(answers)[:, [0, 1, 2, 4, 5, 6, 7]]
    hidden = torch.relu(x @ own[0] + own[1] + own[4][relations, None])
    logits = hidden @ own[2] + (x * (own[3] + own[5][relations, None])).sum(-1)
    forward = descent._network(weights).logits(features, relations)
    np.testing.assert_allclose(forward, logits.detach(), atol=1e-5)
    losses = -(y * logits[:, [0, 1, 2, 4, 5, 6, 7]].log_softmax(1)).sum(1)
    (losses / y.sum(1).sqrt()).mean().backward()
    for found, each in zip(got, own, strict=True):
        np.testing.assert_allclose(found, each.grad, atol=1e-4)

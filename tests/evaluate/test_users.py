from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.metrics import ndcg_score, roc_auc_score

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.threads import open_team
from stages.core.scores import held_out, ranking, validation
from stages.core.scores.scan import Reducer
from stages.core.storage.hashing import mix
from tests.support import (
    file_of,
    gemb,
    manifest,
    mark_all_trained,
    numbered_edges,
    overwrite_vectors,
    reference_scores,
    refusal,
    vectors,
    write_edges,
)

SPLITS = ("train", "valid", "test")
SHAPES = [{"bipartite": True}, {"undirected": True}, {}]
METRICS = ("recall_at_7", "ndcg_at_7", "auc")


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(Reducer, "block_nodes", 13)
    monkeypatch.setattr("stages.core.scores.known._MIN_WINDOW_PAIRS", 150)
    monkeypatch.setattr(Reducer, "tile_scores", 13 * 8)
    monkeypatch.setattr(ranking, "_MIN_BATCH", 40)


def make_log(shape, model="dot", distinct=None):
    """Splits that overlap and repeat, with loops, a hub, and a user and an item that are cold."""
    rng = np.random.default_rng(1)
    edges = {
        split: [(rng.integers(40), int(70 * rng.random() ** 2)) for _ in range(count)]
        for split, count in zip(SPLITS, (400, 90, 90), strict=True)
    }
    edges["test"] += [(3, item) for item in range(64)] + [(90, 1), (5, 91), (5, 91)]
    files = {split: write_edges(f"{split}.tsv", each) for split, each in edges.items()}
    gemb("partition", files.pop("train"), partitions=3, out="graph", **files, **shape)
    gemb("train-embeddings", "graph", model=model, dim=6, epochs=2, out="model")
    if distinct:
        pool = rng.normal(size=(distinct, 6))
        overwrite_vectors("model", pool[rng.integers(distinct, size=len(vectors("model")))])


def items_by_user(split):
    meta, items = manifest("graph")["meta"], defaultdict(set)
    for head, _, tail in numbered_edges("graph", split).tolist():
        items[head].add(tail)
        if meta["undirected"]:
            items[tail].add(head)
    return items


def seen_items(split):
    seen = defaultdict(set)
    for each in SPLITS[: SPLITS.index(split)]:
        for user, items in items_by_user(each).items():
            seen[user] |= items
    return seen


def new_items(split):
    seen = seen_items(split)
    return {user: new for user, own in items_by_user(split).items() if (new := own - seen[user])}


def coverage(split):
    sides, seen, is_trained = manifest("graph")["meta"]["sides"], seen_items(split), degrees() > 0
    items, listed = set(range(sum(sides[:-1]), sum(sides))), set()
    for user in new_items(split):
        offered = [item for item in items - seen[user] - {user} if is_trained[[user, item]].all()]
        listed.update(sorted(offered, key=(-by_model(user)).__getitem__)[:7])
    return len(listed) / len(items)


def brute_force(scores_of, split, users=None, sample=None):
    """A model offers no untrained item, and nothing to an untrained user. Popularity does."""
    can_offer = degrees() > 0 if scores_of is by_model else degrees() >= 0
    sides = manifest("graph")["meta"]["sides"]
    earlier, rows = seen_items(split), []
    for user, own in new_items(split).items():
        if users is not None and user not in users:
            continue
        others = set(range(sum(sides[:-1]), sum(sides)) if sample is None else sample)
        others, listed = sorted(others - earlier[user] - own - {user}), sorted(own)
        scores = scores_of(user)
        auc = roc_auc_score([1] * len(own) + [0] * len(others), scores[[*own, *others]])
        others, listed = (
            [item for item in each if can_offer[item] and can_offer[user]]
            for each in (others, listed)
        )
        shown = scores[listed + others]
        first, last = (rankdata(-shown, way)[: len(listed)] for way in ("min", "max"))
        hits = sum(np.mean(np.arange(a, b + 1) <= 7) for a, b in zip(first, last, strict=True))
        # An untrained item cannot be offered, so it stands behind everything.
        lost = len(own) - len(listed)
        truth = [1] * len(listed) + [0] * (len(others) + 7) + [1] * lost
        ndcg = ndcg_score([truth], [[*shown, *[-1e9] * 7, *[-2e9] * lost]], k=7)
        rows.append([hits / len(own), ndcg, auc])
    return pytest.approx(np.mean(rows, axis=0).tolist(), abs=1e-12)


def by_model(user):
    return reference_scores("model", user, 0)


def degrees():
    ends = numbered_edges("graph", "train")[:, ::2].ravel()
    return np.bincount(ends, minlength=len(vectors("model")))


def evaluate(**flags):
    return gemb("evaluate", "model", graph="graph", top=7, memory="1K", **flags)


@pytest.mark.parametrize(
    ("shape", "model", "distinct"),
    [
        (SHAPES[0], "dot", None),
        (SHAPES[0], "transe", 4),
        (SHAPES[1], "dot", 4),
        (SHAPES[2], "complex", None),
    ],
    ids=str,
)
def test_metrics_by_user_match_scikit_learn(shape, model, distinct):
    make_log(shape, model, distinct)
    counts = degrees()
    for split in ("valid", "test"):
        result = evaluate(split=split)
        assert [result[name] for name in METRICS] == brute_force(by_model, split)
        popular = [result["popularity"][name] for name in METRICS]
        assert popular == brute_force(lambda _: counts, split)
        assert result["users"] == len(new_items(split))
        if not distinct:
            assert result["coverage"] == coverage(split)
    assert result["cold_users"] == sum(counts[user] == 0 for user in new_items("test")) > 0
    ends = numbered_edges("graph", "test")[:, ::2]
    assert result["cold_edges"] == (counts[ends] == 0).any(axis=1).sum() >= 3


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_model_of_degrees_is_popularity_and_its_opposite_loses(shape):
    make_log(shape)
    table = np.zeros((len(degrees()), 6))
    table[:, 0] = degrees() + 1
    overwrite_vectors("model", table)
    mark_all_trained("model")
    result = evaluate()
    assert result["popularity"] == {name: result[name] for name in (*METRICS, "mrr")}
    assert not result["warnings"]
    table[:, 0] = 1 / table[:, 0]
    overwrite_vectors("model", table)
    assert "loses to popularity" in evaluate()["warnings"][0]


@pytest.mark.parametrize("shape", SHAPES[:2], ids=str)
def test_a_sample_takes_whole_users(shape, monkeypatch):
    make_log(shape)
    monkeypatch.setattr(held_out, "SAMPLE_EDGES", 40)
    result = evaluate(protocol="sampled", candidates=30, split="valid")
    everyone = np.array(list(new_items("valid")))
    users = everyone[mix(everyone.astype(np.uint64)).argsort()][: result["users"]]
    graph = Graph.open(Path("graph"))
    protocol = held_out.Protocol.choose(graph, "valid", "sampled", 30)
    sample = protocol.candidates_of(graph.layout, graph.layout.types - 1).tolist()
    assert 5 < len(users) < len(everyone)
    assert [result[name] for name in METRICS] == brute_force(by_model, "valid", users, sample)


def test_validation_gives_the_figures_of_evaluate(shared):
    make_log(SHAPES[0])
    result, graph = evaluate(split="valid"), Graph.open(Path("graph"))
    with open_team(1) as team:
        for name in (*METRICS, "mrr", "hits_at_3"):
            value = validation.validate(Model.open(Path("model")), graph, name, team, 1 << 30)
            assert value == pytest.approx(result[name], abs=1e-12)
    with pytest.raises(InputError, match="one relation"):
        validation.check_metric("auc", Graph.open(shared / "graph1"))
    with pytest.raises(InputError, match="give one of"):
        validation.check_metric("recall_at_0", graph)


def test_gates_on_a_metric_by_user():
    make_log(SHAPES[0])
    # Ranking by popularity is well above chance on this log.
    overwrite_vectors("model", np.load(file_of("model", "degrees"))[:, None] * np.ones(6))
    words = "evaluate", "model", "--graph", "graph"
    recall = evaluate(out="report", min="recall_at_7=0.01")["recall_at_7"]
    assert "below --min" in refusal(*words, min="ndcg_at_20=0.99", code=3)
    assert "--top 7" in refusal(*words, min="recall_at_7=0.01")
    gate = {"baseline": "report", "metric": "recall_at_7", "max_drop": 0.001}
    assert gemb(*words, **gate)["baseline"]["now"] == pytest.approx(recall)
    assert "no ndcg_at_3" in gemb(*words, baseline="report", metric="ndcg_at_3")["warnings"][0]
    overwrite_vectors("model", 0 * vectors("model"))
    assert "recall_at_7 is" in refusal(*words, **gate, code=3)

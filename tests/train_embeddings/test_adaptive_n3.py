"""`--n3 auto`."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.threads import open_team
from stages.core.scores.function import score_of
from stages.families.table import probe
from stages.families.table.batches import Edges
from tests.support import checksums, gemb, manifest, numbered_edges, reference_scores, write_edges


def test_the_probe_finds_the_scale_that_scipy_finds(shared, monkeypatch):
    monkeypatch.setattr(probe._Calibration, "block_nodes", 64)
    graph, model = Graph.open(shared / "graph6"), Model.open(shared / "model6")
    held, train = probe.Probe(graph, 30, seed=0), numbered_edges(graph.path, "train")
    margins = []
    for reverse in (False, True):
        edges, known = (each[:, ::-1] if reverse else each for each in (held.edges, train))
        for anchor, relation, answer in edges:
            scores = reference_scores(model.path, anchor, relation, reverse)
            answers = known[(known[:, 0] == anchor) & (known[:, 1] == relation), 2]
            margins.append(np.append(np.delete(scores, answers) - scores[answer], 0))
    best = minimize_scalar(lambda t: sum(logsumexp(t * m) for m in margins), bounds=(0.1, 20)).x
    with open_team(2) as team:
        found = held.best_scale(
            1.03 * best, score_of(model), model.take, model.relation_vectors, team
        )
    assert found == pytest.approx(best, rel=0.005)

    edges = Edges(train[:, ::2].T, train[:, 1], np.ones(len(train), np.float32), np.zeros(0))
    held.hold_back(edges)
    assert sorted(train[edges.weights == 0].tolist()) == sorted(held.edges.tolist())


def test_it_lowers_n3_where_the_edges_follow_a_rule_and_raises_it_on_noise():
    rng = np.random.default_rng(0)
    rules = [(h, f"r{r}", (h * r + 7) % 61) for h in range(61) for r in range(1, 21)]
    rules = [
        (f"n{h}.{a}x", r, f"n{t}.{b}x") for h, r, t in rules[::3] for a in (0, 1) for b in range(4)
    ]
    noise = [(f"n{h}", f"r{r % 4}", f"n{t}") for h, r, t in rng.integers(300, size=(3000, 3))]
    chosen = {}
    for name, edges in (("rules", rules), ("noise", noise)):
        gemb("partition", write_edges(f"{name}.tsv", edges), out=name)
        result = gemb("train-embeddings", name, dim=64, epochs=20, out=f"{name}-model")
        chosen[name] = result["settings"]["n3"]
    assert chosen["rules"] < 0.03 and chosen["noise"] > 0.06


@pytest.mark.parametrize("memory", ["1G", "12K"])
def test_it_repeats_and_is_kept_from_then_on(shared, memory):
    words, flags = ("train-embeddings", shared / "graph6"), {"dim": 16, "memory": memory}
    n3 = gemb(*words, epochs=10, threads=1, out="model", **flags)["settings"]["n3"]
    gemb(*words, epochs=10, threads=3, n3="auto", out="again", **flags)
    assert n3 != 0.05 and checksums("model") == checksums("again")
    assert manifest("model")["meta"]["record"]["probe_edges"] == 0
    assert gemb(*words, epochs=12, out="model", **flags)["settings"]["n3"] == n3
    assert gemb("info", Path("model"))["settings"]["n3"] == n3


def test_a_warm_start_inherits_the_settings(shared):
    given = {"negatives": 24, "n3": 0.02, "relation_weight": 0.5, "degree_fraction": 0.25}
    gemb("train-embeddings", shared / "graph1", dim=8, epochs=1, lr=0.8, out="0", **given)
    for night in (1, 2):
        warm = gemb("train-embeddings", shared / "graph1", init=night - 1, epochs=1, out=night)
        assert warm["settings"].items() >= {**given, "lr": 0.2}.items()

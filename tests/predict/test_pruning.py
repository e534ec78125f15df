"""Lists from the longest candidates first, and lists on ranks, against brute force."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from stages.core.scores import known
from stages.predict import pruning, search
from tests.support import (
    command,
    gemb,
    manifest,
    node_names,
    numbered_edges,
    overwrite_vectors,
    refusal,
    vectors,
    write_edges,
)

USERS, ITEMS, TOP = 60, 900, 7


def make_model(model):
    """Lengths differ widely, some items are twins, and one user's vector is all zeros."""
    rng = np.random.default_rng(0)
    items = np.append(np.arange(ITEMS), rng.integers(ITEMS, size=3000))
    pairs = zip(rng.integers(USERS, size=len(items)), items, strict=True)
    gemb("partition", write_edges("e.tsv", pairs), bipartite=True, partitions=2, out="graph")
    gemb(
        "train-embeddings",
        "graph",
        model=model,
        dim=12,
        out="model",
        **{"dot": {"epochs": 1}}.get(model, {}),
    )
    table = rng.normal(size=(USERS + ITEMS, 12)) * rng.lognormal(size=(USERS + ITEMS, 1))
    # A blend's last floats are biases. They rise with the length, and some users shun them.
    table[USERS:, -3:] = np.linalg.norm(table[USERS:], axis=1, keepdims=True) / [3, 4, 5]
    table[-300:], table[0] = table[-600:-300], 0
    overwrite_vectors("model", table)
    assert manifest("graph")["meta"]["sides"] == [USERS, ITEMS]


def brute_force():
    table, names = vectors("model").astype(float), node_names("model")
    scores = (table[:USERS, None] * table[USERS:]).sum(axis=2)
    edges = np.array(numbered_edges("graph", "train"))
    scores[edges[:, 0], edges[:, 2] - USERS] = -np.inf
    best = (-scores).argsort(axis=1, kind="stable")[:, :TOP]
    return [[names[user], names[USERS + item]] for user, row in enumerate(best) for item in row]


def listed(path):
    return pd.read_parquet(path)[["head", "node"]].to_numpy().tolist()


@pytest.mark.parametrize("model", ["dot", "blend"])
def test_pruned_lists_equal_brute_force(model, monkeypatch):
    make_model(model)
    scored, offer = [], pruning.offer_block

    def spy(scores, *others):
        scored.append(scores.size)
        offer(scores, *others)

    monkeypatch.setattr(search, "_PRUNED_QUERIES", 1)
    monkeypatch.setattr(known, "_MIN_WINDOW_PAIRS", 10**5)
    monkeypatch.setattr(pruning, "offer_block", spy)
    monkeypatch.setattr(pruning, "_BLOCK_NODES", 40)
    monkeypatch.setattr(pruning, "_TILE_QUERIES", 9)
    for part in (ITEMS, 350):
        monkeypatch.setattr(pruning, "part_rows", lambda *_, part=part: part)
        scored.clear()
        gemb("predict", "model", all=True, top=TOP, to="top.parquet", threads=3)
        assert listed("top.parquet") == brute_force()
        assert 0 < sum(scored) < 0.8 * USERS * ITEMS


def test_distances_are_pruned_to_the_plain_scan_s_lists(shared, monkeypatch):
    gemb("train-embeddings", shared / "graph1", model="transe", dim=8, epochs=3, out="model")
    plain = gemb("predict", "model", all=True, relation="r0")["results"]
    monkeypatch.setattr(search, "_PRUNED_QUERIES", 1)
    monkeypatch.setattr(pruning, "_BLOCK_NODES", 16)
    assert gemb("predict", "model", all=True, relation="r0")["results"] == plain


def test_ranks_write_the_rows_of_one_process():
    make_model("dot")
    flags = {"all": True, "top": TOP, "quiet": True}
    subprocess.run(command("predict", "model", to="a.parquet", workers=3, **flags), check=True)
    assert listed("a.parquet") == brute_force()
    gemb("predict", "model", to="b.parquet", all=True, top=TOP)
    assert pd.read_parquet("a.parquet").equals(pd.read_parquet("b.parquet"))
    assert "--all" in refusal("predict", "model", head=3, workers=2)

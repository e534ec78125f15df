import json

import numpy as np
import pytest

from stages.compare import matching
from tests.support import (
    ROOT,
    call,
    community_edges,
    gemb,
    named_vectors,
    overwrite_vectors,
    refusal,
    vectors,
    write_edges,
)


def graph(name, edges, **flags):
    gemb("partition", write_edges(f"{name}.tsv", edges), out=name, **flags)
    return name


def shares(now, earlier):
    return [len(set(a) - set(b)) / len(set(a)) for a, b in ((now, earlier), (earlier, now))]


@pytest.mark.parametrize("shape", ["plain", "bipartite", "undirected"])
def test_shares_are_those_of_the_sets_of_names(shape, monkeypatch):
    earlier = community_edges(200, 1500)
    now = community_edges(240, 900, relations=4, seed=1) + earlier[400:]
    now = [edge for edge in now if "n7" not in edge]
    if shape == "undirected":
        now, earlier = ([(min(h, t), r, max(h, t)) for h, r, t in each] for each in (now, earlier))
    now, earlier = sorted(set(now)), sorted(set(earlier))
    flags = {} if shape == "plain" else {shape: True}
    graph("earlier", earlier, holdout=0.1, partitions=3, **flags)
    result = gemb("compare", graph("now", now, seed=5, **flags), "earlier")

    def nodes(edges):
        return {(edge[end], end * (shape == "bipartite")) for edge in edges for end in (0, 2)}

    expected = shares(nodes(now), nodes(earlier)) + shares(now, earlier)
    keys = "new_nodes", "lost_nodes", "new_edges", "lost_edges"
    assert [result[key] for key in keys] == expected
    monkeypatch.setattr(matching, "SAMPLE", 150)
    sampled = gemb("compare", "now", "earlier")
    assert sampled != result and [sampled[key] for key in keys] == pytest.approx(expected, abs=0.12)


def test_types_are_matched_by_name():
    write_edges("a.tsv", [(1, 1), (2, 1), (2, 3)])
    write_edges("b.tsv", [(1, 7)])
    gemb("partition", edges="user:rates:film=a.tsv", out="earlier")
    gemb("partition", "--edges=film:by:actor=b.tsv", edges="user:rates:film=a.tsv", out="now")
    result = gemb("compare", "now", "earlier")
    assert (result["new_nodes"], result["new_edges"], result["lost_edges"]) == (1 / 5, 1 / 4, 0)
    assert "one kind" in refusal("compare", graph("plain", [(1, 1)]), "earlier")


def log(rng, count, users=range(300), prefixes=("", "")):
    """Both sides count from 0, so swapped columns bring no new name."""
    heads = rng.choice(users, count)
    tails = (heads // 10 * 7 + 3) % 30 * 10 + rng.integers(10, size=count)
    return [(f"{prefixes[0]}{h}", f"{prefixes[1]}{t}") for h, t in zip(heads, tails, strict=True)]


@pytest.mark.parametrize(
    ("flags", "prefixes"),
    [({"bipartite": True}, ("", "")), ({"bipartite": True}, ("u", "i")), ({}, ("", ""))],
    ids=str,
)
def test_only_a_swapped_file_looks_swapped(flags, prefixes):
    rng = np.random.default_rng(0)
    earlier, tonight = log(rng, 2000, prefixes=prefixes), log(rng, 900, prefixes=prefixes)
    gemb("train-embeddings", graph("earlier", earlier, **flags), dim=16, epochs=10, out="model")

    def swapped(edges):
        now = graph("now", earlier + edges, force=True, **flags)
        return gemb("compare", now, "earlier", model="model")["swapped"]

    assert swapped(tonight) == 0 and swapped(tonight[:50]) is None
    assert swapped(log(rng, 900, range(300, 400), prefixes)) < 0.05
    if not flags:
        assert swapped([edge[::-1] for edge in earlier]) is None
    assert swapped([edge[::-1] for edge in tonight]) > 0.3
    words = "compare", "now", "earlier", "--model", "model"
    assert "order of columns" in refusal(*words, max="swapped=0.1", code=3)


def test_drift_is_one_less_the_mean_cosine_and_a_limit_fails_again(shared):
    now = graph("graph", community_edges(220, seed=1), partitions=2)
    gemb("train-embeddings", now, init=shared / "model1", epochs=1, out="model")
    after, before = named_vectors("model"), named_vectors(shared / "model1")
    cosines = [
        v @ after[n] / np.linalg.norm(v) / np.linalg.norm(after[n]) for n, v in before.items()
    ]
    words = "compare", "model", shared / "model1", "--out", "drift"
    result = gemb(*words, max="drift=0.9")
    assert "two limits" in refusal(*words, "--max=drift=0", max="drift=0.9")
    assert result["drift"] == pytest.approx(1 - np.mean(cosines), abs=1e-5)
    assert result["new_nodes"] == pytest.approx(20 / 220)
    code, out, err = call(*words, "--json", "--quiet", max="drift=0")
    assert code == 3 and "above the limit of 0" in err and json.loads(out)["reused"]
    assert "needs two GRAPHs" in refusal(*words, max="lost_edges=0")
    overwrite_vectors("model", 0 * vectors("model"))
    assert gemb(*words)["drift"] == 1 and gemb("compare", "model", "model")["drift"] == 0


def test_what_the_first_release_stored_does_not_differ_from_itself():
    old = ROOT / "tests/stored/format-1"
    result = gemb("compare", old / "graph", old / "graph", model=old / "model")
    assert (result["new_nodes"], result["lost_edges"], result["swapped"]) == (0, 0, None)


def test_bad_requests(shared):
    graphs = shared / "graph1", shared / "graph6"
    for limit in ("drift", "luck=0.1", "new_nodes=20", "new_nodes=nan"):
        assert "write it like" in refusal("compare", *graphs, max=limit)
    assert "not graph" in refusal("compare", graphs[0], shared / "model1")

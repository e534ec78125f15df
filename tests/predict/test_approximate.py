import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.predict import approximate, index
from tests.support import gemb, mark_all_trained, overwrite_vectors, refusal, write_edges

NODES = 6000


def clustered(seed, dim):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(150, dim))[rng.integers(150, size=NODES)]
    return (centres + 0.4 * rng.normal(size=(NODES, dim))) * rng.uniform(0.8, 1.2, (NODES, 1))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Models whose vectors lie in clusters, and 1,500 queries. An odd width needs padding."""
    folder = tmp_path_factory.mktemp("large")
    edges = write_edges(folder / "e.tsv", [(f"n{n}", f"n{(n + 1) % NODES}") for n in range(NODES)])
    gemb("partition", edges, partitions=2, out=folder / "graph")
    for kind in ("dot", "transe"):
        gemb("train-embeddings", folder / "graph", model=kind, dim=15, epochs=0, out=folder / kind)
        overwrite_vectors(folder / kind, clustered(0, 15))
        mark_all_trained(folder / kind)
    for role in ("node", "head"):
        write_edges(folder / f"{role}.tsv", [(role,), *((f"n{n}",) for n in range(1500))])
    return folder


def compared(model, **flags):
    """The result of an approximate run, and its true recall."""
    gemb("predict", model, to="exact.parquet", **flags)
    result = gemb("predict", model, approximate=True, index="index", to="fast.parquet", **flags)
    exact, fast = (pd.read_parquet(f"{name}.parquet") for name in ("exact", "fast"))
    both = exact.merge(fast, on=[exact.columns[0], "node"])
    assert len(fast) == len(exact) and np.allclose(both["score_x"], both["score_y"], 0, 1e-12)
    return result, len(both) / len(exact)


@pytest.mark.parametrize(("kind", "role"), [("dot", "node"), ("dot", "head"), ("transe", "head")])
def test_the_recall_is_high_and_is_reported(large, kind, role):
    result, recall = compared(large / kind, queries=large / f"{role}.tsv")
    assert 0.95 < recall < 1 and result["recall"] == pytest.approx(recall, abs=0.015)


def test_an_index_that_misses_too_much_gives_way_to_exact_answers(large, monkeypatch):
    monkeypatch.setattr(approximate.Approximation, "_tuned", lambda *_: approximate.Effort(1, 11))
    result, recall = compared(large / "dot", queries=large / "head.tsv")
    assert recall == result["recall"] == 1


def test_known_edges_do_not_crowd_the_shortlist(large):
    flags = {"queries": large / "head.tsv", "graph": large / "graph"}
    gemb("predict", large / "dot", top=40, to="seen.parquet", **flags)
    seen = pd.read_parquet("seen.parquet")[["head", "node"]]
    write_edges("seen.tsv", seen.to_numpy())
    assert compared(large / "dot", exclude_edges="seen.tsv", **flags)[1] > 0.95
    fast = pd.read_parquet("fast.parquet")
    follows = fast["node"].str[1:].astype(int) == fast["head"].str[1:].astype(int) + 1
    assert not len(fast.merge(seen)) and not follows.any()


@pytest.mark.parametrize(("flag", "step"), [("only", 2), ("only", 100), ("block", 3)])
def test_only_and_block_hold_under_an_index(large, flag, step):
    names = [f"n{n}" for n in range(0, NODES, step)]
    Path("nodes.txt").write_text("\n".join(names))
    assert compared(large / "dot", queries=large / "node.tsv", **{flag: "nodes.txt"})[1] > 0.95
    assert (pd.read_parquet("fast.parquet")["node"].isin(names) == (flag == "only")).all()


def test_the_index_is_kept_until_it_is_damaged_or_the_model_changes(large):
    shutil.copytree(large / "dot", "model")

    def built(**flags):
        result = gemb("predict", "model", near="n1", approximate=True, **flags)
        assert result["results"] == gemb("predict", "model", near="n1")["results"]
        return result["indexes_built"], result["warnings"]

    assert (built()[0], built()[0]) == (1, 0)
    (path,) = Path("model/indexes").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert (built()[0], built()[0]) == (1, 0)
    overwrite_vectors("model", clustered(1, 15))
    assert (built()[0], built()[0]) == (1, 0)
    assert "could not be kept" in built(index=path / "inside")[1][0]


def test_a_missing_extra_is_named(shared, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert "pip install" in refusal("predict", shared / "model1", near="n1", approximate=True)


def test_a_small_model_is_searched_exactly(shared):
    result = gemb("predict", shared / "model1", near="n1", approximate=True)
    assert result["results"] == gemb("predict", shared / "model1", near="n1")["results"]
    assert (result["recall"], result["indexes_built"]) == (1, 0)


@pytest.mark.parametrize("kind", ["dot", "transe"])
def test_many_lists_are_found_through_a_graph(large, kind, monkeypatch):
    monkeypatch.setattr(index, "_FLAT_LISTS", 100)
    for built in (1, 0):
        result, recall = compared(large / kind, queries=large / "head.tsv")
        assert 0.95 < recall < 1 and result["indexes_built"] == built
    assert b"IHNf" in next(Path("index").iterdir()).read_bytes()

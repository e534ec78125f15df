from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.partition import holdout
from stages.partition.options import PartitionOptions
from stages.partition.stage import partition
from tests.support import (
    ROOT,
    checksums,
    community_edges,
    file_of,
    gemb,
    named_edges,
    node_names,
    numbered_edges,
    refusal,
    write_edges,
)


@pytest.mark.parametrize("bipartite", [{}, {"bipartite": True}])
def test_many_blocks_keep_every_edge_in_its_bucket(bipartite):
    rng = np.random.default_rng(0)
    ends = (60_000 * rng.random((150_000, 2)) ** 3).astype(int)
    edges = [(f"name-{h}", f"r{h % 7}", f"name-{t}") for h, t in ends.tolist()]
    write_edges("edges.tsv", edges)
    flags = {"partitions": 7, **bipartite}
    summary = gemb("partition", "edges.tsv", out="graph", memory="1M", **flags)
    assert named_edges("graph") == sorted(edges)
    assert summary["duplicate_edges"] == len(edges) - len(set(edges))
    assert summary["self_loops"] == (0 if bipartite else sum(h == t for h, _, t in edges))

    stored = numbered_edges("graph", "train")
    heads, tails = summary.get(
        "sides", {"head": summary["nodes"], "tail": summary["nodes"]}
    ).values()
    buckets = stored[:, 0] * 7 // heads * 7 + (stored[:, 2] - summary["nodes"] + tails) * 7 // tails
    sizes = np.diff(np.load(file_of("graph", "buckets"))[0])
    assert np.array_equal(buckets, np.repeat(np.arange(49), sizes))
    assert np.array_equal(np.load(file_of("graph", "degrees")), np.bincount(stored[:, ::2].ravel()))

    write_edges("edges.tsv", edges[::-1])
    gemb("partition", "edges.tsv", out="again", threads=3, **flags)
    assert checksums("again")["train"] == checksums("graph")["train"]


def test_given_splits_and_unseen_nodes_are_counted():
    summary = gemb(
        "partition",
        write_edges("train.tsv", [(1, 2), (2, 1), (2, 2), (1, 2)]),
        valid=write_edges("valid.tsv", [(1, 9)]),
        test=write_edges("test.tsv", [(8, 9), (1, 1)]),
        undirected=True,
        out="graph",
    )
    assert summary["edges"] == {"train": 4, "valid": 1, "test": 2}
    assert summary["edges_with_unseen_nodes"] == {"valid": 1, "test": 1}
    assert [
        summary[key] for key in ("nodes", "duplicate_edges", "self_loops", "untrained_nodes")
    ] == [4, 2, 2, 2]


def test_files_must_agree_on_their_columns():
    write_edges("train.tsv", [("a", "knows", "b")])
    assert "relation" in refusal(
        "partition", "train.tsv", test=write_edges("t.tsv", [("a", "b")]), out="g"
    )


def test_the_holdout_stays_put_as_the_graph_grows(monkeypatch):
    edges = community_edges()
    gemb("partition", write_edges("old.tsv", edges[::2]), holdout=0.1, out="old")
    grown = edges + [(t, "other", h) for h, _, t in edges]
    summary = gemb("partition", write_edges("new.tsv", grown), holdout=0.1, partitions=3, out="new")
    assert summary["edges"]["test"] == pytest.approx(0.1 * len(grown), rel=0.25)
    splits_of_pair = Counter()
    for split in ("train", "valid", "test"):
        assert set(named_edges("old", split)) <= set(named_edges("new", split))
        splits_of_pair.update({frozenset(edge[::2]) for edge in named_edges("new", split)})
    assert set(splits_of_pair.values()) == {1}

    monkeypatch.setattr(holdout, "MAX_HELD_OUT", 100)
    assert 50 < gemb("partition", "new.tsv", holdout=0.1, out="capped")["edges"]["test"] < 150
    assert set(named_edges("old")) <= set(named_edges("capped"))
    gemb("partition", "old.tsv", holdout=0.1, seed=1, out="reseeded")
    assert named_edges("reseeded") != named_edges("old")


@pytest.mark.parametrize("shape", ["star", "path"])
def test_holdout_on_a_tree(shape):
    edges = [(0 if shape == "star" else n, n + 1) for n in range(100)]
    summary = gemb("partition", write_edges("e.tsv", edges), holdout=0.2, out="graph")
    seen = {node for edge in named_edges("graph") for node in edge[::2]}
    unseen = sum(not seen >= set(edge[::2]) for edge in named_edges("graph", "test"))
    assert sum(summary["edges"].values()) == 100
    assert summary["edges_with_unseen_nodes"]["test"] == unseen > 0


def test_a_log_of_users_and_items_keeps_its_weights():
    Path("log.csv").write_text("user_id,item_id,plays,day\n7,7,3,mon\n7,8,0.5,tue\n7,7,4,tue\n")
    columns = "head=user_id,tail=item_id,weight=plays"
    summary = gemb("partition", "log.csv", bipartite=True, columns=columns, out="graph")
    assert (summary["nodes"], summary["sides"]) == (3, {"head": 1, "tail": 2})
    names, weights = node_names("graph"), np.load(file_of("graph", "weights"))
    tails = [names[tail] for tail in numbered_edges("graph", "train")[:, 2]]
    assert sorted(zip(tails, weights, strict=True)) == [("7", 3), ("7", 4), ("8", 0.5)]


def test_features_and_labels_join_by_name():
    write_edges("e.tsv", [("007", "7"), ("7", "NA")])
    Path("f.csv").write_text("Node;x;y\nNA;1;2\nalone;5;6\n007;3;4\n")
    Path("l.csv").write_text(
        "split,Label,node\nTrain,01,7\ntest,b,alone\nunused,c,NA\nval,d,ghost\n"
    )
    summary = gemb("partition", "e.tsv", features="f.csv", labels="l.csv", out="graph")
    rows = dict(
        zip(node_names("graph"), np.load(file_of("graph", "features")).tolist(), strict=True)
    )
    assert rows == {"007": [3, 4], "7": [0, 0], "NA": [1, 2], "alone": [5, 6]}
    assert summary["features"] == {"dim": 2, "nodes": 3, "nodes_without": 1}
    assert summary["labels"] == {"nodes": 2, "classes": 2, "unknown_nodes": 1, "left_out": 1}
    labels = pd.read_parquet(file_of("graph", "labels")).sort_values("node")
    assert labels[["node", "label", "split"]].to_numpy().tolist() == [
        ["7", "01", "train"],
        ["alone", "b", "test"],
    ]
    assert [node_names("graph")[node] for node in labels["id"]] == ["7", "alone"]


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("features", "node,x\na,1\nb,nan\n", "line 3"),
        ("features", "node,x\na,1\na,2\n", "'a' twice"),
        ("labels", "node,label\nghost,1\n", "labels no node"),
        ("labels", "node,x,y\na,1,2\n", "--label-columns"),
    ],
)
def test_bad_features_and_labels(flag, text, message):
    Path("table.csv").write_text(text)
    edges = write_edges("e.tsv", [("a", "b")])
    assert message in refusal("partition", edges, out="graph", **{flag: "table.csv"})


def test_the_sample_graph():
    folder = ROOT / "sample_data"
    files = {"features": folder / "features.parquet", "labels": folder / "labels.tsv"}
    summary = gemb("partition", folder / "edges.tsv", memory="2M", out="graph", **files)
    assert summary["nodes"] == summary["labels"]["nodes"] == 10_000
    assert summary["partitions"] > 1
    given = pd.read_parquet(files["features"]).set_index("node").loc[node_names("graph")]
    assert np.array_equal(np.load(file_of("graph", "features")), np.stack(given["features"]))


def test_256_partitions_take_no_more_files_than_one():
    edges = write_edges("e.tsv", community_edges(nodes=1000))
    gemb("partition", edges, partitions=256, out="many")
    gemb("partition", edges, partitions=1, out="one")
    assert checksums("many").keys() == checksums("one").keys()
    assert named_edges("many") == named_edges("one")


@pytest.mark.parametrize(
    "flags",
    [
        {"partitions": 16},
        {"partitions": 257},
        {"partitions": 0},
        {"dim": 0},
        {"seed": -1},
        {"skip-lines": -1},
        {"holdout": 0.5},
        {"holdout": "nan"},
        {"holdout": 0.1, "test": "e.tsv"},
    ],
)
def test_bad_options(flags):
    edges = write_edges("e.tsv", [(1, 2), (2, 3)])
    assert f"--{next(iter(flags))}" in refusal("partition", edges, out="graph", **flags)


def test_the_stage_checks_its_options_and_runs_on_any_thread():
    with pytest.raises(InputError, match="--partitions is 257"):
        PartitionOptions(partitions=257)
    sources = {"train": [Path(write_edges("e.tsv", [(1, 2), (2, 3)]))]}
    with ThreadPoolExecutor(1) as pool:
        summary = pool.submit(partition, sources, Path("graph"), PartitionOptions(), Job(1))
    assert summary.result()["nodes"] == 3


def test_flags_with_no_effect_are_named_also_on_reuse():
    pd.DataFrame({"src": [1, 2], "dst": [2, 3]}).to_parquet("e.parquet")
    flags = {"no_header": True, "skip_lines": 1, "partitions": 1, "dim": 8}
    for reused in (False, True):
        summary = gemb("partition", "e.parquet", out="graph", **flags)
        named = [warning.split(" has no effect")[0] for warning in summary["warnings"]]
        assert (named, summary["reused"]) == (["--dim", "--no-header", "--skip-lines"], reused)

"""A log's stored times, its splits by date and by the last edge, and `--event-weights`."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.graph.adjacency import Adjacency
from stages.core.graph.edge_files import EdgeFlags, open_edges
from stages.core.graph.graph import Graph
from stages.core.graph.options import SPLITS
from stages.core.runtime.job import Job, Progress
from stages.core.storage import runs
from stages.core.tables.edges.roles import Expected
from stages.partition import last_split
from tests.partition.typed import write
from tests.support import checksums, file_of, gemb, manifest, node_names, refusal, write_edges

START, DAY = 1_700_006_400, 86_400
HEADER = ("user", "item", "weight", "time")
SHOP = "user,item,event / a,x,View / a,y,buy / b,x,BUY / b,y,view / c,z,remove"
WEIGHTS = {"event_weights": "view=1, Buy=5,remove=0", "out": "g"}


def make_log(count=400, days=30):
    """Rows of user, item, weight and seconds, with repeats, equal times and rare users."""
    rng = np.random.default_rng(0)
    users, items = (40 * rng.random(count) ** 4).astype(int), rng.integers(9, size=count)
    weights, times = rng.integers(1, 6, count), START + DAY * rng.integers(days, size=count)
    rows = zip(users, items, weights.tolist(), times.tolist(), strict=True)
    return [(f"u{user}", f"i{item}", weight, time) for user, item, weight, time in rows]


def write_log(rows, name="log.tsv"):
    return write_edges(name, [HEADER[: len(rows[0])], *rows])


def stored(split="train", graph="g"):
    """Sorted rows of head, tail, and any weight and time in seconds."""
    names, files = node_names(graph), manifest(graph)["files"]
    edges = np.load(file_of(graph, split))
    columns = [[names[node] for node in edges[:, end]] for end in (0, 2)]
    for key, unit in (("weights", 1), ("times", 10**6)):
        if (key := key if split == "train" else f"{split}-{key}") in files:
            columns.append((np.load(file_of(graph, key)) / unit).tolist())
    return sorted(zip(*columns, strict=True))


def date_of(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}Z"


def last_two(rows):
    by_user, splits = defaultdict(list), {split: [] for split in SPLITS}
    for row in sorted(rows, key=lambda row: row[3]):
        by_user[row[0]].append(row)
    for own in by_user.values():
        if len(own) >= 3:
            splits["test"].append(own.pop())
            splits["valid"].append(own.pop())
        splits["train"] += own
    return {split: sorted(own) for split, own in splits.items()}


@pytest.mark.parametrize("flags", [{}, {"split_by": "time"}, {"train_all": True}])
def test_each_edge_keeps_its_time_in_any_order_of_rows(flags, monkeypatch):
    rows = [*make_log(), *(("u0", "i0", 1, START - DAY * day) for day in range(-20, 20))]
    flags = flags | {"holdout": 0.1, "partitions": 2}
    summary = gemb("partition", write_log(rows), out="g", **flags)
    assert sorted(row for split in SPLITS for row in stored(split)) == sorted(rows)
    times = [row[3] for row in stored()]
    assert summary["times"] == {"first": date_of(min(times)), "last": date_of(max(times))}
    # The repeats of one pair then fill several groups of the sort.
    monkeypatch.setattr(runs, "_cost", lambda rows, size: 4_000_000 * rows)
    gemb("partition", write_log(rows[::-1]), out="turned", **flags)
    assert {**checksums("turned"), "nodes": None} == {**checksums("g"), "nodes": None}


@pytest.mark.parametrize("row_cost", [1, 2_000_000])
def test_the_adjacency_has_each_pairs_events_in_order(row_cost, monkeypatch):
    rows = [(user, item, weight, time - START - 9 * DAY) for user, item, weight, time in make_log()]
    gemb("partition", write_log(rows), out="g")
    monkeypatch.setattr(runs, "_cost", lambda rows, size: row_cost * rows)
    graph, number = Graph.open(Path("g")), {name: at for at, name in enumerate(node_names("g"))}
    adjacency = Adjacency.of(graph, "train", Job(memory_flag=1 << 30))
    found = [
        row
        for each in adjacency.entries(np.arange(len(number)), 100)
        for row in zip(each.nodes, each.neighbours, each.times // 10**6, each.weights, strict=True)
    ]
    forth = [(number[user], number[item], time, weight) for user, item, weight, time in rows]
    assert found == sorted(forth + [(item, user, *rest) for user, item, *rest in forth])


def test_times_stay_with_their_edges_when_held_out_ones_are_taken_out():
    rows = make_log()
    test = write_log([row[:2] for row in rows[:5]], "test.tsv")
    summary = gemb("partition", write_log(rows), test=test, strict=True, out="g")
    held_out = {row[:2] for row in rows[:5]}
    assert stored() == sorted(row for row in rows if row[:2] not in held_out)
    assert summary["taken_out_of_train"] > 5 and "test-times" not in checksums("g")


def test_later_events_are_held_out_even_if_all_are_repeats():
    rows = make_log(30)
    later = write_log([(*row[:3], row[3] + 99 * DAY) for row in rows], "later.tsv")
    gemb("partition", write_log(rows), test=later, out="g")
    assert stored() == sorted(rows)
    gemb("partition", "log.tsv", test=write_log(rows[:1], "copy.tsv"), out="g")
    assert rows[0] not in stored()


def test_other_times_are_another_graph():
    rows, digests = make_log(30), []
    for shift, partitions in ((0, 1), (0, 2), (1, 1)):
        log = write_log([(*rows[0][:3], START + shift), *rows[1:]])
        gemb("partition", log, partitions=partitions, force=True, out="g")
        digests.append(Graph.open(Path("g")).digest)
    assert digests[0] == digests[1] != digests[2]


def test_a_graph_that_passed_over_its_times_is_made_again():
    gemb("partition", write_log(make_log(30)), out="g")
    assert gemb("partition", "log.tsv", out="g")["reused"]
    record = manifest("g")
    del record["files"]["times"], record["summary"]["times"]
    Path("g/manifest.json").write_text(json.dumps(record))
    assert "times" in gemb("partition", "log.tsv", out="g")


@pytest.mark.parametrize("odd", ["9999-12-31", "soon", "02/03/2024"])
def test_a_time_that_cannot_be_read_costs_only_the_times(odd):
    write("log.csv", f"user,item,time / a,x,2024-01-01 / a,y,{odd} / b,x,2024-01-03")
    (warning,) = gemb("partition", "log.csv", out="g")["warnings"]
    assert "log.csv, line 3" in warning and "--columns time=_" in warning
    assert gemb("partition", "log.csv", out="g")["reused"]
    gemb("partition", "log.csv", columns="time=_", strict=True, out="plain")
    assert checksums("g") == checksums("plain")
    assert "log.csv, line 3" in refusal("partition", "log.csv", split_by="last", out="g")


def test_edges_with_no_time_count_as_the_earliest():
    write("log/a.csv", "user,item,time / a,x, / a,y,7 / b,x,NULL / b,y,5")
    write("log/b.csv", "user,item / c,x")
    edges = [
        "--edges=user:buys:item=log",
        f"--edges=item:in:shop={write('s.csv', 'item,shop / x,s')}",
    ]
    (warning,) = gemb("partition", *edges, drop_incomplete=True, out="g")["warnings"]
    assert "3 edge(s) have no time" in warning
    assert [row[2] for row in stored()] == [5, 7, 5, 5, 5, 5]


def test_the_training_days_tell_how_held_out_days_are_written():
    write("train.csv", "user,item,date / a,x,31/01/2024 / b,y,30/01/2024")
    write("t.csv", "user,item,date / a,y,01/02/2024")
    gemb("partition", "train.csv", test="t.csv", strict=True, out="g")
    assert date_of(stored("test")[0][2]) == "2024-02-01T00:00:00Z"
    assert Graph.open(Path("g")).reading.date_order == "dmy"


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_exported_times_are_read_back(suffix):
    for rows in (make_log(20), [("a", "x", 1, 0), ("a", "y", 1, 1.5)]):
        gemb("partition", write_log(rows), out="g")
        gemb("export", "g", split="train", to=f"out.{suffix}")
        gemb("partition", f"out.{suffix}", bipartite=True, strict=True, out="again")
        assert stored(graph="again") == sorted(rows)


@pytest.mark.parametrize("head_bytes", [40, 1 << 25])
def test_each_heads_last_two_edges_are_held_out(head_bytes, monkeypatch):
    monkeypatch.setattr(last_split, "_HEAD_BYTES", head_bytes)
    rows, flags = make_log(days=4), {"split_by": "last", "memory": "1G", "strict": True, "out": "g"}
    parts = [write_log(rows[at : at + 150], f"{at}.tsv") for at in range(0, len(rows), 150)]
    summary = gemb("partition", *parts, min_weight=2, **flags)
    assert {split: stored(split) for split in SPLITS} == last_two([r for r in rows if r[2] >= 2])
    assert summary["split_by"] == "last" and summary["held_out_in_train"] > 0

    parts = [write_log([row[:3] for row in rows[at : at + 200]], f"{at}.tsv") for at in (0, 200)]
    placed = [(*row[:3], sum(r[0] == row[0] for r in rows[:at])) for at, row in enumerate(rows)]
    gemb("partition", *parts, **flags)
    assert {split: stored(split) for split in SPLITS} == last_two(placed)
    gemb("partition", *parts, train_all=True, **flags)
    assert stored() == sorted(placed)


def test_a_model_is_scored_on_repeats_but_not_on_what_it_has_learnt():
    rows = make_log()
    for flags in ({"split_by": "last"}, {"test_from": date_of(START + 27 * DAY)}):
        for name, more in (("g", {}), ("all", {"train_all": True})):
            gemb("partition", write_log(rows), out=name, **flags, **more)
            gemb("train-embeddings", name, model="dot", dim=4, epochs=1, out=f"{name}-model")
        assert gemb("evaluate", "g-model", graph="g")["split"] == "test"
        assert "has learnt from test edges" in refusal("evaluate", "all-model", graph="g")


def test_the_test_begins_at_a_date():
    rows, first = make_log(days=200), START + 190 * DAY
    tested = sorted(row for row in rows if row[3] >= first)
    for flags, wanted in (({}, len(tested)), ({"holdout": 0.2}, 80)):
        summary = gemb(
            "partition", write_log(rows), test_from=date_of(first)[:10], out="g", **flags
        )
        train, valid, test = map(stored, SPLITS)
        assert test == tested and sorted(train + valid + test) == sorted(rows)
        assert max(row[3] for row in train) < min(row[3] for row in valid)
        assert abs(len(valid) - wanted) <= 3
        assert (summary["split_by"], summary["held_out_from"]["test"]) == ("time", date_of(first))


def test_splits_that_a_log_cannot_have():
    write("log.csv", "user,item,date / a,x,2024-01-01 / b,x,2024-01-01 / b,y,2024-01-09")
    for flags, cause in (
        ({"split_by": "last"}, "no head has 3 edges"),
        ({"split_by": "last", "test": "log.csv"}, "--split-by last makes the splits"),
        ({"split_by": "last", "test_from": "2024-01-05"}, "--test-from splits by time"),
        ({"test_from": "2024-01-01"}, "give a later --test-from"),
        ({"test_from": "2024-02-01"}, "the last edge is of 2024-01-09"),
        ({"test_from": "03/01/2024"}, "write it like 2024-03-31"),
        ({"test_from": "2024-01-05", "columns": "time=_"}, "no time column"),
    ):
        assert cause in refusal("partition", "log.csv", out="g", **flags)
    summary = gemb("partition", "log.csv", test_from="2024-01-05", out="g")
    assert summary["edges"] == {"train": 2, "valid": 0, "test": 1}
    assert "none is held out for validation" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SHOP, ["e.csv"]),
        (SHOP.replace("event", "type"), ["--edges=user:likes:item=e.csv"]),
        (SHOP.replace("event", "did"), ["e.csv", "--columns=head=user,tail=item"]),
        (SHOP.partition(" / ")[2], ["e.csv", "--bipartite", "--columns=head,tail,relation"]),
        (SHOP.partition(" / ")[2], ["e.csv", "--bipartite"]),
    ],
)
def test_events_become_one_weighted_relation_in_later_files_too(text, words):
    write("e.csv", text)
    summary = gemb("partition", *words, strict=True, **WEIGHTS)
    expected = [("a", "x", 1), ("a", "y", 5), ("b", "x", 5), ("b", "y", 1)]
    assert stored() == expected
    assert (summary["relations"], summary["nodes"], summary["zero_weight_events"]) == (1, 4, 1)
    graph = Graph.open(Path("g"))
    ((rows, _),) = open_edges(graph, Path("e.csv"), EdgeFlags(), Expected(), Progress())
    (block,) = rows.blocks()
    assert (
        list(pd.DataFrame(block.columns)[["head", "tail", "weight"]].itertuples(False)) == expected
    )


def test_numbered_events_multiply_a_weight():
    write("e.csv", "user_id,item_id,behavior_type,weight / 1,1,1,2 / 1,4,4,3 / 4,1,1,1")
    gemb("partition", "e.csv", event_weights="1=0.5,4=2", min_weight=1, out="g")
    assert stored() == [("1", "1", 1), ("1", "4", 6)]


def test_events_that_have_no_weight():
    write("e.csv", SHOP)
    for spec, cause in (
        ("view=1,buy=5", "e.csv, line 6: the event 'remove' is none of"),
        ("view=1,VIEW=2", "list each event once"),
        ("view=-1", "a weight from 0"),
        ("view", "like view=1,buy=5"),
        ("view=0", "leave out every event"),
    ):
        assert cause in refusal("partition", "e.csv", event_weights=spec, out="g")
    write("e.csv", "user,item / a,x")
    assert "--columns relation=NAME" in refusal("partition", "e.csv", **WEIGHTS)

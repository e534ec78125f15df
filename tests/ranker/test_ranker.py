"""`gemb train-ranker`, and the commands that use its result."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gemb as api
from stages.core.runtime.errors import StoppedError
from stages.train_ranker import stage
from tests.ranker.conftest import family_edges
from tests.support import call, checksums, gemb, manifest, named_edges, refusal, start, write_edges


def answers(model, *words, **flags):
    gemb("predict", model, *words, to="top.parquet", **flags)
    return pd.read_parquet("top.parquet")


def queries_of(edges, path="q.tsv"):
    return write_edges(path, [("head", "relation"), *sorted({edge[:2] for edge in edges})])


def test_it_finds_a_planted_rule_and_says_so(family):
    def uncles(model):
        return gemb("evaluate", family / model, relation="uncle", direction="tails")["mrr"]

    assert uncles("ranked") > 0.6 > 0.3 > uncles("model")
    held_out = [edge for edge in named_edges(family / "graph", "test") if edge[1] == "uncle"]
    best = answers(
        family / "ranked", queries=queries_of(held_out), top=1, explain=1, exclude="train"
    )
    is_told = best.reasons.str[0].str.contains(r"-parent-> \S+ -brother->")
    assert is_told.mean() > 0.6 and best.probability[is_told].mean() > 0.6


def test_each_reason_s_edges_train(family):
    train, seen = set(named_edges(family / "graph")), set()
    table = answers(family / "ranked", queries=queries_of(sorted(train)[::20]), explain=6)
    for head, node, reasons in zip(table["head"], table.node, table.reasons, strict=True):
        for reason in reasons:
            steps = re.findall(r"(=p\d+) (<?)-(\w+)->? (?=(=p\d+))", reason)
            assert {(b, r, a) if back else (a, r, b) for a, back, r, b in steps} <= train
            seen.add(kind := reason.split()[0])
            assert kind in ("no", "like") or steps[0][0] == head
            assert kind in ("no", "others") or steps[-1][-1] == node
    assert seen >= {"the", "others", "no"}


def test_a_link_of_another_relation_is_always_shown(family):
    head, _, tail = next(edge for edge in named_edges(family / "graph") if edge[1] == "brother")
    claim = write_edges(
        "c.tsv", [(head, "uncle", tail), (head, "brother", tail), ("x", "uncle", tail)]
    )
    table = answers(family / "ranked", edges=claim, explain=1)
    assert table.reasons[0][0] == f"linked: {head} -brother-> {tail}"
    assert table.probability.isna().tolist() == [False, True, True]


@pytest.mark.parametrize("protocol", [{}, {"memory": "1K"}])
def test_evaluate_ranks_what_predict_lists(family, protocol):
    graph, ranked = family / "graph", family / "ranked"
    test = [edge for edge in named_edges(graph, "test") if edge[1] == "parent"]
    table = answers(ranked, queries=queries_of(test), top=10_000, exclude="train,valid")
    ranks = table.set_index(["head", "relation", "node"])["rank"].reindex(test).dropna()
    result = gemb("evaluate", ranked, relation="parent", direction="tails", top=200, **protocol)
    assert len(ranks) == len(test) and ranks.max() > 200 > 96 > ranks.min()
    assert result["recall_at_200"] == pytest.approx((ranks <= 200).mean())
    assert result["ndcg_at_200"] == pytest.approx(((ranks <= 200) / np.log2(ranks + 1)).mean())
    first = table[table["rank"] <= 10]
    bands = pd.DataFrame(result["calibration"])
    assert bands.answers @ bands.probability == pytest.approx(first.probability.sum())
    assert bands.answers @ bands.true == pytest.approx((ranks <= 10).sum())
    assert table.groupby("head").probability.is_monotonic_decreasing.all()


def test_an_answer_is_the_same_however_it_is_asked(family):
    ranked, asked = family / "ranked", {"head": "=p7", "relation": "uncle"}
    whole = answers(ranked, top=300, **asked).set_index("node")[["score", "probability"]]
    some = whole.index[::7]
    only = answers(ranked, only=write_edges("o.txt", [(each,) for each in some]), top=300, **asked)
    edges = answers(ranked, edges=write_edges("c.tsv", [("=p7", "uncle", each) for each in some]))
    assert only.node.tolist() == some.tolist()
    for table in (only, edges):
        np.testing.assert_allclose(table[["score", "probability"]], whole.loc[some], rtol=1e-9)
    loaded = api.load(ranked).predict(top=300, **asked)
    assert loaded["probability"].to_pylist() == whole.probability.tolist()


def test_the_probabilities_are_calibrated(family):
    result = gemb("evaluate", family / "ranked", out="scores")
    assert result["calibration_error"] < 0.03 and result["calibration"][-1]["true"] > 0.8
    gemb("report", family / "graph", family / "ranked", "scores", to="r.html")
    assert re.search(
        "Are the probabilities right.*Example answers.*%: ", Path("r.html").read_text(), re.S
    )


def test_threads_a_stop_and_the_test_edges_change_nothing(family, monkeypatch):
    def ranker_files(model):
        return {
            key: each for key, each in checksums(model).items() if key not in checksums("model")
        }

    def stop(*_):
        raise StoppedError(15)

    edges = {split: named_edges(family / "graph", split) for split in ("train", "valid", "test")}
    files = {split: write_edges(f"{split}.tsv", rows) for split, rows in edges.items()}
    write_edges("test.tsv", [(tail, relation, head) for head, relation, tail in edges["test"]
                             if (tail, relation, head) not in edges["train"]])  # fmt: skip
    gemb("partition", files.pop("train"), partitions=2, out="graph", **files)
    gemb("train-embeddings", "graph", dim=8, epochs=3, out="model")
    with monkeypatch.context() as patch:
        patch.setattr(stage, "gather_examples", stop)
        refusal("train-ranker", "model", out="ranked", code=143)
    monkeypatch.setattr(stage, "count_rules", stop)
    gemb("train-ranker", "model", out="ranked", threads=3, memory="1M")
    assert len(ranker_files("ranked")) > 10
    assert ranker_files("ranked") == ranker_files(family / "ranked")
    assert gemb("train-ranker", "model", out="ranked")["reused"]


def test_a_log_gets_what_follows_and_its_repeats(log):
    def recall(model, **flags):
        return gemb("evaluate", log / model, top=3, **flags)["recall_at_3"]

    assert recall("ranked") > recall("model") + 0.1
    assert recall("ranked", repeats=True) > recall("model", repeats=True) + 0.1
    table = answers(log / "ranked", "--all", top=3, explain=2, repeats=True)
    words = set(table.reasons.explode().str.split().str[0])
    assert {"follows", "a"} <= words and not table.reasons.explode().str.contains(r"\bu\d").any()
    assert table.equals(answers(log / "ranked", "--all", top=3, explain=2, repeats=True, threads=1))


@pytest.mark.parametrize("flags", [{}, {"repeats": True}, {"top": 500}])
def test_a_loaded_model_s_short_way_gives_the_same_rows(log, flags):
    model, heads = api.load(log / "ranked"), ["u9", "u1", "u9"]
    short = model.predict(head=heads, **flags).to_pandas()
    assert all(model._lists.values())
    assert short.equals(answers(log / "ranked", *(f"--head={each}" for each in heads), **flags))


def test_ranks_give_the_same_rows(log):
    flags = {"top": 2, "explain": 1}
    assert (
        start("predict", log / "ranked", "--all", workers=2, to="two.parquet", **flags).wait() == 0
    )
    assert pd.read_parquet("two.parquet").equals(answers(log / "ranked", "--all", **flags))


def test_new_edges_get_the_vectors_order(log):
    new = write_edges("new.tsv", [("head", "tail"), ("fresh", "i3"), ("fresh", "i4")])
    ranked, plain = (
        answers(log / each, "--head", "u1", head="fresh", with_edges=new)
        for each in ("ranked", "model")
    )
    is_new = ranked["head"] == "fresh"
    assert ranked.probability.isna().equals(is_new) and ranked.node[is_new].equals(
        plain.node[is_new]
    )


def test_init_keeps_the_weights_and_counts_again(family):
    gemb("partition", family / "e.tsv", out="all")
    gemb("train-embeddings", "all", init=family / "model", epochs=1, out="refitted")
    assert "--holdout" in refusal("train-ranker", "refitted", out="ranked")
    gemb("train-ranker", "refitted", init=family / "ranked", out="ranked")
    before, after = checksums(family / "ranked"), checksums("ranked")
    assert before["ranker-inner"] == after["ranker-inner"] and before["rules"] != after["rules"]
    assert answers("ranked", head="=p0", relation="rare").probability.between(0, 1).all()


def test_it_is_never_scored_on_the_edges_that_it_was_fitted_on(family):
    assert "was fitted on valid" in refusal("evaluate", family / "ranked", split="valid")
    train, valid, test = (
        write_edges(f"{each}.tsv", named_edges(family / "graph", each))
        for each in ("train", "valid", "test")
    )
    gemb("partition", train, valid=test, test=valid, out="graph")
    gemb("train-embeddings", "graph", dim=8, epochs=1, out="model")
    gemb("train-ranker", "model", init=family / "ranked", out="ranked")
    assert "was fitted on test" in refusal("evaluate", "ranked")
    assert gemb("evaluate", "ranked", split="valid")["mrr"] > 0


def test_without_a_gain_it_keeps_the_vectors_order():
    edges = np.random.default_rng(0).integers(150, size=(400, 2))
    gemb("partition", write_edges("e.tsv", edges), holdout=0.02, undirected=True, out="graph")
    gemb("train-embeddings", "graph", dim=8, epochs=2, out="model")
    assert not gemb("train-ranker", "model", out="ranked")["ranker"]["reorders"]
    for exclude in ("all", "none"):
        plain, ranked = (
            answers(each, "--all", top=90, exclude=exclude) for each in ("model", "ranked")
        )
        assert ranked.node.equals(plain.node) and ranked.probability.max() < 0.5
    assert gemb("evaluate", "ranked")["mrr"] == gemb("evaluate", "model")["mrr"]


def test_names_stay_text_in_one_cell(family):
    asked = {"head": "=p7", "relation": "uncle", "explain": 3}
    lists = answers(family / "ranked", **asked).reasons
    for name, separator in (("a.csv", ","), ("a.tsv", "\t")):
        gemb("predict", family / "ranked", to=name, **asked)
        assert pd.read_csv(name, sep=separator).reasons.tolist() == list(map("; ".join, lists))
    assert lists.explode().str.match("[a-z]").all()
    assert lists[0][0] in call("predict", family / "ranked", **asked)[1]


def test_refusals(family, log):
    model, ranked = family / "model", family / "ranked"
    assert "gemb train-ranker" in refusal("predict", model, head="=p1", relation="uncle", explain=1)
    assert "gemb train-embeddings" in refusal("train-ranker", model, graph=log / "graph", out="r")
    assert "has no ranker" in refusal("train-ranker", model, init=model, out="r")
    assert "another kind of model" in refusal("train-ranker", model, init=log / "ranked", out="r")
    assert "already" in refusal("train-ranker", ranked, out="r")
    assert "would replace" in refusal("train-ranker", model, out=model)
    assert "give one of links" in refusal("train-ranker", model, without="luck", out="r")
    assert not Path("r").exists() and manifest(ranked)["format_version"] == 1


def test_python_trains_a_ranker_and_loads_no_stale_one():
    frame, flags = pd.DataFrame(family_edges(people=100)), {"dim": 4, "holdout": 0.1, "out": "run"}
    frame.columns, asked = ["head", "relation", "tail"], {"head": "=p7", "relation": "uncle"}
    assert "probability" in api.train(frame, epochs=1, **flags).predict(**asked).column_names
    assert api.load("run").path.name == "ranked"
    api.train(frame, epochs=2, ranker=False, **flags)
    assert api.load("run").path.name == "model"


def test_resource_allocation_is_a_baseline_of_plain_graphs():
    whole = nx.powerlaw_cluster_graph(90, 3, 0.6, seed=0)
    gemb("partition", write_edges("e.tsv", whole.edges), holdout=0.1, undirected=True, out="graph")
    gemb("train-embeddings", "graph", dim=4, epochs=1, out="model")
    graph, ranks = nx.Graph([edge[::2] for edge in named_edges("graph")]), []
    graph.add_nodes_from(map(str, whole))
    for edge in named_edges("graph", "test"):
        for anchor, answer in (edge[::2], edge[::-2]):
            others = [(anchor, node) for node in graph if node != anchor]
            sums = {
                node: np.float32(x) for _, node, x in nx.resource_allocation_index(graph, others)
            }
            scores = {n: (sums.get(n, 0), 0 if sums.get(n) else graph.degree[n]) for n in graph}
            rivals = [scores[n] for n in graph if not whole.has_edge(int(anchor), int(n))]
            ranks.append(1 + sum((x > scores[answer]) + (x == scores[answer]) / 2 for x in rivals))
    result = gemb("evaluate", "model")["baselines"]["resource_allocation"]
    assert result["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))

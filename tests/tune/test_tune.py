import json
import shlex
import signal
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.tune import search, sizes, trials
from stages.tune.dense_core import dense_core
from tests.support import (
    ROOT,
    checksums,
    community_edges,
    file_of,
    gemb,
    manifest,
    named_edges,
    numbered_edges,
    refusal,
    start,
    write_edges,
)

AMPLE = ("--max-time", "1h", "--threads", "1")
SMALL = ("--try", "dim=16", "--try", "epochs=4")
GRID = (*SMALL, "--try", "lr=0,0.3", "--try", "n3=0.01,30,100")


def rerun(command):
    for line in command.split(" && "):
        gemb(*shlex.split(line)[1:], force=True)


def test_a_grid_is_halved_and_the_best_is_an_ordinary_model(shared):
    graph = shared / "graph6"
    words = "tune", graph, "--out", "my model", *AMPLE, *GRID
    result = gemb(*words)
    best, table = result["best"], pd.read_parquet(file_of("my model", "trials"))
    assert (best["settings"]["lr"], best["settings"]["n3"]) == (0.3, 0.01)
    steps = table.groupby("step", sort=False)
    assert steps.size().tolist() == [6, 3, 2] and steps["epochs"].max().tolist() == [1, 2, 4]
    survivors = steps.get_group("round 1").nlargest(3, "mrr")[["lr", "n3"]]
    assert (
        survivors.to_numpy().tolist()
        == steps.get_group("round 2")[["lr", "n3"]].to_numpy().tolist()
    )
    assert best["mrr"] == gemb("evaluate", "my model", graph=graph, split="valid")["mrr"]
    assert gemb(*words) == {**result, "reused": True}

    kept = checksums("my model")
    assert gemb(*shlex.split(result["command"])[1:])["reused"]
    assert (
        gemb(*shlex.split(result["command"].replace("--epochs 4", "--epochs 5"))[1:])["epochs"] == 5
    )
    rerun(result["command"])
    assert {**checksums("my model"), "trials": kept["trials"]} == kept
    assert not gemb(*words)["reused"]


@pytest.mark.slow
def test_the_search_improves_on_the_defaults_and_its_command_repeats_it(monkeypatch):
    monkeypatch.setattr(search, "_LARGEST_ROUND", 1)
    monkeypatch.setattr(search, "_LARGEST_FINAL", 4)
    gemb("partition", write_edges("e.tsv", community_edges(count=1500)), holdout=0.1, out="graph")
    # So low a rate learns too little in the default epochs, and a larger run must do better.
    fixed = {"lr": 0.00002, "batch_size": 500, "negatives": 32}
    tries = [word for name, value in fixed.items() for word in ("--try", f"{name}={value}")]
    result = gemb("tune", "graph", *tries, *AMPLE, out="model")
    plain = gemb("train-embeddings", "graph", threads=1, out="defaults", **fixed)
    rows = result["trials"]
    assert rows[0]["mrr"] == gemb("evaluate", "defaults", graph="graph", split="valid")["mrr"]
    assert result["best"]["mrr"] > rows[0]["mrr"], pd.DataFrame(rows).to_string()
    assert {row["lr"] for row in rows} == {fixed["lr"]}
    assert rows[-1]["dim"] > plain["dim"] and rows[-1]["epochs"] > plain["epochs"]
    counts = Counter(row["step"] for row in rows)
    assert counts["round 1"] > counts["round 2"] >= counts["round 3"] > counts["final"] == 1
    assert len({row["epochs"] for row in rows if row["step"] == "round 1"}) == 1
    kept = checksums("model")
    rerun(result["command"])
    assert {**checksums("model"), "trials": kept["trials"]} == kept


def test_a_polished_model_has_a_command_of_two_runs(monkeypatch):
    def only_polish(self, ground):
        flags = {"dim": 8, "epochs": 1, "negatives": 2}
        self._polish(ground, self._run_long("defaults", ground, flags))

    monkeypatch.setattr(search.Search, "_search_around_defaults", only_polish)
    gemb("partition", write_edges("e.tsv", community_edges()), holdout=0.1, out="graph")
    result = gemb("tune", "graph", *AMPLE, out="model")
    assert result["best"]["settings"]["negatives"] == 16 and " && " in result["command"]
    kept = checksums("model")
    rerun(result["command"])
    assert {**checksums("model"), "trials": kept["trials"]} == kept


def test_a_log_is_tuned_for_recall_and_a_failed_trial_is_passed_over():
    edges = [(head, tail) for head, _, tail in community_edges(relations=1)]
    gemb("partition", write_edges("e.tsv", edges), holdout=0.1, bipartite=True, out="graph")
    result = gemb("tune", "graph", *AMPLE, *SMALL, "--try", "lr=0.3,1e9", out="model")
    scores = gemb("evaluate", "model", graph="graph", split="valid")
    assert result["best"]["recall_at_20"] == scores["recall_at_20"]
    assert "diverged" in result["warnings"][0]


def test_a_log_has_its_default_as_the_floor_and_tries_spectral_and_dot(monkeypatch):
    monkeypatch.setattr(search, "_LARGEST_ROUND", 0.2)
    edges = [(head, tail) for head, _, tail in community_edges(relations=1)]
    gemb("partition", write_edges("e.tsv", edges), holdout=0.1, bipartite=True, out="graph")
    monkeypatch.setattr(search, "_LARGEST_FINAL", 0.2)
    result = gemb("tune", "graph", *AMPLE, "--try", "dim=16", out="model")
    rows = result["trials"]
    firsts = [(row["step"], row["model"], row["dim"]) for row in rows[:3]]
    assert firsts == [("defaults", "blend", 16), ("spectral", "spectral", 16), ("dot", "dot", 16)]
    assert {row["model"] for row in rows[2:]} == {"dot"}
    gemb("train-embeddings", "graph", dim=16, threads=1, out="defaults")
    assert rows[0]["recall_at_20"] == gemb("evaluate", "defaults", split="valid")["recall_at_20"]
    assert result["best"]["recall_at_20"] == max(row["recall_at_20"] for row in rows)
    tried = {row["smooth"] for row in rows if row["step"] == "round 1"}
    assert min(tried) < rows[2]["smooth"] < max(tried)


def test_a_log_keeps_its_default_when_time_is_short_and_a_grid_is_of_dot():
    edges = [(head, tail) for head, _, tail in community_edges(relations=1)]
    gemb("partition", write_edges("e.tsv", edges), holdout=0.1, bipartite=True, out="graph")
    result = gemb("tune", "graph", max_time="0.001s", device="cpu", threads=1, out="model")
    assert [row["model"] for row in result["trials"]] == ["blend"]
    assert "no time for a search" in result["warnings"][0]
    assert gemb(*shlex.split(result["command"])[1:])["reused"]
    grid = gemb("tune", "graph", *AMPLE, "--try=dim=4,8", out="grid")
    assert {row["model"] for row in grid["trials"]} == {"dot"}


def test_a_killed_search_goes_on(shared):
    words = "tune", shared / "graph1", *AMPLE, *GRID
    gemb(*words, out="whole")
    process, journal = start(*words, out="killed"), Path("killed/.trials/trials.json")
    while not journal.exists() or len(json.loads(journal.read_text())["trials"]) < 5:
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    before = [each for each in json.loads(journal.read_text())["trials"] if each["step"] != "probe"]
    # A trial that ran again would not have this time.
    marked = json.loads(journal.read_text())
    marked["trials"][before[0]["index"]]["seconds"] = 1.5
    journal.write_text(json.dumps(marked))
    assert gemb(*words, out="killed")["trials"][0]["seconds"] == 1.5
    assert checksums("killed") == checksums("whole")
    assert {path.name for path in Path("killed").iterdir()} == {
        path.name for path in Path("whole").iterdir()
    }


@pytest.fixture
def disk(monkeypatch):
    """It has room for models up to `disk.dim` wide."""
    state, train = SimpleNamespace(dim=8, trained=[]), trials.train_embeddings

    def train_if_there_is_room(graph, out, options, job):
        state.trained.append(options.dim)
        usage = SimpleNamespace(free=2**40 * (options.dim <= state.dim))
        with mock.patch("shutil.disk_usage", return_value=usage):
            return train(graph, out, options, job)

    monkeypatch.setattr(trials, "train_embeddings", train_if_there_is_room)
    return state


def test_a_full_disk_ends_the_search_and_not_even_another_search_loses_it(shared, disk):
    words = "tune", shared / "graph1", *AMPLE, "--try=epochs=4"
    assert "room" in refusal(*words, "--try=dim=16,4", out="model", code=1)
    gemb(*words, "--try=dim=2,6", out="model")
    disk.dim, disk.trained = 16, []
    result = gemb(*words, "--try=dim=16,4", out="model")
    assert disk.trained == [16] and result["best"]["settings"]["dim"] == 16
    gemb(*words, "--try=dim=16,4", out="unbroken")
    assert checksums("model") == checksums("unbroken")


def test_a_short_trial_is_kept_if_it_is_the_best_and_none_is_repeated(shared, monkeypatch):
    def shorter_is_better(model, *_):
        return 1 / model.artifact.summary["settings"]["epochs"]

    monkeypatch.setattr(trials, "validate", shorter_is_better)
    monkeypatch.setattr(search, "_LARGEST_ROUND", 0.2)
    monkeypatch.setattr(search, "_LARGEST_FINAL", 1)
    result = gemb("tune", shared / "graph1", *AMPLE, "--try=dim=8", out="model")
    table = pd.DataFrame(result["trials"])
    assert result["best"]["mrr"] == table["mrr"].max() > table["mrr"][0]
    assert manifest("model")["summary"]["settings"]["epochs"] == table["epochs"].min()
    assert not table.drop(columns=["trial", "step", "seconds"]).duplicated().any()


def test_a_slow_graph_is_searched_on_its_core(shared, monkeypatch):
    def slowly(forecast, settings):
        return 100 * settings["epochs"] * (forecast.graph.edge_count("train") > 1500)

    monkeypatch.setattr(sizes.Forecast, "training", slowly)
    monkeypatch.setattr(search, "_MIN_CORE_EDGES", 300)
    result = gemb("tune", shared / "graph6", *SMALL, max_time="20m", out="model")
    assert {row["graph"] for row in result["trials"] if "round" in row["step"]} == {"core"}
    assert result["trials"][result["best"]["trial"] - 1]["graph"] == "whole"
    assert manifest("model")["meta"]["sides"] == [200]


def test_one_question_of_a_typed_graph_is_tuned_on_a_typed_core(monkeypatch):
    def slowly(forecast, settings):
        return 100 * settings["epochs"] * (forecast.graph.path.name == "graph")

    monkeypatch.setattr(sizes.Forecast, "training", slowly)
    monkeypatch.setattr(search, "_MIN_CORE_EDGES", 2000)
    films = ROOT / "sample_data/films"
    edges = (
        f"--edges=user:rates:film={films}/ratings.csv",
        f"--edges=film:has:genre={films}/genres.tsv",
    )
    gemb("partition", *edges, holdout=0.05, out="graph")
    question = {"relation": "rates", "direction": "tails"}
    result = gemb(
        "tune", "graph", *SMALL, "--try", "lr=0,0.1,0.3", max_time="10m", out="model", **question
    )
    assert result["trials"][0]["graph"] == "core"
    scores = gemb("evaluate", "model", graph="graph", split="valid", **question)
    assert result["best"]["recall_at_20"] == scores["recall_at_20"]

    core = dense_core(graph := Graph.open(Path("graph")), 0.5, Path("tuning"), Job())
    nodes = pd.read_parquet(file_of(core.path, "nodes"))
    types = graph.layout.type_of(nodes["node"].to_numpy(int))
    assert nodes["type"].tolist() == [graph.types.names[each] for each in types]
    assert "give --relation" in refusal("tune", "graph", max_time="1m", metric="auc", out="other")


def test_the_core_has_the_best_connected_nodes():
    rng = np.random.default_rng(0)
    edges = [(*(int(300 * rng.random() ** 3) for _ in range(2)), 2.5) for _ in range(4000)]
    gemb("partition", write_edges("e.tsv", edges), columns="head,tail,weight", out="graph")
    dense_core(Graph.open(Path("graph")), 0.2, Path("tuning"), Job())
    whole = numbered_edges("graph", "train")[:, ::2]
    splits = ("train", "valid", "test")
    core = [(int(h), int(t)) for each in splits for h, _, t in named_edges("tuning/core", each)]
    degrees, inside = np.bincount(whole.ravel()), np.isin(np.arange(300), core)
    assert sorted(core) == sorted(map(tuple, whole[inside[whole].all(axis=1)].tolist()))
    assert degrees[inside[: len(degrees)]].min() >= degrees[~inside[: len(degrees)]].max()
    assert (
        len(core) == pytest.approx(800, rel=0.1) and "weights" in manifest("tuning/core")["files"]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--max-time 0.001s", "--max-time is too short"),
        ("--max-time 1m --metric recall_at_20", "one relation"),
        ("--max-time 1m --metric luck", "give one of"),
        ("--max-time 1m --try out=a,b", "like n3=0.01,0.1"),
        ("--max-time 1m --try lr=fast", "--lr takes a number, not 'fast'"),
        ("--max-time 1m --try lr=1,nan", "--lr is nan"),
        ("--max-time 1m --try model=sage", "give one of"),
        ("--max-time 1m --try dim=7", "even"),
    ],
)
def test_bad_requests(shared, words, message):
    assert message in refusal("tune", shared / "graph1", *words.split(), out="model")
    assert not Path("model/.trials").exists()


def test_a_graph_without_validation_edges():
    gemb("partition", write_edges("e.tsv", [(1, 2)]), out="graph")
    assert "--holdout" in refusal("tune", "graph", max_time="1m", out="model")

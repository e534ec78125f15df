import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.manifold import trustworthiness

from stages.report.projection import project
from tests.support import ROOT, gemb, named_edges, refusal, write_edges

NASTY = '<script>alert("$x^$")</script>&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts, self.starts, self.captions = [], [], [], [], []
        self.feed(Path(path).read_text().replace("<wbr>", ""))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.starts += [len(self.texts)] if tag == "h2" else []
        self.captions += [value for name, value in attributes if name == "alt"]
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def section(self, title):
        spans = zip(self.starts, [*self.starts[1:], None], strict=True)
        return next(self.texts[a + 1 : b] for a, b in spans if self.texts[a].startswith(title))


def test_a_page_of_every_kind_is_self_contained_and_keeps_names_as_text():
    edges = [(f"{NASTY}{n}", NASTY, f"{NASTY}{n * k % 30}") for n in range(30) for k in range(5)]
    labels = write_edges(
        "l.tsv", [("node", "label"), *((f"{NASTY}{n}", NASTY * (n % 2 + 1)) for n in range(30))]
    )
    flags = {"holdout": 0.1, "labels": labels, "partitions": 3, "no_quotes": True}
    gemb("partition", write_edges("e.tsv", edges), out="<i>$g^$", **flags)
    gemb("order", "<i>$g^$", buffer=2, out="order")
    gemb("train-embeddings", "<i>$g^$", dim=4, epochs=3, validate=True, out="model")
    mrr = gemb("evaluate", "model", graph="<i>$g^$", out="scores")["mrr"]
    gemb("optimize-qn", "model", labels=labels, holdout=0.4, max_iterations=1, out="fit")
    gemb("gossip-avg", "model", labels=labels, out="gossip")
    stored = ROOT / "tests/stored/format-1/model"
    gemb("evaluate", "fit", data="model", labels=labels, out="classes")
    artifacts = "<i>$g^$", "order", "model", "scores", "fit", "gossip", "classes", stored
    gemb("report", *artifacts, to="r.html")
    page = Page("r.html")
    assert not {"script", "i"} & set(page.tags) and "img" in page.tags
    assert all(link.startswith("data:") for link in page.links)
    assert {NASTY, f"{NASTY}2 ({NASTY})", f"{mrr:.4f}"} <= set(page.texts)
    assert NASTY * 2 in page.section("Results") and "Always the commonest class" in page.texts
    assert any(NASTY in text for text in page.section("Example answers"))
    assert any("has not converged" in text for text in page.texts)
    assert ".html" in refusal("report", "model", to="r.pdf")


def test_the_same_artifacts_give_the_same_page():
    for name in ("a.html", "b.html"):
        gemb("report", ROOT / "tests/stored/format-1/order", to=name)
    assert Path("a.html").read_bytes() == Path("b.html").read_bytes()


def test_what_the_first_release_stored_makes_a_page():
    gemb("report", ROOT / "tests/stored/format-1", to="r.html")
    assert {"Accuracy", "Mean reciprocal rank"} <= set(Page("r.html").section("Results"))


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The results of each, and their page."""
    folder, medicine = tmp_path_factory.mktemp("runs"), ROOT / "sample_data/medicine"
    graph, results = folder / "new/graph", {}
    gemb("partition", medicine / "edges.tsv", nodes=medicine / "nodes.tsv", holdout=0.05, out=graph)
    for run, epochs in (("old", 1), ("new", 4)):
        model = folder / run / "model"
        gemb("train-embeddings", graph, dim=16, epochs=epochs, threads=1, out=model)
        for name, flags in (("a-treats", {"relation": "treats"}), ("scores", {})):
            results[run, name] = gemb(
                "evaluate", model, graph=graph, out=folder / run / name, **flags
            )
    results["drift"] = gemb("compare", model, folder / "old/model", out=folder / "new/drift")
    gemb("report", folder / "new", previous=folder / "old", threads=1, to=folder / "r.html")
    return folder, results, Page(folder / "r.html")


def after(texts, text, count):
    return texts[texts.index(text) + 1 :][:count]


def test_a_metric_stands_beside_its_baseline_and_the_previous_run(two_runs):
    _, results, page = two_runs
    new, old, texts = (
        results["new", "a-treats"],
        results["old", "a-treats"],
        page.section("Results"),
    )
    recalls = [each["recall_at_20"] for each in (new, new["popularity"], old)]
    assert after(texts, "Recall@20", 4)[1:] == [f"{each:.4f}" for each in recalls]
    new, old = results["new", "scores"], results["old", "scores"]
    earlier, verdict = after(texts, "The previous run: old/scores", 2)
    assert earlier == f"{old['mrr']:.4f}" and re.search("better|times as much", verdict)
    assert after(texts, "Baseline: guessing at random", 1) == [f"{new['random_mrr']:.4f}"]
    row, old_row = new["per_relation"][1], old["per_relation"][1]
    mrrs = [each["mrr"] for each in (row, row["tails"], row["heads"])]
    mrrs += [row["random_mrr"], old_row["mrr"]]
    assert after(texts, row["relation"], 6)[1:] == [f"{each:.4f}" for each in mrrs]


def test_runs_are_compared_in_plain_words(two_runs):
    _, results, page = two_runs
    differing = page.section("Settings that differ")
    assert after(differing, "Epochs", 2) == ["4", "1"] and "Floats a node" not in differing
    drift = f"{results['drift']['drift']:.4f}"
    assert after(page.section("What changed"), "Drift of the vectors", 1) == [drift]
    assert page.captions == ["Loss by epoch: old/model (previous), new/model"]
    assert not [text for text in page.texts if re.search("[a-z]_[a-z]", text)]


def test_the_examples_are_the_answers_of_predict_and_ticks_are_held_out_edges(two_runs):
    folder, _, page = two_runs
    graph, texts = folder / "new/graph", page.section("Example answers")[1:]
    held_out = {edge for split in ("valid", "test") for edge in named_edges(graph, split)}
    ids = pd.read_csv(ROOT / "sample_data/medicine/nodes.tsv", sep="\t").set_index("name")["id"]
    assert texts[1] == "Compound → treats → which Disease?" and len(texts) == 6 * 7
    for name, _, *shown in np.reshape(texts, (6, 7)).tolist():
        flags = {"graph": graph, "relation": "treats", "exclude": "train", "top": 5}
        answers = gemb("predict", folder / "new/model", "--trained-only", head=ids[name], **flags)[
            "results"
        ]
        ticks = [(ids[name], "treats", row["node"]) in held_out for row in answers]
        assert shown == [
            row["name"] + " ✓" * tick for row, tick in zip(answers, ticks, strict=True)
        ]
    assert any("✓" in text for text in texts)


def test_a_log_shows_its_dates_histories_and_most_recommended_items():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(40, size=600), "film": rng.integers(60, size=600)})
    log = log.drop_duplicates().assign(film=lambda rows: NASTY + rows["film"].astype(str))
    log["timestamp"] = 1_700_000_000 + 3600 * log.index
    log.to_parquet("log.parquet", index=False)
    flags = {"edges": "user:rates:film=log.parquet", "holdout": 0.1, "split_by": "time"}
    graph = gemb("partition", out="x/graph", **flags)
    gemb("train-embeddings", "x/graph", model="spectral", dim=4, out="x/model")
    scores = gemb("evaluate", "x/model", out="x/scores")
    gemb("report", "x", to="r.html")
    page = Page("r.html")
    assert "script" not in page.tags
    assert {*graph["times"].values(), *graph["held_out_from"].values()} < set(page.section("Dates"))
    results = page.section("Results")
    recent = scores["baselines"]["recent_popularity"]["recall_at_20"]
    assert after(results, "Baseline: offering the recent chart", 1) == [f"{recent:.4f}"]
    assert after(results, "Users with a history", 1) == [str(scores["warm"]["users"])]

    user, _, _, *history = page.section("Example answers")[1:14]
    trained = log[: graph["edges"]["train"]]
    assert history[::2] == trained[trained["user"] == int(user)]["film"].tolist()[:-6:-1]

    gemb("predict", "x/model", all=True, exclude="train", top=10, to="top.parquet")
    counts = pd.read_parquet("top.parquet")["node"].value_counts()
    item, share = after(page.section("Most recommended"), "Share of the lists", 2)
    assert counts[item] == counts.max() and share == f"{counts[item] / 40:.1%}"
    assert "holds no night" in refusal("report", "x", nights="x", to="r.html")


def test_the_map_keeps_neighbours_together():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(10, 30)).repeat(20, 0) + rng.normal(size=(200, 30)) / 2).astype("f")
    assert trustworthiness(vectors, project(vectors), n_neighbors=15, metric="cosine") > 0.98
    for few in (np.zeros((1, 3), "f"), np.zeros((5, 3), "f"), np.eye(2, dtype="f")):
        assert np.isfinite(project(few)).all()

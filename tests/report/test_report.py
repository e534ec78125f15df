from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from sklearn.manifold import trustworthiness

from stages.report.projection import project
from tests.support import ROOT, gemb, refusal, write_edges

NASTY = '<script>alert("$x^$")</script>&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_page_of_every_kind_is_self_contained_and_keeps_names_as_text():
    edges = [(f"{NASTY}{n}", NASTY, f"{NASTY}{n * k % 30}") for n in range(30) for k in range(5)]
    labels = write_edges(
        "l.tsv", [("node", "label"), *((f"{NASTY}{n}", NASTY * (n % 2 + 1)) for n in range(30))]
    )
    flags = {"holdout": 0.1, "labels": labels, "partitions": 3, "no_quotes": True}
    gemb("partition", write_edges("e.tsv", edges), out="<b>$g^$", **flags)
    gemb("order", "<b>$g^$", buffer=2, out="order")
    gemb("train-embeddings", "<b>$g^$", dim=4, epochs=3, validate=True, out="model")
    mrr = gemb("evaluate", "model", graph="<b>$g^$", out="scores")["mrr"]
    gemb("optimize-qn", "model", labels=labels, max_iterations=1, out="fit")
    gemb("gossip-avg", "model", labels=labels, out="gossip")
    stored = ROOT / "tests/stored/format-1/model"
    gemb("report", "<b>$g^$", "order", "model", "scores", "fit", "gossip", stored, to="r.html")
    page = Page("r.html")
    assert not {"script", "b"} & set(page.tags) and page.tags.count("img") == 6
    assert all(link.startswith("data:") for link in page.links)
    assert {NASTY, f"{NASTY}2 ({NASTY})", f"{mrr:.4f}"} <= set(page.texts)
    assert any("has not converged" in text for text in page.texts)
    assert ".html" in refusal("report", "model", to="r.pdf")


def test_the_same_artifacts_give_the_same_page():
    for name in ("a.html", "b.html"):
        gemb("report", ROOT / "tests/stored/format-1/order", to=name)
    assert Path("a.html").read_bytes() == Path("b.html").read_bytes()


def test_the_headline_has_the_users_metrics_beside_popularity_and_a_model_its_settings(attributed):
    gemb("train-embeddings", attributed / "links", dim=8, epochs=2, lr=0.125, out="model")
    scores = gemb("evaluate", "model", graph=attributed / "links", top=5, out="scores")
    gemb("report", "model", "scores", to="r.html")
    texts = Page("r.html").texts
    headline = texts[: texts.index("Where the time went ")]
    own, baseline = np.split(headline, [headline.index("by popularity")])
    for key in ("recall_at_5", "ndcg_at_5"):
        assert {key, f"{scores[key]:.4f}"} <= set(own)
        assert f"{scores['popularity'][key]:.4f}" in baseline
    assert texts[texts.index("lr", texts.index("Settings")) + 1] == "0.125"


def test_the_map_keeps_neighbours_together():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(10, 30)).repeat(20, 0) + rng.normal(size=(200, 30)) / 2).astype("f")
    assert trustworthiness(vectors, project(vectors), n_neighbors=15, metric="cosine") > 0.98
    for few in (np.zeros((1, 3), "f"), np.zeros((5, 3), "f"), np.eye(2, dtype="f")):
        assert np.isfinite(project(few)).all()

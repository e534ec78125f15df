"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support import ROOT, call, gemb, refusal

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "sample_data/README.md"]
_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```\n")


def blocks_of(page, language):
    found = _BLOCK.findall((ROOT / "docs" / page).read_text())
    return [code for kind, code in found if kind == language]


def follow(page):
    """Run a page's `sh` blocks. Those of gemb alone run in this process, to spare its start-up."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for block in blocks_of(page, "sh"):
        lines = block.replace("\\\n", " ").splitlines()
        if not all(line.startswith("gemb ") for line in lines):
            subprocess.run(["sh", "-ec", block], check=True, env=os.environ | {"PATH": path})
            continue
        for line in lines:
            code, _, said = call(*shlex.split(line, comments=True)[1:])
            assert code == 0 and "warning:" not in said, (line, said)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", _BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", _BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), link


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text() + "(README.md)"
    assert [page.name for page in ROOT.glob("docs/*.md") if f"({page.name})" not in index] == []


def test_the_recommenders_page():
    follow("guide-recommender.md")
    for path in ("films/top.parquet", "nights/current/top.parquet"):
        top = pd.read_parquet(path)
        assert set(top.groupby("head").size()) == {20} and top["head"].nunique() == 500
        assert top["name"].str.startswith("The ").all()
        assert ("probability" in top) == path.startswith("nights")
    scores = gemb("evaluate", "films/model")
    recalls = {name: each["recall_at_20"] for name, each in scores["baselines"].items()}
    assert scores["recall_at_20"] > recalls["recent_popularity"] > recalls["popularity"]
    assert scores["cold"]["users"] == 5
    assert pd.read_parquet("films/newcomer.parquet")["trained"].tolist() == [True]


def test_the_knowledge_graph_page():
    follow("guide-knowledge-graph.md")
    candidates = pd.read_csv("medicine/candidates.csv")
    assert len(candidates) == 5 * 200 and set(candidates["type"]) == {"Disease"}
    assert pd.read_csv("medicine/claims.csv")["evidence"].tolist() == ["trial 12", "a review"]


def test_the_network_page():
    follow("guide-network.md")
    assert len(pd.read_parquet("network/vectors.parquet")) == 10_000


def test_the_labels_page():
    follow("guide-labels.md")
    truth = pd.read_csv("sample_data/labels.tsv", sep="\t")
    predicted = pd.read_csv("labels/others.csv").merge(truth, on="node")
    assert len(predicted) == 8000 and (predicted.prediction == predicted.label).mean() > 0.6
    assert len(pd.read_csv("labels/new.csv")) == 6


def test_the_gnn_page():
    follow("guide-gnn.md")
    truth = pd.read_csv("sample_data/labels.tsv", sep="\t")
    predicted = pd.read_csv("gnn/classes.csv").merge(truth, on="node")
    assert (predicted.prediction == predicted.label).mean() > 0.4
    assert len(pd.read_csv("gnn/new-classes.csv")) == 6


def test_the_python_page():
    names = {}
    for block in blocks_of("python.md", "python"):
        exec(block, names)
    assert len(names["top"]) == 20 and names["films"].shape == (2, names["model"].dim)
    assert not set(names["for_newcomer"]["node"].to_pylist()) & {12, 84, 204}


def test_the_samples_are_written_once_and_a_changed_one_is_kept():
    assert "films/ratings.csv" in gemb("samples", to="s")["files"]
    assert Path("s/edges.tsv").read_bytes() == (ROOT / "sample_data/edges.tsv").read_bytes()
    before = Path("s/edges.tsv").stat()
    Path("s/labels.tsv").write_text("mine")
    assert "--force" in refusal("samples", to="s") and Path("s/labels.tsv").read_text() == "mine"
    gemb("samples", to="s", force=True)
    assert Path("s/labels.tsv").read_text() != "mine"
    assert Path("s/edges.tsv").stat().st_mtime_ns == before.st_mtime_ns

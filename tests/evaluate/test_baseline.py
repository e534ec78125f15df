import json
from pathlib import Path

import pytest

from tests.support import gemb, manifest, refusal


@pytest.fixture
def graph(shared):
    gemb("evaluate", shared / "model1", graph=shared / "graph1", out="full")
    gemb("train-embeddings", shared / "graph1", dim=16, epochs=0, out="untrained")
    return shared / "graph1"


def test_a_sample_does_not_let_an_untrained_model_pass(graph):
    easy = {"graph": graph, "protocol": "sampled", "candidates": 3}
    assert gemb("evaluate", "untrained", **easy)["mrr"] > manifest("full")["summary"]["mrr"]
    assert "below" in refusal("evaluate", "untrained", baseline="full", code=3, **easy)


@pytest.mark.parametrize(
    "earlier",
    [{"split": "valid"}, {"protocol": "sampled", "candidates": 5, "seed": 2}],
    ids=str,
)
@pytest.mark.parametrize("now", [{}, {"protocol": "sampled", "candidates": 50}], ids=str)
def test_a_model_equals_its_own_baseline_however_each_is_measured(shared, earlier, now):
    words = "evaluate", shared / "model1", "--graph", shared / "graph1"
    before = gemb(*words, out="report", **earlier)["mrr"]
    result = gemb(*words, baseline="report", max_drop=0, **now)
    assert result["baseline"] == {"metric": "mrr", "earlier": before, "now": before}
    assert result["mrr"] != before and not result["warnings"]


def test_a_night_with_another_protocol(shared, graph, monkeypatch):
    flags = {"graph": graph, "protocol": "sampled", "candidates": 3}
    assert "below" in refusal("evaluate", "untrained", baseline="full", code=3, **flags)
    tonight = gemb("evaluate", shared / "model1", baseline="full", out="sampled", **flags)
    assert tonight["protocol"] == "sampled" and tonight["baseline"]["now"] < tonight["mrr"]
    assert not gemb("evaluate", shared / "model1", baseline="sampled", **flags)["warnings"]


def test_a_report_without_a_gated_metric_is_measured_again(shared, graph):
    stored = manifest("full")
    del stored["summary"]["hits_at_3"]
    Path("full/manifest.json").write_text(json.dumps(stored))
    words = "evaluate", shared / "model1", "--graph", graph, "--out", "full"
    assert gemb(*words)["reused"]
    assert not gemb(*words, min="hits_at_3=0")["reused"]

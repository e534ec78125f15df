"""Readers see smoothed vectors, and training only ever sees raw ones."""

import numpy as np
import pytest

from tests.support import (
    checksums,
    community_edges,
    file_of,
    gemb,
    manifest,
    named_vectors,
    numbered_edges,
    vectors,
    write_edges,
)

SMALL = {"dim": 8, "epochs": 2, "device": "cpu"}


def raw_vectors(model):
    keys = sorted(key for key in manifest(model)["files"] if key.startswith("raw-"))
    return np.concatenate([np.load(file_of(model, key)) for key in keys])


@pytest.fixture(autouse=True)
def _graphs():
    for name, nodes in (("graph", 100), ("grown", 130)):
        edges = [
            edge[::2] for edge in community_edges(nodes, 900, relations=1) if edge[0] < edge[2]
        ]
        flags = {"undirected": True, "holdout": 0.1, "partitions": 3}
        gemb("partition", write_edges(f"{name}.tsv", edges), out=name, **flags)


def test_the_default_smooths_the_vectors_of_an_unsmoothed_run():
    assert gemb("train-embeddings", "graph", out="model", **SMALL)["settings"]["smooth"] == 0.5
    gemb("train-embeddings", "graph", smooth=0, out="plain", **SMALL)
    raw, edges = vectors("plain"), numbered_edges("graph", "train")
    assert np.array_equal(raw_vectors("model"), raw)
    links = np.zeros((len(raw), len(raw)))
    links[edges[:, 0], edges[:, 2]] = links[edges[:, 2], edges[:, 0]] = 1
    degrees = links.sum(axis=1)
    scales = degrees.clip(1) ** -0.5
    expected = raw + 0.5 * (scales[:, None] * links * scales) @ (raw - raw[degrees > 0].mean(0))
    np.testing.assert_allclose(vectors("model"), expected, atol=1e-5)


def test_more_epochs_and_warm_starts_never_smooth_twice():
    for name, smooth in (("model", "auto"), ("plain", 0)):
        gemb("train-embeddings", "graph", smooth=smooth, out=name, **SMALL)
        gemb("train-embeddings", "graph", smooth=smooth, out=name, **SMALL | {"epochs": 3})
        gemb("train-embeddings", "grown", init=name, epochs=1, out=f"{name}-warm")
    assert np.array_equal(raw_vectors("model"), vectors("plain"))
    assert np.array_equal(raw_vectors("model-warm"), vectors("plain-warm"))


@pytest.mark.parametrize("flags", [{"freeze": True, "epochs": 2}, {"epochs": 0}])
def test_rows_that_do_not_train_reach_the_reader_unchanged(flags):
    gemb("train-embeddings", "graph", out="model", **SMALL)
    gemb("train-embeddings", "grown", init="model", out="next", **flags)
    before, after = named_vectors("model"), named_vectors("next")
    assert len(after) > len(before)
    assert all(np.array_equal(before[name], after[name]) for name in set(before) & set(after))


def test_patience_follows_its_metric_on_the_smoothed_vectors():
    flags = SMALL | {"epochs": 6, "patience": 2, "metric": "recall_at_20"}
    best = gemb("train-embeddings", "graph", out="model", **flags)["valid_recall_at_20"]
    scored = gemb("evaluate", "model", graph="graph", split="valid")
    assert best == pytest.approx(scored["recall_at_20"])
    gemb("train-embeddings", "graph", validate=True, out="watched", **SMALL)
    gemb("train-embeddings", "graph", out="unwatched", **SMALL)
    assert checksums("watched") == checksums("unwatched")


@pytest.mark.parametrize("flags", [{"freeze": True, "epochs": 2}, {"epochs": 0}])
def test_spectral_vectors_can_be_kept_too(flags):
    gemb("train-embeddings", "graph", model="spectral", dim=8, out="model")
    assert gemb("train-embeddings", "grown", init="model", out="next", **flags)["model"] == "dot"
    before, after = named_vectors("model"), named_vectors("next")
    assert all(np.array_equal(before[name], after[name]) for name in set(before) & set(after))
    assert gemb("train-embeddings", "grown", init="model", out="anew")["model"] == "spectral"

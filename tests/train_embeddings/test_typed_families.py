"""GraphSAGE, spectral vectors and smoothing on graphs with types."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
import torch

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.sampling.options import ALL_NEIGHBOURS, Sampling
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import open_sampler
from stages.families.sage.network import Network
from stages.families.sage.settings import Settings
from tests.matrices import adjacency_matrix
from tests.support import (
    checksums,
    file_of,
    gemb,
    manifest,
    named_vectors,
    refusal,
    vectors,
    write_edges,
)
from tests.train_embeddings.typed import graph_with_features, typed_edges, typed_graph

LOG = [edge for edge in typed_edges() if edge[1] in ("rates", "has")]


def types_of(folder):
    return pd.read_parquet(file_of(folder, "nodes"))["type"].to_numpy()


def test_the_sampler_finds_every_neighbour_and_a_links_negatives_have_its_type():
    graph_with_features()
    sampling, job = Sampling((ALL_NEIGHBOURS,), "fp32"), Job(memory_flag=1)
    with open_sampler(Graph.open(Path("graph")), sampling, Path(), job) as sampler:
        block = sampler.answer(Request("all")).whole().arrays
        batch = sampler.answer(Request("train", batch_size=100)).whole()
    found = np.zeros((len(block["nodes"]),) * 2, bool)
    found[np.repeat(block["nodes"], np.diff(block["starts"])), block["sources"]] = True
    assert np.array_equal(
        found, (adjacency_matrix("graph") > 0).toarray() & ~np.eye(403, dtype=bool)
    )

    with torch.no_grad():
        settings = Settings(8, 1, 100, "cpu", "fp32", 0, 0, centred=False, unit_rows=False)
        network = Network(sampler.description, settings, None)
        rows, loss = network(batch).numpy(), float(network.loss(batch))
    types, losses = types_of("graph")[batch.arrays["nodes"][: len(rows)]], []
    for pair in batch.arrays["targets"].reshape(-1, 2):
        for own, answer in (pair, pair[::-1]):
            scores, allowed = (
                rows @ rows[own],
                (types == types[answer]) & (np.arange(len(rows)) != own),
            )
            losses.append(scipy.special.logsumexp(scores[allowed]) - scores[answer])
    assert loss == pytest.approx(np.mean(losses), rel=1e-5)


def test_sage_learns_typed_links_and_batches_keep_the_types():
    graph_with_features(holdout=0.05)
    flags = {"model": "sage", "dim": 16, "epochs": 10, "lr": 0.02, "device": "cpu", "threads": 1}
    gemb("train-embeddings", "graph", out="local", **flags)
    gemb("sample-quantize", "graph", epochs=10, out="batches")
    gemb("train-embeddings", batches="batches", out="files", **flags)
    assert checksums("files") == checksums("local")
    assert manifest("batches")["format_version"] == manifest("files")["format_version"] == 2
    assert manifest("files")["meta"]["types"] == manifest("graph")["meta"]["types"]
    assert gemb("evaluate", "files", graph="graph")["hits_at_10"] > 0.7


@pytest.mark.parametrize("types", [("a", "b"), ("b", "a")])
def test_a_typed_log_scores_as_a_bipartite_one(types):
    write_edges("e.tsv", [(head, tail) for head, relation, tail in LOG if relation == "rates"])
    gemb("partition", "e.tsv", bipartite=True, out="sides")
    gemb("partition", edges=f"{types[0]}:rates:{types[1]}=e.tsv", out="typed")
    scores = []
    for graph in ("sides", "typed"):
        gemb("train-embeddings", graph, model="spectral", dim=120, out=f"{graph}-model")
        rows = named_vectors(f"{graph}-model")
        scores.append([rows["user1"] @ rows[f"film{number}"] for number in range(120)])
    assert scores[0] == pytest.approx(scores[1], abs=5e-3)
    assert gemb("train-embeddings", "typed", epochs=1, out="table")["settings"]["smooth"] == 0.5


@pytest.mark.parametrize("memory", ["1G", "300K"])
def test_a_log_with_further_relations_is_the_svd_of_all_others_against_its_items(memory):
    typed_graph(edges=LOG, partitions=4)
    result = gemb(
        "train-embeddings", "graph", model="spectral", dim=120, memory=memory, out="model"
    )
    assert result["in_memory"] == (memory == "1G")
    matrix, is_film = adjacency_matrix("graph").toarray(), types_of("graph") == "film"
    scale = (matrix.sum(axis=1) + 10) ** -0.5
    normalised = (scale[:, None] * matrix * scale)[~is_film][:, is_film]
    left, values, right = np.linalg.svd(normalised, full_matrices=False)
    got = vectors("model") * scale[:, None] ** 0.8
    expected = left * (values**3 / (values**2 + 0.05)) @ right
    np.testing.assert_allclose(got[~is_film] @ got[is_film].T, expected, atol=2e-3)


def test_spectral_takes_one_relation_among_any_types_and_refuses_what_it_cannot_tell_apart():
    typed_graph(edges=[(head, "link", tail) for head, _, tail in typed_edges()], partitions=4)
    result = gemb("train-embeddings", "graph", model="spectral", ignore_direction=True, out="model")
    assert result["settings"]["diffusion_steps"] > 0
    typed_graph()
    assert "two sides" in refusal("train-embeddings", "graph", model="spectral", out="model")
    typed_graph(edges=[*LOG, ("film1", "annoys", "user1")])
    message = refusal("train-embeddings", "graph", model="spectral", out="model")
    assert "cannot tell 'annoys' from 'rates'" in message


def test_smoothing_centres_each_type_by_itself():
    typed_graph(partitions=4)
    flags = {"model": "dot", "dim": 8, "epochs": 1}
    gemb("train-embeddings", "graph", smooth=0, out="raw", **flags)
    gemb("train-embeddings", "graph", smooth=0.7, out="smoothed", **flags)
    raw, matrix = vectors("raw"), adjacency_matrix("graph").toarray()
    centred = raw - pd.DataFrame(raw).groupby(types_of("graph")).transform("mean").to_numpy()
    scale = matrix.sum(axis=1)[:, None] ** -0.5
    expected = raw + 0.7 * scale * (matrix @ (scale * centred))
    np.testing.assert_allclose(vectors("smoothed"), expected, atol=1e-4)

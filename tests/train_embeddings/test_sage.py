import numpy as np
import pandas as pd
import pytest
import torch

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job
from stages.core.sampling.options import ALL_NEIGHBOURS, Sampling
from stages.core.sampling.requests import Request
from stages.core.sampling.sampler import open_sampler
from stages.families.common.record import Record
from stages.families.sage.labels import Labels
from stages.families.sage.options import SageOptions
from stages.families.sage.settings import Settings
from stages.families.sage.trainer import Trainer
from tests.labelled import (
    CLASSES,
    NUMBERS,
    SPLITS,
    by_node,
    chances,
    dense_features,
    labelled_graph,
    sparse_features,
)
from tests.support import (
    checksums,
    community_edges,
    exported_vectors,
    file_of,
    gemb,
    manifest,
    numbered_edges,
    refusal,
    stopped,
    stored_features,
    vectors,
    write_edges,
)

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def dense_embeddings(graph, network):
    """The textbook's layers, on the whole adjacency matrix."""
    table = torch.from_numpy(stored_features(graph))
    links, edges = torch.zeros(len(table), len(table)), numbered_edges(graph, "train")
    links[edges[:, 0], edges[:, 2]] = links[edges[:, 2], edges[:, 0]] = 1
    links.fill_diagonal_(0)
    means, table = links / links.sum(1, keepdim=True).clamp(min=1), table * network.units
    if "features" not in manifest(graph)["files"]:
        table = torch.nn.functional.normalize(table)
    for depth, layer in enumerate(network.layers):
        inputs, skipped = (table.relu(), table + means @ table) if depth else (table, 0)
        table = layer.own(inputs) + layer.others(means @ inputs) + skipped
    return table


@pytest.mark.parametrize("is_sparse", [False, True])
def test_training_and_the_pass_over_all_nodes_match_dense_layers_and_torchs_adam(
    attributed, tmp_path, is_sparse
):
    graph = attributed / "classes"
    if is_sparse:
        graph = tmp_path / labelled_graph(features=sparse_features())
    flags = {"fanout": "all,all,all", "dtype": "fp32", "dim": 8, "dropout": 0, "epochs": 5}
    gemb("train-embeddings", graph, model="sage", device="cpu", out="m", **flags)
    sampling = Sampling((ALL_NEIGHBOURS,) * 3, "fp32")
    with open_sampler(Graph.open(graph), sampling, tmp_path, Job()) as sampler:
        batch = sampler.answer(Request("train", batch_size=512)).whole().arrays
    settings = Settings(**manifest("m")["meta"]["settings"])
    labels = Labels.read(file_of(graph, "labels"), sampler.description, SageOptions())
    network = Trainer(settings, sampler.description, labels, Record()).network
    own = [layer.own.weight for layer in network.layers]
    rest = [each for each in network.parameters() if not any(each is other for other in own)]
    groups = [{"params": own, "weight_decay": settings.own_decay}, {"params": rest}]
    adam = torch.optim.Adam(groups, weight_decay=settings.weight_decay)
    seeds, targets = batch["nodes"][: batch["counts"][0]], torch.from_numpy(batch["targets"]).long()
    for step in range(5):
        adam.param_groups[0]["lr"] = adam.param_groups[1]["lr"] = settings.lr * (1 - step / 5)
        adam.zero_grad()
        scores = network.head(dense_embeddings(graph, network)[seeds])
        torch.nn.functional.cross_entropy(
            scores, targets, label_smoothing=settings.label_smoothing
        ).backward()
        adam.step()
    np.testing.assert_allclose(vectors("m"), dense_embeddings(graph, network).detach(), atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_a_supervised_model_is_an_ordinary_one(attributed, device):
    graph, flags = (
        attributed / "classes",
        {"model": "sage", "dim": 32, "device": device, "out": "m"},
    )
    gemb("train-embeddings", graph, epochs=60, **flags)
    result = gemb("evaluate", "m", graph=graph)
    assert result["accuracy"] > 0.8 and result == gemb("evaluate", "m")
    gemb("predict", "m", classes=True, to="classes.parquet")
    labels = pd.read_csv(attributed / "labels.csv").query("split == 'test'")
    both = labels.merge(pd.read_parquet("classes.parquet"))
    assert (both["label"] == both["prediction"]).mean() == result["accuracy"]
    assert gemb("export", "m", to="vectors.npy")["rows"] == 310
    assert len(gemb("predict", "m", near="n305")["results"]) == 10
    assert gemb("optimize-qn", "m", labels=attributed / "labels.csv", out="fit")["converged"]
    assert gemb("train-embeddings", graph, epochs=60, **flags)["reused"]
    assert gemb("train-embeddings", graph, epochs=61, **flags)["epochs"] == 61
    assert "gemb export" in refusal("train-embeddings", graph, init="m", out="other")
    assert gemb("train-embeddings", graph, epochs=1, out="m")["model"] == "dot"


@pytest.mark.parametrize("device", DEVICES)
def test_without_labels_it_learns_the_links(attributed, device):
    graph, flags = attributed / "links", {"model": "sage", "dim": 32, "device": device, "out": "m"}
    gemb("train-embeddings", graph, epochs=60, **flags)
    assert gemb("evaluate", "m", graph=graph)["mrr"] > 0.2


def test_a_bipartite_graph_takes_a_model_as_features():
    pairs = [
        (user, user // 5 * 5 + item) for user in range(60) for item in range(5) if user % 5 != item
    ]
    flags = {"bipartite": True, "holdout": 0.1}
    gemb("partition", write_edges("e.tsv", pairs), out="plain", **flags)
    gemb("train-embeddings", "plain", model="dot", dim=16, out="table")
    gemb("partition", "e.tsv", features="table", out="graph", **flags)
    assert np.array_equal(np.load(file_of("graph", "features")), exported_vectors("table"))
    gemb("train-embeddings", "graph", model="sage", dim=16, epochs=40, out="m")
    assert gemb("evaluate", "m", graph="graph")["hits_at_3"] > 0.8


def test_flags_of_other_models_are_refused(attributed):
    graph = attributed / "links"
    assert "--n3" in refusal("train-embeddings", graph, model="sage", n3=0, out="m")
    assert "--fanout" in refusal("train-embeddings", graph, fanout="5", out="m")
    assert "--batches" in refusal("train-embeddings", model="sage", out="m")
    assert "grpc://HOST:PORT" in refusal("train-embeddings", batches="http://x", out="m")


@pytest.mark.parametrize("memory", ["1G", "64K"])
def test_the_named_layers_give_the_stored_vectors(attributed, memory):
    """With little memory, the last pass has many blocks, and its tables are on disk."""
    graph, flags = attributed / "classes", {"fanout": "all,all", "dtype": "fp32", "device": "cpu"}
    gemb("train-embeddings", graph, model="sage", dim=8, epochs=2, memory=memory, out="m", **flags)
    table = np.load(file_of(graph, "features")) * np.load(file_of("m", "feature-scales"))
    links, edges = np.zeros((len(table), len(table))), numbered_edges(graph, "train")
    links[edges[:, 0], edges[:, 2]] = links[edges[:, 2], edges[:, 0]] = 1
    np.fill_diagonal(links, 0)
    means = links / links.sum(1, keepdims=True).clip(1)
    for depth in range(len(manifest("m")["meta"]["fanout"])):
        own, neighbours = (
            np.load(file_of("m", f"layer-{depth}-{part}")) for part in ("own", "neighbours")
        )
        inputs, skipped = (table.clip(0), table + means @ table) if depth else (table, 0)
        table = inputs @ own[:-1] + own[-1] + means @ inputs @ neighbours + skipped
    np.testing.assert_allclose(vectors("m"), table, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_feature_of_years_keeps_its_differences(precision):
    """Only the year tells the class. In bf16, 2015 to 2024 are 2016 or 2024."""
    numbers = np.arange(400)
    table = pd.DataFrame({"node": [f"n{number}" for number in numbers]})
    table.assign(year=2015.0 + numbers % 10, flag=1.0)[3:].to_parquet("x.parquet")
    labels = {"label": numbers % 10 < 2, "split": np.where(numbers < 300, "train", "test")}
    table.assign(**labels).to_csv("labels.csv", index=False)
    edges = write_edges("e.tsv", [(head, tail) for head, _, tail in community_edges(400, 1200, 1)])
    gemb("partition", edges, features="x.parquet", labels="labels.csv", out="graph")
    flags = {"dim": 16, "lr": 0.03, "epochs": 60, "precision": precision, "device": "cpu"}
    gemb("train-embeddings", "graph", model="sage", out="m", **flags)
    assert gemb("evaluate", "m", graph="graph")["accuracy"] > 0.97
    np.testing.assert_allclose(np.load(file_of("m", "feature-centres")), [2019.5, 0], atol=0.1)


QUICK = {"model": "sage", "dim": 16, "device": "cpu", "threads": 1, "out": "m"}


def test_patience_keeps_the_best_epoch_also_through_a_stop():
    graph = labelled_graph(features=dense_features())
    flags = QUICK | {"fanout": "all,all", "epochs": 80, "patience": 4, "metric": "macro_f1"}
    result = gemb("train-embeddings", graph, **flags)
    figures = [each["valid_macro_f1"] for each in manifest("m")["meta"]["record"]["history"]]
    assert result["ended_by"] == "patience" and len(figures) == result["best_epoch"] + 4
    assert result["valid_macro_f1"] == max(figures) == figures[result["best_epoch"] - 1]
    assert gemb("evaluate", "m", split="valid")["macro_f1"] == pytest.approx(max(figures))
    flags["out"] = "stopped"
    for _ in range(result["best_epoch"] + 1):
        stopped("train-embeddings", graph, **flags)
    gemb("train-embeddings", graph, **flags)
    assert checksums("stopped") == checksums("m")
    assert "accuracy" in refusal("train-embeddings", graph, **flags | {"metric": "mrr"})


def test_a_set_length_ends_the_default_patience_of_a_checkpoint():
    graph = labelled_graph(features=dense_features())
    stopped("train-embeddings", graph, **QUICK)
    result = gemb("train-embeddings", graph, epochs=30, **QUICK)
    assert result["epochs"] == 30 and "best_epoch" not in result
    assert result["valid_accuracy"] > 0.9


def test_patience_needs_validation_labels(attributed):
    for graph in ("classes", "links"):
        said = refusal("train-embeddings", attributed / graph, patience=2, **QUICK)
        assert "--holdout-labels" in said


def test_numbers_come_back_in_their_own_units():
    amounts = 3e12 + 1000.5 * CLASSES + NUMBERS % 7
    graph = labelled_graph(amounts, sparse_features())
    assert gemb("train-embeddings", graph, **QUICK)["task"] == "numbers"
    gemb("predict", "m", classes=True, to="out.parquet")
    errors = (by_node("out.parquet")["prediction"] - amounts)[SPLITS == "test"]
    scores = gemb("evaluate", "m")
    assert scores["r2"] > 0.8 and scores["rmse"] == pytest.approx(np.square(errors).mean() ** 0.5)


def test_several_labels_a_node():
    graph = labelled_graph([["x", "y", "z"][: each + 1] for each in CLASSES], sparse_features())
    assert gemb("train-embeddings", graph, **QUICK)["task"] == "lists"
    assert gemb("evaluate", "m")["micro_f1"] > 0.9


def test_embed_gives_a_sparse_network_its_own_scores():
    graph = labelled_graph(features=sparse_features())
    gemb("train-embeddings", graph, fanout="all,all", dtype="fp32", epochs=20, **QUICK)
    gemb("predict", "m", classes=True, to="own.parquet")
    files = {"edges": "edges.tsv", "features": "features.parquet"}
    for flags in ({"graph": graph}, files):
        gemb("embed", "m", classes=True, to="again.parquet", **flags)
        again, own = (chances(by_node(f"{name}.parquet")) for name in ("again", "own"))
        np.testing.assert_allclose(again, own, atol=1e-4)

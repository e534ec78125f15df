"""What users stored with a release opens, whole, in every later one."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stages.core.graph.graph import Graph
from stages.core.graph.node_types import PLAIN
from stages.core.runtime.options import Option, Options
from stages.core.storage.artifact import Artifact
from stages.core.storage.fields import Identity
from stages.core.storage.hashing import hash_names
from tests.support import ROOT, call, gemb, manifest, named_edges, named_vectors, write_edges

STORED = ROOT / "tests" / "stored" / "format-1"


@pytest.mark.parametrize("kind", ["graph", "order", "batches", "model", "fit", "report"])
def test_format_1_is_whole(kind):
    info = gemb("info", STORED / kind, verify=True)
    assert (info["kind"], info["format_version"]) == (kind, 1)


def test_format_1_gives_its_stored_results():
    stored = gemb("info", STORED / "report")["mrr"]
    assert gemb("evaluate", STORED / "model", graph=STORED / "graph")["mrr"] == pytest.approx(
        stored
    )
    assert len(gemb("predict", STORED / "model", near="n1")["results"]) == 10


def test_format_1_trains_on():
    shutil.copytree(STORED / "model", "model")
    flags = {"order": STORED / "order", "dim": 4, "device": "cpu", "out": "model"}
    assert gemb("train-embeddings", STORED / "graph", epochs=2, **flags)["reused"]
    assert gemb("train-embeddings", STORED / "graph", epochs=3, **flags)["epochs"] == 3
    gemb("train-embeddings", STORED / "graph", init=STORED / "model", epochs=0, out="warm")
    assert np.array_equal(named_vectors("warm")["n1"], named_vectors(STORED / "model")["n1"])


def test_the_holdout_of_format_1_stays_put():
    gemb("partition", STORED / "edges.tsv", holdout=0.1, out="graph")
    assert named_edges("graph", "test") == named_edges(STORED / "graph", "test")


def test_name_hashes_match_a_plain_reference():
    def mix(x):
        x = (x + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    def reference(name):
        data = name.encode()
        state = len(data) ^ mix(7)
        for at in range(0, len(data), 8):
            state = mix(mix(state) ^ int.from_bytes(data[at : at + 8], "little"))
        return state

    names = ["é" + "abcdefghij"[: n % 11] * (n // 4) for n in range(40)]
    assert hash_names(pa.array(["x", *names])[1:], 7).tolist() == list(map(reference, names))


def test_format_1_of_fits_and_networks_gives_its_stored_results():
    on_labels = {"data": STORED / "model", "labels": STORED / "labels.tsv"}
    for name, flags in (("fit", on_labels), ("sage", {})):
        stored = gemb("info", STORED / f"{name}-report")["log_loss"]
        assert gemb("evaluate", STORED / name, **flags)["log_loss"] == pytest.approx(stored)
    shutil.copytree(STORED / "sage", "sage")
    flags = {"batches": STORED / "batches", "dim": 4, "device": "cpu", "out": "sage"}
    assert gemb("train-embeddings", epochs=2, **flags)["reused"]
    assert gemb("train-embeddings", epochs=3, **flags)["epochs"] == 3


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("model", {"order": STORED / "order", "epochs": 60, "batch_size": 8}),
        ("sage", {"batches": STORED / "batches", "epochs": 60}),
    ],
)
def test_a_checkpoint_of_format_1_resumes(name, flags):
    shutil.copytree(STORED.with_name("format-1-checkpoints") / name, name)
    before = json.loads(Path(name, "checkpoint.json").read_text())["meta"]["record"]["history"]
    graph = [STORED / "graph"] * (name == "model")
    code, _, log = call("train-embeddings", *graph, dim=4, device="cpu", out=name, **flags)
    assert code == 0 and "going on from" in log
    history = manifest(name)["meta"]["record"]["history"]
    assert 0 < len(before) < len(history) == 60 and history[: len(before)] == before


def test_an_option_that_an_artifact_predates_counts_as_its_default():
    @dataclass(frozen=True)
    class Later(Options):
        dim: Annotated[int, Option("")] = 8
        new: Annotated[str, Option("")] = "usual"
        way: Annotated[str, Option("", stored=False)] = "usual"

    assert Identity.of(Later(4, way="other")).matches({"dim": 4})
    assert not Identity.of(Later(4, "other")).matches({"dim": 4})
    assert not Identity.of(Later(4)).matches({"dim": 4, "new": "other"})


TYPED = STORED.with_name("format-2")


@pytest.mark.parametrize(("kind", "version"), [("graph", 2), ("order", 1), ("model", 2)])
def test_format_2_is_whole(kind, version):
    info = gemb("info", TYPED / kind, verify=True)
    assert (info["kind"], info["format_version"]) == (kind, version)


def test_format_2_gives_its_stored_results():
    ranked = gemb("evaluate", TYPED / "model", graph=TYPED / "graph")
    assert ranked["typed"] and ranked["mrr"] == pytest.approx(gemb("info", TYPED / "report")["mrr"])
    answers = gemb("predict", TYPED / "model", head="Film 7", relation="has", exclude="none")[
        "results"
    ]
    assert [each["type"] for each in answers] == ["genre"] * 3
    gemb("export", TYPED / "graph", split="train", to="train.parquet")
    genres = pq.read_table("train.parquet", filters=[("relation", "=", "has")]).to_pylist()
    assert genres and all(int(row["tail"]) == int(row["head"]) % 3 + 1 for row in genres)


def test_format_2_trains_on():
    shutil.copytree(TYPED / "model", "model")
    flags = {"order": TYPED / "order", "dim": 4, "device": "cpu", "out": "model"}
    assert gemb("train-embeddings", TYPED / "graph", epochs=2, **flags)["reused"]
    assert gemb("train-embeddings", TYPED / "graph", epochs=3, **flags)["epochs"] == 3


LABELLED = STORED.with_name("format-3")


@pytest.mark.parametrize("kind", ["graph", "batches", "sage", "labeller"])
def test_format_3_is_whole(kind):
    assert gemb("info", LABELLED / kind, verify=True)["format_version"] == 3


@pytest.mark.parametrize("name", ["sage", "labeller"])
def test_format_3_gives_its_stored_results(name):
    stored = gemb("info", LABELLED / f"{name}-report")["log_loss"]
    assert gemb("evaluate", LABELLED / name)["log_loss"] == pytest.approx(stored)
    gemb("predict", LABELLED / name, classes=True, to="stored.parquet")
    gemb("embed", LABELLED / name, graph=LABELLED / "graph", classes=True, to="again.parquet")
    own, again = (pq.read_table(f"{each}.parquet")["probability_y"] for each in ("stored", "again"))
    np.testing.assert_allclose(again, own, atol=2e-3)


def test_format_3_trains_on():
    shutil.copytree(LABELLED / "sage", "sage")
    flags = {"batches": LABELLED / "batches", "dim": 4, "device": "cpu", "out": "sage"}
    assert gemb("train-embeddings", epochs=2, **flags)["reused"]
    assert gemb("train-embeddings", epochs=3, **flags)["epochs"] == 3


def test_format_1_starts_a_typed_model():
    old = named_vectors(STORED / "model")
    types = [(name, "odd" if int(name[1:]) % 2 else "even") for name in old]
    write_edges("nodes.tsv", [("node", "type"), *types])
    gemb("partition", STORED / "edges.tsv", nodes="nodes.tsv", out="graph")
    gemb("train-embeddings", "graph", init=STORED / "model", epochs=0, out="warm")
    new = named_vectors("warm")
    assert list(new) != list(old) and all(np.array_equal(new[name], old[name]) for name in old)


def test_a_graph_of_format_1_has_types_that_are_not_stored():
    graph = Graph.open(STORED / "graph")
    assert graph.types == PLAIN and "types" not in graph.artifact.meta
    assert graph.signatures.rows.tolist() == [[each, 0, 0] for each in range(graph.relation_count)]


def test_an_unconverged_fit_of_format_1_has_its_warning():
    shutil.copytree(STORED / "fit", "fit")
    record = manifest("fit")
    record["summary"]["converged"] = False
    Path("fit/manifest.json").write_text(json.dumps(record))
    assert Artifact.open(Path("fit")).summary["warnings"] == ["the fit has not converged"]

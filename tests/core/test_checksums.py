"""Whatever is read whole is checked, and a reader notices when its artifact is replaced."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from stages.core.graph.model import Model
from stages.core.runtime.errors import GembError, InputError
from stages.core.storage import checksums, npy
from stages.core.storage.checksums import FileCheck
from tests.support import ROOT, copy_stored, file_of, gemb, refusal, vectors, write_edges

STORED = ROOT / "tests/stored/format-1"
WARM = "train-embeddings graph --init model --epochs 0 --device cpu --out new"
TRAIN = "train-embeddings graph --dim 4 --epochs 1 --device cpu --out new"


def flip_a_bit(path, at=-4):
    """By default the lowest of the last number, which leaves that number plausible."""
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("folder", "key", "line"),
    [
        ("model", "vectors-0-001", WARM),
        ("model", "state-0-002", WARM),
        ("model", "relation-state", WARM),
        ("model", "nodes", WARM),
        ("model", "nodes", "export model --to new.tsv"),
        ("model", "degrees", "export model --to new.parquet"),
        ("model", "vectors-0-002", "export model --to new.npy"),
        ("model", "relations", "export model --relations --to new.npy"),
        ("model", "vectors-0-000", "predict model --near n1"),
        ("model", "relation-vectors", "evaluate model --graph graph"),
        ("model", "vectors-0-000", "optimize-qn model --labels labels.tsv --out new"),
        ("model", "vectors-0-000", "partition edges.tsv --features model --out new"),
        ("graph", "train", TRAIN),
        ("graph", "buckets", TRAIN),
        ("graph", "test", "evaluate model --graph graph"),
        ("graph", "train", "evaluate model --graph graph"),
        ("order", "states", "report order --to new.html"),
        ("sage", "labels", "evaluate sage"),
        ("batches", "train-features", "train-embeddings --batches batches --epochs 1 --out new"),
    ],
)
def test_one_flipped_bit_is_refused(folder, key, line):
    copy_stored(".")
    flip_a_bit(path := file_of(folder, key))
    assert f"{path} does not match its checksum" in refusal(*line.split())
    assert not list(Path().glob("new.*")) and not Path("new/manifest.json").exists()


def test_features_and_weights_are_checked(attributed):
    shutil.copytree(attributed / "links", "graph")
    flip_a_bit(file_of("graph", "features"))
    assert "checksum" in refusal("sample-quantize", "graph", out="batches")
    edges = write_edges("e.tsv", [(1, 2, 0.5), (2, 3, 2)])
    gemb("partition", edges, columns="head,tail,weight", out="graph")
    flip_a_bit(file_of("graph", "weights"))
    assert "checksum" in refusal(*TRAIN.split())


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("starts", [range(0, 4000, 100), range(3900, 1500, -100), [2000]])
def test_a_large_file_is_checked_as_its_reads_add_up(starts, damaged, monkeypatch):
    checksum = npy.save(path := Path("x.npy"), np.ones((4000, 100), np.float32))
    if damaged:
        flip_a_bit(path, 5000)
    hash_from, again = checksums._hash_from, []

    def counting(path, offset, digest):
        again.append(path.stat().st_size - offset)
        return hash_from(path, offset, digest)

    monkeypatch.setattr(checksums, "_hash_from", counting)

    def read():
        with npy.NpyReader(path, FileCheck(path, path.stat().st_size, checksum)) as reader:
            for start in starts:
                reader.read(start, start + 100)

    if damaged and len(starts) > 1:
        with pytest.raises(InputError, match="checksum"):
            read()
    else:
        read()
    assert sum(again) == (path.stat().st_size if starts[0] == 3900 else 0)


@pytest.mark.parametrize("at", [0, 11, 22, 61])
def test_a_damaged_header_is_one_line(at):
    shutil.copytree(STORED / "model", "model")
    flip_a_bit(path := file_of("model", "vectors-0-000"), at)
    assert str(path) in refusal("export", "model", to="v.npy")


def test_a_reader_says_that_its_model_was_replaced(shared):
    shutil.copytree(shared / "model6", "model")
    model = Model.open(Path("model"))
    model.names.take(np.arange(3))
    gemb("train-embeddings", STORED / "graph", dim=4, epochs=0, out="model")
    reads = lambda: model.read(0, 200), lambda: list(model.names.batches())
    for read in (*reads, lambda: model.relation_vectors):
        with pytest.raises(GembError, match="model was replaced while it was being read"):
            read()


def test_a_reader_stays_on_its_model_when_a_link_moves(shared):
    Path("current").symlink_to(shared / "model6")
    model = Model.open(Path("current"))
    Path("current").unlink()
    Path("current").symlink_to(shared / "model1")
    assert np.array_equal(model.read(0, 200), vectors(shared / "model6"))

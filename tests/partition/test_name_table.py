"""The table of names, and the disk that a run needs."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stages.core.storage import hashing
from stages.core.storage.spill import Scratch
from stages.core.tables import lines
from stages.partition import name_table, numbering, stage
from tests.support import checksums, gemb, named_edges, refusal, write_edges


@pytest.fixture
def pairs(monkeypatch):
    """Ids of any sign and size, in enough blocks for the threads to meet."""
    monkeypatch.setattr(stage, "_BLOCK_SWELL", 2000)
    monkeypatch.setattr(lines, "_FIRST_CHUNK_BYTES", 1 << 17)
    rng = np.random.default_rng(0)
    ids = np.append(rng.integers(-(2**63), 2**63, 6000), np.arange(-3, 3000))
    pairs = ids[(len(ids) * rng.random((30_000, 2)) ** 2).astype(int)]
    # Some blocks have only ids that fit 32 bits.
    pairs[10_000:20_000] %= 3000
    pq.write_table(pa.table({"head": pairs[:, 0], "tail": pairs[:, 1]}), "e.parquet")
    write_edges("e.tsv", pairs.tolist())
    return pairs


def files(source, **flags):
    gemb(
        "partition",
        source,
        holdout=0.05,
        partitions=3,
        threads=3,
        memory="1G",
        out="g",
        force=True,
        **flags,
    )
    return checksums("g")


@pytest.mark.parametrize("flags", [{}, {"bipartite": True}])
def test_integers_text_and_a_full_table_give_one_graph(pairs, monkeypatch, flags):
    by_sorting, add = files("e.tsv", **flags), name_table.NameTable.add
    held = [edge[::2] for split in ("train", "valid", "test") for edge in named_edges("g", split)]
    assert sorted(held) == sorted(map(tuple, pairs.astype(str).tolist()))
    assert files("e.parquet", **flags) == by_sorting
    monkeypatch.setattr(numbering, "_TABLE_FROM", 5000)
    for fills_up in (False, True):
        served = []

        def within_room(table, names, room, fills_up=fills_up, served=served):
            served.append(add(table, names, -1 if fills_up and len(served) > 3 else room))
            return served[-1]

        monkeypatch.setattr(name_table.NameTable, "add", within_room)
        for source in ("e.parquet", "e.tsv"):
            served.clear()
            assert files(source, **flags) == by_sorting
            assert any(served) and all(served) != fills_up


def test_names_that_share_a_key_stay_apart(pairs, monkeypatch):
    def few_keys(offsets, data, keys):
        keys[:] = data[offsets[1:] - 1]

    def few_hashes(names, seed):
        return hashing.hash_names(names, seed) >> np.uint64(52) << np.uint64(52)

    monkeypatch.setattr(numbering, "_TABLE_FROM", 0)
    monkeypatch.setattr(name_table, "_keys_of_texts", few_keys)
    for module in (numbering, name_table):
        monkeypatch.setattr(module, "hash_names", few_hashes)
    assert gemb("partition", "e.tsv", out="g")["nodes"] == len(np.unique(pairs))
    held = [edge[::2] for edge in named_edges("g")]
    assert sorted(held) == sorted(map(tuple, pairs.astype(str).tolist()))


@pytest.mark.parametrize("source", ["e.tsv", "e.parquet"])
def test_too_little_disk_is_refused_before_the_edges_are_read(source, monkeypatch):
    # The first lines are the shortest, so they would promise too many.
    pairs = np.sort(np.random.default_rng(0).integers(10**6, size=(200_000, 2)) ** 2, axis=0)
    pq.write_table(pa.table({"head": pairs[:, 0], "tail": pairs[:, 1]}), "e.parquet")
    write_edges("e.tsv", pairs.tolist())
    usage = shutil.disk_usage(".")._replace(free=4 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(stage.EdgeReader, "read", None)
    error = refusal("partition", source, out="g", code=1)
    assert float(error.split(" needs ")[1].split("M")[0]) == pytest.approx(25 * 0.2e6 / 2**20, 0.15)


def test_released_rows_take_no_disk_and_their_neighbours_stay():
    scratch, rows = Scratch(Path()), np.arange(1, 300_001)
    stored = scratch.put(rows)
    before = os.fstat(scratch._file.fileno()).st_blocks
    scratch.release(stored, 7, 299_990)
    assert os.fstat(scratch._file.fileno()).st_blocks < before / 10
    kept = np.r_[:7, 299_990:300_000]
    assert np.array_equal(scratch.get(stored)[kept], rows[kept])

"""Split the numbered edges, sort them into buckets, and count what a user should know."""

from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import SPLITS
from stages.core.graph.layout import Layout
from stages.core.graph.names import rows_in
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.storage import npy
from stages.core.storage.hashing import hash_edges
from stages.core.storage.spill import Run, Runs, Scratch
from stages.partition.reading import EdgeReader, SpilledEdges

MAX_HELD_OUT = 50_000
_PAIR_HASHES = 2**32


def holdout_cut(fraction: float, edges: int) -> int:
    """Pair hashes below the cut go to validation, and as many from the top to test.

    The cap only lowers the cut as a graph grows, so a trained edge is never held out later.
    """
    return int(min(fraction, MAX_HELD_OUT / edges) * _PAIR_HASHES)


class _Sorted(NamedTuple):
    runs: dict[str, Run]
    bucket_sizes: dict[str, np.ndarray]
    train: np.ndarray
    suspect_mentions: np.ndarray
    self_loops: int


class Bucketing:
    def __init__(
        self, reader: EdgeReader, layout: Layout, relations: pa.Array, scratch: Scratch
    ) -> None:
        self._reader, self._layout, self._relations = reader, layout, relations
        self._cut = holdout_cut(reader.options.holdout, reader.edges)
        self._runs = {split: Runs(scratch) for split in SPLITS}
        self._bucket_sizes = np.zeros((len(SPLITS), layout.partitions**2), np.int64)
        self._suspects = {
            block.suspect: tuple(self._ends(block)[:, 0].tolist())
            for block in reader.blocks
            if block.suspect
        }
        self._suspect_nodes = np.unique(np.array(list(self._suspects.values()), np.int32))
        self._suspect_mentions = np.zeros(len(self._suspect_nodes), np.int64)
        self.degrees = np.zeros(layout.nodes, np.uint32)
        self.possible_headers: list[str] = []
        self.self_loops = 0
        self.duplicates = 0
        self.unseen = dict.fromkeys(SPLITS[1:], 0)
        self.weight_sum = 0.0

    @property
    def counts(self) -> dict[str, int]:
        return {split: runs.rows for split, runs in self._runs.items()}

    @property
    def weighted(self) -> bool:
        return self._reader.blocks[0].weights is not None

    def spill(self, team: Team, progress: Progress) -> None:
        blocks = self._reader.blocks
        for done, result in enumerate(team.map(self._sort_block, blocks), 1):
            for split, run in result.runs.items():
                self._runs[split].add(run)
                self._bucket_sizes[SPLITS.index(split)] += result.bucket_sizes[split]
            np.add.at(self.degrees, result.train[:, ::2].ravel(), np.uint32(1))
            self._suspect_mentions += result.suspect_mentions
            self.self_loops += result.self_loops
            progress.advance("sorting edges", done, len(blocks), "blocks")
        self._check_suspects(progress)

    def write(self, folder: Path, team: Team, budget: int, progress: Progress) -> dict[str, str]:
        """Write each split's edges. Returns the checksum of each file by its name."""
        checksums = {}
        for split, runs in self._runs.items():
            weighted = self.weighted and split == "train"
            with (
                npy.NpyWriter(folder / f"{split}.npy", (runs.rows, 3), np.int32) as edge_file,
                npy.NpyWriter(folder / "weights.npy", (runs.rows,), np.float32)
                if weighted
                else nullcontext() as weight_file,
            ):
                done = 0
                merge = partial(self._merge, runs, weighted)
                for edges, weights, duplicates in team.map(merge, runs.groups(budget)):
                    edge_file.append(edges)
                    if weight_file and weights is not None:
                        weight_file.append(weights)
                        self.weight_sum += float(weights.sum(dtype=np.float64))
                    if split in self.unseen:
                        untrained = self.degrees[edges[:, ::2]] == 0
                        self.unseen[split] += int(untrained.any(axis=1).sum())
                    self.duplicates += duplicates
                    done += len(edges)
                    progress.advance(f"writing {split} edges", done, runs.rows, "edges")
            checksums[f"{split}.npy"] = edge_file.checksum
            if weight_file:
                checksums["weights.npy"] = weight_file.checksum
        starts = np.pad(self._bucket_sizes.cumsum(axis=1), ((0, 0), (1, 0)))
        checksums["buckets.npy"] = npy.save(folder / "buckets.npy", starts)
        checksums["degrees.npy"] = npy.save(folder / "degrees.npy", self.degrees)
        return checksums

    def _ends(self, block: SpilledEdges) -> np.ndarray:
        numbers = [self._reader.numbering.numbers(mentions) for mentions in block.mentions]
        return np.concatenate(numbers).reshape(2, -1)

    def _sort_block(self, block: SpilledEdges) -> _Sorted:
        scratch = self._reader.scratch
        ends = self._ends(block)
        if self._reader.options.undirected:
            ends = np.stack([ends.min(axis=0), ends.max(axis=0)])
        relations = rows_in(block.relation_names, self._relations)[scratch.get(block.relations)]
        edges = np.stack([ends[0], relations, ends[1]], axis=1, dtype=np.int32)
        weights = scratch.get(block.weights) if block.weights else None

        rows = {block.split: np.arange(len(edges))}
        if self._cut and block.split == "train":
            hashes = scratch.get(block.pair_hashes)
            valid, test = hashes < self._cut, hashes > _PAIR_HASHES - 1 - self._cut
            masks = (~valid & ~test, valid, test)
            rows = {split: np.flatnonzero(mask) for split, mask in zip(SPLITS, masks, strict=True)}

        buckets, keys = self._keys(edges)
        runs, sizes, train = {}, {}, edges[:0]
        for split, chosen in rows.items():
            order = chosen[keys[chosen].argsort()]
            columns = [keys[order], edges.take(order, axis=0)]
            if split == "train":
                train = columns[1]
                columns += [] if weights is None else [weights[order]]
            runs[split] = self._runs[split].write(columns[0], columns)
            sizes[split] = np.bincount(buckets[chosen], minlength=self._layout.partitions**2)
        suspects = self._suspect_nodes
        mentioned = suspects.searchsorted(ends[np.isin(ends, suspects)])
        mentions = np.bincount(mentioned, minlength=len(suspects))
        return _Sorted(runs, sizes, train, mentions, int((ends[0] == ends[1]).sum()))

    def _keys(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's bucket, and a key that sorts by bucket and then at random.

        So any slice of a bucket is a fair sample of it, and repeats of an edge are neighbours.
        """
        layout = self._layout
        buckets = layout.partition_of(edges[:, 0], 0) * layout.partitions
        buckets += layout.partition_of(edges[:, 2], layout.tail_side)
        stride = np.uint64((2**64 - 1) // layout.partitions**2)
        return buckets, buckets.astype(np.uint64) * stride + hash_edges(edges) % stride

    @staticmethod
    def _merge(
        runs: Runs, weighted: bool, cells: range
    ) -> tuple[np.ndarray, np.ndarray | None, int]:
        keys = runs.column(0, cells)
        weights = runs.column(2, cells) if weighted else None
        order = keys.argsort() if weights is None else np.lexsort((weights, keys))
        keys, edges = keys[order], runs.column(1, cells).take(order, axis=0)
        same_key = np.flatnonzero(keys[1:] == keys[:-1])
        duplicates = int((edges[same_key] == edges[same_key + 1]).all(axis=1).sum())
        return edges, None if weights is None else weights[order], duplicates

    def _check_suspects(self, progress: Progress) -> None:
        """A first row of two words that no other edge mentions is likely a header."""
        mentions = dict(zip(self._suspect_nodes.tolist(), self._suspect_mentions, strict=True))
        repeats, edges = Counter(self._suspects.values()), self._reader.edges
        for suspect, ends in self._suspects.items():
            if all(mentions[node] == repeats[ends] for node in ends):
                other_leaves = np.count_nonzero(self.degrees == 1) - 2
                message = f"{suspect} are in no other edge, so this could be a header"
                # In a graph with many such edges it is no more than a coincidence.
                if edges > 2 * len(self._suspects) and other_leaves < 0.5 * edges:
                    raise InputError(f"{message}: give --header if it is, or --no-header")
                self.possible_headers.append(suspect)
                progress.warn(f"{message}: it was read as an edge, which --header would prevent")

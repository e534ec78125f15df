"""Split the numbered edges, sort them into buckets, and count what a user should know."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import LOW_SPLITS, times_key, weights_key
from stages.core.graph.layout import Layout
from stages.core.graph.names import rows_in
from stages.core.graph.options import SPLITS
from stages.core.runtime.arrays import find, run_starts
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import CACHED_ROWS, blocks
from stages.core.runtime.threads import Team
from stages.core.storage import npy
from stages.core.storage.hashing import hash_edges
from stages.core.storage.runs import Group, Run, Runs, cell_order, sorting_order
from stages.core.storage.spill import Scratch
from stages.partition.dating import UNDATED
from stages.partition.holdout import HashSplit, TimeSplit
from stages.partition.last_split import LEAST_EDGES, LastSplit
from stages.partition.overlap import Ends, HeldOutInTrain, SharedNodes, blocks_of, span_of
from stages.partition.reading import EdgeReader
from stages.partition.spilling import SpilledEdges

# A run's first column. Any weights and any times follow, and the keys are worked out again.
_EDGES = 0


class _Sorted(NamedTuple):
    runs: dict[str, Run]
    bucket_sizes: dict[str, np.ndarray]
    ends: np.ndarray
    # The distinct ends of the training edges, and how often each is one.
    touched: tuple[np.ndarray, np.ndarray]
    # How often the held-out edges touch each node of a first row.
    held_out_mentions: np.ndarray
    zero_weights: int
    signatures: list[tuple[int, int, int]]


class _Merged(NamedTuple):
    keys: np.ndarray
    edges: np.ndarray
    values: list[np.ndarray]
    duplicates: int


class Bucketing:
    def __init__(
        self, reader: EdgeReader, layout: Layout, relations: pa.Array, scratch: Scratch, memory: int
    ) -> None:
        self._reader, self._layout, self._relations = reader, layout, relations
        self._options = reader.inputs.options
        # Only named types have signatures to store, since those of other graphs are implied.
        self._named = reader.inputs.is_typed
        self.split: HashSplit | TimeSplit | LastSplit | None = reader.split()
        # The time of an edge that has none, which is the earliest. None if no times are kept.
        self._earliest = None if reader.dating.fault else reader.dating.first
        if self._options.by_last:
            self._split_by_last(LastSplit(scratch, self._ends, layout.nodes, memory // 2))
        self._runs = {split: Runs(scratch, read_once=True) for split in (*SPLITS, *LOW_SPLITS)}
        self._bucket_sizes = np.zeros((len(SPLITS), layout.partitions**2), np.int64)
        self.first_rows = [
            (block.first_row, self._ends(block)[:, 0].tolist())
            for block in reader.blocks
            if block.first_row
        ]
        self._first_nodes = np.unique(np.array([ends for _, ends in self.first_rows], np.int32))
        self._held_out_mentions = np.zeros(len(self._first_nodes), np.int64)
        # The splits that get a file of weights.
        self._weighted = self._splits_of(block for block in reader.blocks if block.weights)
        self.weighted = "train" in self._weighted
        dated = (block for block in reader.blocks if block.times and self._earliest is not None)
        self._dated = self._splits_of(dated)
        self.degrees = np.zeros(layout.nodes, np.uint32)
        self.ends = Ends(layout.nodes)
        self.shared_nodes = SharedNodes(layout.nodes, reader.inputs.sources.edge_types)
        # Rows of (relation, head type, tail type), in a graph with named types.
        self.signatures: set[tuple[int, int, int]] = set()
        self.self_loops = 0
        self.duplicates = dict.fromkeys(SPLITS, 0)
        self.unseen = dict.fromkeys(SPLITS[1:], 0)
        self.in_train = dict.fromkeys(SPLITS[1:], 0)
        # The training rows that were taken out, since they are held out.
        self.taken_out = 0
        self.held_out_zero_weights = reader.counts["held_out_zero_weights"]
        self.weight_sum = 0.0

    def _splits_of(self, spilled: Iterable[SpilledEdges]) -> set[str]:
        splits = {block.split for block in spilled}
        if self._options.train_all:
            return splits & {"train"}
        return set(SPLITS) if splits and self.split else splits

    def _split_by_last(self, split: LastSplit) -> None:
        """If some edges have times, the others all train. If none has, rows give the order."""
        reader, has_times = self._reader, self._earliest is not None
        if not self._options.train_all:
            self.split, both = split, (reader.blocks, reader.low_blocks)
            if not split.mark(*([b for b in each if b.times or not has_times] for each in both)):
                raise InputError(
                    f"{reader.inputs.first.table.source}: no head has {LEAST_EDGES} edges, one for "
                    "each split: drop --split-by last, or check which column is the head"
                )
        if not has_times:
            reader.blocks, self._earliest = split.with_positions(reader.blocks), 0

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(SPLITS, self._bucket_sizes.sum(axis=1).tolist(), strict=True))

    def mentions(self, node: int) -> int:
        """How often all splits touch a node of `first_rows`."""
        return int(
            self.degrees[node] + self._held_out_mentions[self._first_nodes.searchsorted(node)]
        )

    def spill(self, team: Team, progress: Progress) -> None:
        spilled = self._reader.blocks
        for done, result in enumerate(team.map(self._sort_block, spilled), 1):
            block = spilled[done - 1]
            for split, run in result.runs.items():
                self._runs[split].add(run)
                self._bucket_sizes[SPLITS.index(split)] += result.bucket_sizes[split]
            self.degrees[result.touched[0]] += result.touched[1]
            self.signatures.update(result.signatures)
            if block.source.edge_type and block.split == "train":
                self.shared_nodes.add(block.source.edge_type, result.ends)
            # The sides of a bipartite graph share no node, so only relations need its marks.
            if not self._named and (self._layout.types == 1 or len(self._relations) > 1):
                self.ends.add(result.ends)
            self._held_out_mentions += result.held_out_mentions
            self.held_out_zero_weights += result.zero_weights
            self.self_loops += int((result.ends[0] == result.ends[1]).sum())
            progress.advance("sorting edges", done, len(spilled), "blocks")

    def write(self, folder: Path, team: Team, budget: int, progress: Progress) -> dict[str, str]:
        """Write each split's edges. Returns the checksum of each file by its name."""
        checksums: dict[str, str] = {}
        walkers = {}
        for split in self.unseen:
            in_order = self._in_order(split, team, budget, progress)
            for _ in self._written(split, in_order, folder, checksums):
                pass
            path = folder / f"{split}.npy"
            walkers[split] = HeldOutInTrain(path, lambda edges: self._keys(edges)[1])

        in_order = self._in_order("train", team, budget, progress)
        for merged in self._written("train", in_order, folder, checksums):
            if self.weighted:
                self.weight_sum += float(merged.values[0].sum(dtype=np.float64))
            for walker in walkers.values():
                walker.add(merged.keys, merged.edges)
        found = {split: np.concatenate(walker.found) for split, walker in walkers.items()}
        self.in_train = {split: len(keys) for split, keys in found.items()}
        if any(self.in_train.values()) and not self._has_repeats(folder):
            self._take_out(np.unique(np.concatenate(list(found.values()))), folder, checksums)
        for split in self.unseen:
            for edges in blocks_of(folder / f"{split}.npy"):
                self.unseen[split] += int((self.degrees[edges[:, ::2]] == 0).any(axis=1).sum())
        starts = np.pad(self._bucket_sizes.cumsum(axis=1), ((0, 0), (1, 0)))
        checksums["buckets.npy"] = npy.save(folder / "buckets.npy", starts)
        checksums["degrees.npy"] = npy.save(folder / "degrees.npy", self.degrees)
        if self._reader.below_min_weight.total():
            self._write_low_rows(folder, team, budget, progress, checksums)
        return checksums

    def _has_repeats(self, folder: Path) -> bool:
        """Whether the edges are a log's events, of which a later one may repeat an earlier one.

        A split that trains whole was rather left in the training files, unless it ends later.
        """
        if self.split:
            return True
        is_log = "time" in self._reader.first_with or (
            self._layout.types > 1 and len(self._relations) == 1 and self.duplicates["train"] > 0
        )
        counts = self.counts
        whole = [split for split, count in self.in_train.items() if 0 < count == counts[split]]
        if not whole or not self._dated >= {"train", *whole}:
            return is_log and not whole
        own, *others = (span_of(folder / f"{times_key(each)}.npy")[1] for each in ("train", *whole))
        return own < min(others)

    def _take_out(self, held_out: np.ndarray, folder: Path, checksums: dict[str, str]) -> None:
        """Write the training edges again, less those that have one of the sorted keys."""

        def masks() -> Iterator[np.ndarray]:
            return (find(held_out, self._keys(edges)[1])[1] for edges in blocks_of(paths[0]))

        paths = [folder / name for name, _, _ in self._files("train", 0)]
        for edges, is_out in zip(blocks_of(paths[0]), masks(), strict=True):
            self.taken_out += len(out := edges[is_out])
            self.self_loops -= int((out[:, 0] == out[:, 2]).sum())
            np.subtract.at(self.degrees, out[:, ::2].ravel(), np.uint32(1))
            np.subtract.at(self._bucket_sizes[0], self._layout.buckets_of(out), 1)
        self.duplicates["train"] -= self.taken_out - len(held_out)
        for name, shape, dtype in reversed(self._files("train", self.counts["train"])):
            path = folder / name
            with npy.NpyWriter(draft := path.with_stem("kept"), shape, dtype) as file:
                for block, is_out in zip(blocks_of(path), masks(), strict=True):
                    file.append(block[~is_out])
                    if dtype is np.float32:
                        self.weight_sum -= float(block[is_out].sum(dtype=np.float64))
            draft.replace(path)
            checksums[path.name] = file.checksum

    def _write_low_rows(
        self, folder: Path, team: Team, budget: int, progress: Progress, checksums: dict[str, str]
    ) -> None:
        """The rows below `--min-weight`, in the splits that they would have had."""
        sizes = np.zeros_like(self._bucket_sizes)
        for runs in team.map(self._sort_low_block, self._reader.low_blocks):
            for number, run, bucket_sizes in runs:
                self._runs[LOW_SPLITS[number]].add(run)
                sizes[number] += bucket_sizes
        for split in LOW_SPLITS:
            in_order = self._in_order(split, team, budget, progress)
            for _ in self._written(split, in_order, folder, checksums):
                pass
        starts = np.pad(sizes.cumsum(axis=1), ((0, 0), (1, 0)))
        checksums["low-buckets.npy"] = npy.save(folder / "low-buckets.npy", starts)

    def _sort_low_block(self, block: SpilledEdges) -> list[tuple[int, Run, np.ndarray]]:
        """Only a row that could be an answer is kept: its nodes and its types are the graph's."""
        edges = self._numbered(block, self._ends(block))
        usable = edges.min(axis=1) >= 0
        edges[~usable] = 0
        if self._named:
            known = np.ravel_multi_index(np.array(list(self.signatures)).T, self._signature_shape)
            usable &= np.isin(self._signature_keys(edges), known)
        (buckets, keys), runs = self._keys(edges), []
        for split, rows in self._rows_by_split(block, len(edges)).items():
            number, chosen = SPLITS.index(split), rows[usable[rows]]
            order = chosen[cell_order(keys[chosen])]
            run = self._runs[LOW_SPLITS[number]].write(keys[order], [edges[order]])
            runs.append(
                (number, run, np.bincount(buckets[order], None, self._layout.partitions**2))
            )
        return runs

    def _written(
        self, split: str, in_order: Iterator[_Merged], folder: Path, checksums: dict[str, str]
    ) -> Iterator[_Merged]:
        """Passes on a split's edges as it writes them. At the end `checksums` has its files."""
        planned = self._files(split, self._runs[split].rows)
        with ExitStack() as stack:
            files = {
                name: stack.enter_context(npy.NpyWriter(folder / name, shape, dtype))
                for name, shape, dtype in planned
            }
            for merged in in_order:
                for file, rows in zip(files.values(), (merged.edges, *merged.values), strict=True):
                    file.append(rows)
                yield merged
        checksums.update({name: file.checksum for name, file in files.items()})

    def _files(self, split: str, rows: int) -> list[tuple[str, tuple[int, ...], type]]:
        """The name, shape and type of each file of a split: its edges, and then their values."""
        files: list[tuple[str, tuple[int, ...], type]] = [(f"{split}.npy", (rows, 3), np.int32)]
        if split in self._weighted:
            files.append((f"{weights_key(split)}.npy", (rows,), np.float32))
        if split in self._dated:
            files.append((f"{times_key(split)}.npy", (rows,), np.int64))
        return files

    def _in_order(
        self, split: str, team: Team, budget: int, progress: Progress
    ) -> Iterator[_Merged]:
        """A split's edges in the order of their keys. Counts the repeats among them."""
        runs, done, last = self._runs[split], 0, None
        sort_columns = self._keys_of_group, *range(1, len(self._files(split, 0)))
        for merged in team.map(self._merge, runs.bounded_groups(budget, sort_columns, team.map)):
            # The repeats of one edge may fill several groups.
            if split in SPLITS:
                self.duplicates[split] += merged.duplicates + (merged.edges[0].tolist() == last)
            done, last = done + len(merged.edges), merged.edges[-1].tolist()
            yield merged
            progress.advance(f"writing {split} edges", done, runs.rows, "edges")

    def _ends(self, block: SpilledEdges) -> np.ndarray:
        numbers = [self._reader.numbering.numbers(mentions) for mentions in block.mentions]
        return np.concatenate(numbers).reshape(2, -1)

    def _numbered(self, block: SpilledEdges, ends: np.ndarray) -> np.ndarray:
        """Rows of (head, relation, tail), with -1 for what the graph lacks."""
        scratch, (heads, tails) = self._reader.scratch, ends
        if self._options.undirected:
            turned = heads > tails
            if self._layout.types > 1:
                turned &= self._layout.type_of(heads) == self._layout.type_of(tails)
            heads, tails = np.where(turned, tails, heads), np.where(turned, heads, tails)
        numbers = rows_in(block.relation_names.get(scratch), self._relations)
        relations = numbers[scratch.get(block.relations)]
        return np.stack([heads, relations, tails], axis=1, dtype=np.int32)

    def _given_split(self, block: SpilledEdges) -> str:
        return "train" if self._options.train_all else block.split

    def _rows_by_split(self, block: SpilledEdges, count: int) -> dict[str, np.ndarray]:
        if not (self.split and block.holdout_keys):
            return {self._given_split(block): np.arange(count)}
        valid, test = self.split.held_out(self._reader.scratch.get(block.holdout_keys))
        masks = (~valid & ~test, valid, test)
        return {split: np.flatnonzero(mask) for split, mask in zip(SPLITS, masks, strict=True)}

    def _sort_block(self, block: SpilledEdges) -> _Sorted:
        scratch, ends = self._reader.scratch, self._ends(block)
        edges = self._numbered(block, ends)
        weights, given_split = None, self._given_split(block)
        if given_split in self._weighted:
            weights = scratch.get(block.weights) if block.weights else np.ones(len(edges), "f4")
        times = self._times(block) if given_split in self._dated else None
        rows = self._rows_by_split(block, len(edges))
        buckets, keys = self._keys(edges)
        runs, sizes, train = {}, {}, edges[:0]
        mentions = np.zeros(len(self._first_nodes), np.int64)
        zero_weights = 0
        for split, chosen in rows.items():
            if split != "train" and weights is not None:
                # An edge that weighs nothing is no answer to look for.
                zero_weights += len(chosen) - len(chosen := chosen[weights[chosen] > 0])
            order = chosen[cell_order(keys[chosen])]
            columns = [edges.take(order, axis=0)]
            columns += [each[order] for each in (weights, times) if each is not None]
            if split == "train":
                train = columns[_EDGES]
            else:
                mentions += self._count_first_nodes(columns[_EDGES][:, ::2])
            runs[split] = self._runs[split].write(keys[order], columns)
            sizes[split] = np.bincount(buckets[chosen], minlength=self._layout.partitions**2)
        for stored in block.columns:
            scratch.release(stored, 0, stored.rows)
        # In order, the degrees are quicker to reach than `np.add.at` finds them.
        nodes = np.sort(train[:, ::2], axis=None)
        firsts = run_starts(nodes)
        touched = nodes[firsts].astype(np.intp), np.diff(firsts, append=len(nodes)).astype("u4")
        return _Sorted(runs, sizes, ends, touched, mentions, zero_weights, self._signatures(edges))

    def _times(self, block: SpilledEdges) -> np.ndarray:
        undated = np.full(block.relations.rows, UNDATED)
        times = self._reader.scratch.get(block.times) if block.times else undated
        assert self._earliest is not None
        return np.maximum(times, self._earliest)

    def _signatures(self, edges: np.ndarray) -> list[tuple[int, int, int]]:
        if not self._named:
            return []
        distinct = np.unravel_index(np.unique(self._signature_keys(edges)), self._signature_shape)
        return list(zip(*(each.tolist() for each in distinct), strict=True))

    @property
    def _signature_shape(self) -> tuple[int, int, int]:
        return len(self._relations), self._layout.types, self._layout.types

    def _signature_keys(self, edges: np.ndarray) -> np.ndarray:
        heads, tails = self._layout.type_of(edges[:, ::2].T)
        return np.ravel_multi_index((edges[:, 1], heads, tails), self._signature_shape)

    def _count_first_nodes(self, ends: np.ndarray) -> np.ndarray:
        nodes = self._first_nodes
        return np.bincount(nodes.searchsorted(ends[np.isin(ends, nodes)]), minlength=len(nodes))

    def _keys(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's bucket, and a key that sorts by bucket and then at random.

        So any slice of a bucket is a fair sample of it, and repeats of an edge are neighbours.
        """
        layout = self._layout
        buckets, keys = np.empty(len(edges), np.int64), np.empty(len(edges), np.uint64)
        stride = np.uint64((2**64 - 1) // layout.partitions**2)
        for own in (slice(*each) for each in blocks(0, len(edges), CACHED_ROWS)):
            buckets[own], hashes = layout.buckets_of(edges[own]), hash_edges(edges[own])
            # numpy divides by one number many times quicker than it takes the remainder.
            keys[own] = hashes + (buckets[own].view(np.uint64) - hashes // stride) * stride
        return buckets, keys

    def _keys_of_group(self, group: Group) -> np.ndarray:
        return self._keys(group.column(_EDGES))[1]

    def _merge(self, group: Group) -> _Merged:
        edges, *values = group.columns()
        order = sorting_order(keys := self._keys(edges)[1], *values)
        keys, edges = keys[order], edges.take(order, axis=0)
        same_key = np.flatnonzero(keys[1:] == keys[:-1])
        duplicates = int((edges[same_key] == edges[same_key + 1]).all(axis=1).sum())
        return _Merged(keys, edges, [each[order] for each in values], duplicates)

"""Reading a GRAPH, and what a MODEL keeps of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.graph.layout import Layout
from stages.core.graph.names import NodeNames, read_relations
from stages.core.graph.node_types import NodeTypes
from stages.core.graph.options import SPLITS
from stages.core.graph.reading import Reading
from stages.core.graph.signatures import Signatures
from stages.core.runtime.arrays import ranges, starts_of
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import blocks
from stages.core.storage.artifact import Artifact, damaged_file, digest_of
from stages.core.storage.hashing import hash_edges, mix
from stages.core.storage.npy import NpyReader

# The rows of each split that `--min-weight` left out. They train nothing, but are known edges.
LOW_SPLITS = tuple(f"low-{split}" for split in SPLITS)
VOCABULARY_FILES = ("nodes", "relations", "degrees")
SCAN_EDGES = 1 << 17
# Reading over a gap of so many rows costs less than one more read.
_GAP_ROWS = 2048
_VOCABULARY_META = (
    "sides",
    "types",
    "integer_names",
    "partitions",
    "relations",
    "undirected",
    "name_seed",
    "names_digest",
    "untrained_nodes",
    "label_columns",
    "reading",
)


def weights_key(split: str) -> str:
    """The file of a split's weights, which a GRAPH has only if they were given."""
    return "weights" if split == "train" else f"{split}-weights"


def times_key(split: str) -> str:
    """The file of a split's times, which a GRAPH has only if its edges had them."""
    return "times" if split == "train" else f"{split}-times"


def vocabulary_meta(meta: dict[str, Any]) -> dict[str, Any]:
    """What an artifact keeps of its GRAPH's meta. Only a graph with named types has `types`."""
    return {key: meta[key] for key in _VOCABULARY_META if key in meta}


@dataclass(frozen=True)
class Vocabulary:
    """The nodes and relations of a GRAPH or a MODEL."""

    artifact: Artifact

    @property
    def path(self) -> Path:
        return self.artifact.path

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.artifact.meta)

    @cached_property
    def types(self) -> NodeTypes:
        return NodeTypes.of(self.artifact.meta)

    @cached_property
    def signatures(self) -> Signatures:
        return Signatures.of(self.artifact.meta)

    @cached_property
    def reading(self) -> Reading:
        return Reading.of(self.artifact.meta)

    @property
    def relation_count(self) -> int:
        return self.artifact.meta["relations"]

    @property
    def undirected(self) -> bool:
        return self.artifact.meta["undirected"]

    @property
    def reverse_offset(self) -> int:
        """Row r + this of the relation table serves relation r from tail to head."""
        return 0 if self.undirected else self.relation_count

    @property
    def relation_rows(self) -> int:
        return self.relation_count + self.reverse_offset

    @cached_property
    def names(self) -> NodeNames:
        path, seed = self.path_of("nodes"), self.artifact.meta["name_seed"]
        return NodeNames(path, self.layout, self.types, seed, self.artifact.check_of("nodes", path))

    @cached_property
    def relation_names(self) -> pa.Array:
        return read_relations(self.checked("relations"))

    def path_of(self, key: str) -> Path:
        """A file's path, unchecked. To read the file, use `checked` or `reader`."""
        return self.artifact.locate(key)

    def checked(self, key: str) -> Path:
        """A file's path, once all of it has matched its checksum."""
        return self.artifact.check_of(key, self.path_of(key)).finish()

    def reader(self, key: str) -> NpyReader:
        """A reader for parts of an array, which checks the file as the parts add up."""
        return NpyReader(path := self.path_of(key), self.artifact.check_of(key, path))

    def read_whole(self, key: str) -> np.ndarray:
        with self.reader(key) as reader:
            return reader.read(0, reader.shape[0])

    def degrees(self, start: int, stop: int) -> np.ndarray:
        """How many training edges touch each node of a range."""
        with NpyReader(self.checked("degrees")) as reader:
            return reader.read(start, stop)

    def trained(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each node's vector has learned or, in a GRAPH, whether it has an edge."""
        key = "trained" if "trained" in self.artifact.files else "degrees"
        return np.load(self.checked(key), mmap_mode="r")[nodes] > 0


@dataclass(frozen=True)
class Graph(Vocabulary):
    # `Adjacency.of` keeps each split's adjacency here, once it is open.
    adjacencies: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def open(cls, path: Path) -> "Graph":
        return cls(Artifact.open(path, "graph"))

    def edge_count(self, split: str) -> int:
        if split in LOW_SPLITS:
            return int(self._bucket_starts[split][-1])
        return self.artifact.summary["edges"][split]

    @property
    def type_degrees(self) -> np.ndarray:
        """For each type, how many ends of training edges it has."""
        if self.types.named:
            return np.array(self.artifact.meta["types"]["degrees"])
        return np.full(self.layout.types, 2 * self.edge_count("train") // self.layout.types)

    @cached_property
    def _bucket_starts(self) -> dict[str, np.ndarray]:
        starts = dict(zip(SPLITS, self.read_whole("buckets"), strict=True))
        if "low-buckets" in self.artifact.files:
            starts |= zip(LOW_SPLITS, self.read_whole("low-buckets"), strict=True)
        return starts

    def low_rows_of(self, splits: tuple[str, ...]) -> tuple[str, ...]:
        """The `LOW_SPLITS` that belong to these splits, if the graph has any."""
        pairs = zip(SPLITS, LOW_SPLITS, strict=True)
        return tuple(low for split, low in pairs if split in splits and low in self.artifact.files)

    @cached_property
    def digest(self) -> str:
        """A hash of the nodes, edges, weights and times, however they are cut. It takes a scan."""
        sums = dict.fromkeys(SPLITS, 0)
        for split in SPLITS:
            for span in blocks(0, self.edge_count(split), SCAN_EDGES):
                hashes = hash_edges(self.edges(split, *span))
                if split == "train" and (weights := self.given_weights(split, *span)) is not None:
                    hashes = mix(hashes + weights.view(np.uint32))
                if split == "train" and self.has_times():
                    hashes = mix(hashes + self.times(split, *span).view(np.uint64))
                sums[split] += int(hashes.sum())
        meta = self.artifact.meta
        return digest_of(
            [meta["names_digest"], self.undirected, [n % 2**64 for n in sums.values()]]
        )

    def blocks(self, split: str, progress: Progress | None = None) -> Iterator[np.ndarray]:
        """All of a split's edges, in the order of its file, which is checked as it passes."""
        for start, stop in blocks(0, self.edge_count(split), SCAN_EDGES):
            yield self._edges_in_range(split, np.array([start]), np.array([stop - start]))
            if progress:
                progress.advance(f"scanning {split} edges", stop, self.edge_count(split), "edges")

    def edges(self, split: str, start: int, stop: int) -> np.ndarray:
        """A range of a split's rows, as `read_edges` gives them."""
        return self.read_edges(split, np.array([start]), np.array([stop - start]))

    def given_weights(self, split: str, start: int, stop: int) -> np.ndarray | None:
        """The weights of a range of rows, not scaled as for training. None if there are none."""
        if (key := weights_key(split)) not in self.artifact.files:
            return None
        with NpyReader(self.checked(key)) as reader:
            return reader.read(start, stop)

    def has_times(self, split: str = "train") -> bool:
        return times_key(split) in self.artifact.files

    @property
    def is_cut_in_order(self) -> bool:
        """Whether a later split has later events. Files of splits with times are taken to."""
        split_by = self.artifact.summary.get("split_by")
        return split_by != "hash" if split_by else self.has_times()

    def times(self, split: str, start: int, stop: int) -> np.ndarray:
        """The times of a range of rows, in microseconds. A bare count is taken for seconds."""
        with NpyReader(self.checked(times_key(split))) as reader:
            return reader.read(start, stop)

    def sample(self, split: str, count: int) -> np.ndarray:
        """About `count` edges at most: the same share of each bucket, whose order is random."""
        parts = max(1, -(-self.edge_count(split) // count))
        return self._edges_in_range(split, *share_of_slices(*self.buckets(split), 0, parts))

    def buckets(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the size of each bucket, by head partition and tail partition."""
        starts, shape = self._bucket_starts[split], (self.layout.partitions, -1)
        return starts[:-1].reshape(shape), np.diff(starts).reshape(shape)

    def read_edges(self, split: str, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Rows of (head, relation, tail), for a reader that will come to all of them.

        The whole file is checked first, so that no checkpoint can hold what damage has taught.
        """
        self.checked(split)
        return self._edges_in_range(split, starts, sizes)

    def _edges_in_range(self, split: str, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The rows of some slices, with their numbers checked, since kernels trust them."""
        edges = self._read_slices(split, starts, sizes)
        starts, pairs = self.layout.starts, self.signatures.pairs
        heads, tails = zip(starts[pairs.min(axis=0)], starts[pairs.max(axis=0) + 1], strict=True)
        limits = [heads, (0, self.relation_count), tails]
        for column, (low, high) in zip(edges.T, limits, strict=True):
            if len(column) and not low <= column.min() <= column.max() < high:
                raise damaged_file(self.path_of(split), "holds a number out of range")
        return edges

    def read_weights(self, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The weights of training edges, scaled to a mean of 1."""
        if "weights" not in self.artifact.files:
            return np.ones(sizes.sum(), np.float32)
        self.checked("weights")
        return self._read_slices("weights", starts, sizes) / self.artifact.meta["mean_weight"]

    def _read_slices(self, key: str, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The rows of some slices, joined. Slices that lie close together take one read."""
        starts, sizes = starts[sizes > 0], sizes[sizes > 0]
        stops, places = starts + sizes, starts_of(sizes)
        gaps = starts[1:] - stops[:-1]
        is_apart = (gaps < 0) | (gaps > _GAP_ROWS) | (np.diff(stops // SCAN_EDGES) != 0)
        is_apart |= sizes[:-1] > SCAN_EDGES
        cuts = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(sizes)] if len(sizes) else []
        with self.reader(key) as reader:
            out = np.empty((places[-1], *reader.shape[1:]), reader.dtype)
            for low, high in pairwise(cuts):
                own, first, stop = out[places[low] : places[high]], starts[low], stops[high - 1]
                if stop - first == len(own):
                    reader.read_into(own, first)
                else:
                    rows = ranges(starts[low:high] - first, sizes[low:high])
                    own[:] = reader.read(first, stop).take(rows, axis=0)
        return out


def share_of_slices(
    starts: np.ndarray, sizes: np.ndarray, part: int, parts: int
) -> tuple[np.ndarray, np.ndarray]:
    """One of `parts` even shares of every slice. Rounding is staggered, so shares stay even."""
    stagger = np.arange(sizes.size).reshape(sizes.shape) % parts
    low, high = ((sizes * each + stagger) // parts for each in (part, part + 1))
    return starts + low, high - low

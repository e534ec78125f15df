"""The edges of each node of a GRAPH: compressed sparse rows on disk, one file for each split.

A file is built when first needed, and kept in the GRAPH's folder, outside its manifest. It holds
each node's first entry, and then the entries. An edge has an entry at each of its ends.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from stages.core.graph.adjacency_pages import DamagedPageError, Pages
from stages.core.graph.adjacency_sort import sorted_entries
from stages.core.graph.graph import Graph, weights_key
from stages.core.runtime.arrays import find, pack, ranges, sorted_distinct, starts_of
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.storage.artifact import Artifact, digest_of
from stages.core.storage.drafts import replace_file
from stages.core.storage.hashing import hash_edges
from stages.core.storage.store import INDEXES

_FORMAT = 1
BLOCK_ROWS = 1 << 16
_OPENING = threading.Lock()


class Entries(NamedTuple):
    """Edges as seen from one end, sorted by node and neighbour, with their repeats.

    `relations` are rows of the relation table: r at an edge's head, and r + `reverse_offset` at
    its tail. `weights` are as they were given. A pair's repeats are in the order of any `times`.
    """

    nodes: np.ndarray
    neighbours: np.ndarray
    relations: np.ndarray
    weights: np.ndarray | None = None
    times: np.ndarray | None = None


class Adjacency:
    """One split's edges by node. Get one from `of`. Threads may share it.

    Its methods take sorted, distinct `nodes`. A number past the graph's nodes has no edge.
    """

    def __init__(self, graph: Graph, split: str, stream: BinaryIO, path: Path | None) -> None:
        descriptor = os.dup(stream.fileno())
        weakref.finalize(self, os.close, descriptor)
        self._path, self._is_damaged = path, False
        self._nodes, self.size = graph.layout.nodes, 2 * graph.edge_count(split)
        self._limits = {
            "neighbours": self._nodes,
            "relations": graph.relation_rows,
        }
        columns = [("neighbours", "<i4"), ("relations", "<i4")]
        if weights_key(split) in graph.artifact.files:
            columns.append(("weights", "<f4"))
        if graph.has_times(split):
            columns.append(("times", "<i8"))
        seed = int(digest_of([_FORMAT, graph.artifact.fingerprint, split])[:15], 16)
        self._starts = Pages(descriptor, 0, self._nodes + 1, np.dtype("<i8"), seed)
        self._entries = Pages(descriptor, self._starts.end, self.size, np.dtype(columns), seed)

    @classmethod
    def of(cls, graph: Graph, split: str, job: Job) -> "Adjacency":
        """Open or build a split's adjacency, once for a `Graph` object."""

        def is_open() -> bool:
            return split in graph.adjacencies and not graph.adjacencies[split]._is_damaged

        if not is_open():
            with _OPENING:
                if not is_open():
                    graph.adjacencies[split] = cls._open(graph, split, job)
        return graph.adjacencies[split]

    def counts(self, nodes: np.ndarray) -> np.ndarray:
        """How many entries each node has."""
        return self._spans(nodes)[1]

    def entries(self, nodes: np.ndarray, rows: int = BLOCK_ROWS) -> Iterator[Entries]:
        """The nodes' entries in blocks of at most `rows`, so a hub comes in pieces."""
        for low, high in blocks(0, len(nodes), rows):
            own = nodes[low:high].astype(np.int32)
            firsts, counts = self._spans(own)
            cuts = starts_of(counts)
            for start, stop in blocks(0, int(cuts[-1]), rows):
                part = slice(cuts.searchsorted(start, "right") - 1, cuts.searchsorted(stop))
                bounds = cuts[part.start : part.stop + 1].clip(start, stop)
                begins, sizes = firsts[part] + bounds[:-1] - cuts[part], np.diff(bounds)
                yield Entries(np.repeat(own[part], sizes), **self._read(begins, sizes))

    def neighbours(
        self, nodes: np.ndarray, rows: int = BLOCK_ROWS
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of nodes and neighbours, with each pair once, and no node its own neighbour."""
        last = -1
        for entries in self.entries(nodes, rows):
            pairs = pack(entries.nodes, entries.neighbours)
            kept = (np.diff(pairs, prepend=last) != 0) & (entries.nodes != entries.neighbours)
            last = pairs[-1]
            yield entries.nodes[kept], entries.neighbours[kept]

    def _spans(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's first entry, and its count of entries."""
        if not self.size:
            return np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
        bounds = np.add.outer(nodes, np.arange(2)).clip(max=self._nodes).ravel()
        is_new = np.diff(bounds, prepend=-1) != 0
        with self._reporting_damage():
            starts = self._starts.take(bounds[is_new])
            if (np.diff(starts, prepend=0, append=self.size) < 0).any():
                raise DamagedPageError
        firsts, stops = starts[is_new.cumsum() - 1].reshape(-1, 2).T
        return firsts, stops - firsts

    def _read(self, firsts: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of some slices of the entries. Kernels trust their numbers as indices."""
        start, stop = int(firsts[0]), int(firsts[-1] + sizes[-1])
        with self._reporting_damage():
            if stop - start == sizes.sum():
                rows = self._entries.read(start, stop)
            else:
                rows = self._entries.take(ranges(firsts, sizes))
            columns = {name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}
            for name, limit in self._limits.items():
                if columns[name].view(np.uint32).max() >= limit:
                    raise DamagedPageError
        return columns

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except DamagedPageError as error:
            self._is_damaged, remedy = True, "run the same command again, which rebuilds it"
            try:
                if self._path:
                    self._path.unlink(missing_ok=True)
            except OSError:
                remedy = f"delete it, and {remedy}"
            name = self._path or "a temporary index of the edges"
            raise InputError(f"{name} was damaged: {remedy}") from error

    @classmethod
    def _open(cls, graph: Graph, split: str, job: Job) -> "Adjacency":
        if not graph.edge_count(split):
            with Path(os.devnull).open("rb") as stream:
                return cls(graph, split, stream, None)
        folder = graph.artifact.folder or graph.path
        path = folder / INDEXES / f"{split}-edges-{_FORMAT}.index"
        with suppress(OSError, DamagedPageError), path.open("rb") as stream:
            kept = cls(graph, split, stream, path)
            # The first page's checksum tells whether the file is of this graph.
            kept._starts.read(0, 1)
            if os.fstat(stream.fileno()).st_size == kept._entries.end:
                return kept
        if _is_still_there(graph.artifact, folder):
            try:
                with replace_file(path) as draft, draft.open("r+b") as stream:
                    return cls(graph, split, stream, path)._build(graph, split, path.parent, job)
            except OSError as error:
                job.progress.note(f"{path} cannot be kept ({error.strerror}): each run builds it")
        temporary = job.temp_dir or Path(tempfile.gettempdir())
        temporary.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=temporary) as stream:
            return cls(graph, split, stream, None)._build(graph, split, temporary, job)

    def _build(self, graph: Graph, split: str, folder: Path, job: Job) -> "Adjacency":
        written = next_node = 0
        for nodes, *columns in sorted_entries(graph, split, job.temp_dir or folder, job):
            for low, high in blocks(next_node, int(nodes[-1]) + 1, BLOCK_ROWS):
                own = np.arange(low, high, dtype=np.int32)
                self._starts.append(written + nodes.searchsorted(own))
            words = [each.view(np.int32).reshape(len(nodes), -1) for each in columns]
            self._entries.append(np.hstack(words))
            written, next_node = written + len(nodes), int(nodes[-1]) + 1
        for low, high in blocks(next_node, self._nodes + 1, BLOCK_ROWS):
            self._starts.append(np.full(high - low, written))
        return self


def _is_still_there(artifact: Artifact, folder: Path) -> bool:
    """A loaded model's GRAPH may have been pruned or made again, and must not come back."""
    try:
        return Artifact.read(folder).fingerprint == artifact.fingerprint
    except (OSError, InputError):
        return False


def holds(graph: Graph, edges: np.ndarray, splits: tuple[str, ...], job: Job) -> np.ndarray:
    """Whether one of the splits has each row of (head, relation, tail)."""
    limits = graph.layout.nodes, graph.relation_count, graph.layout.nodes
    usable: np.ndarray = np.all((edges >= 0) & (edges < limits), axis=1)
    heads = sorted_distinct(edges[usable, 0])
    stored = (
        np.array([each.nodes, each.relations, each.neighbours]).T[each.relations < limits[1]]
        for split in splits
        for each in Adjacency.of(graph, split, job).entries(heads)
    )
    usable[usable] = is_among(edges[usable], stored)
    return usable


def is_among(edges: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    """Edges are compared by a hash of 64 bits, which two edges of one relation never share."""
    keys, index = np.unique(hash_edges(edges), return_inverse=True)
    found = np.zeros(len(keys), bool)
    for block in parts if len(keys) else ():
        # A sorted search is several times quicker.
        places, hit = find(keys, np.sort(hash_edges(block)))
        found[places[hit]] = True
    return found[index]

"""The vectors of `--init`, from a MODEL or a file, matched with a graph's nodes by name."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.join import Joined, NamedRows
from stages.core.graph.model import MAX_VALUE, Model, is_sound
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import ANY_TYPE
from stages.core.graph.options import SPLITS
from stages.core.graph.seen import SEEN_EDGES, SeenEdges, has_whole_split
from stages.core.graph.vector_tables import Vectors, read_vectors
from stages.core.runtime.errors import InputError, clip_all
from stages.core.runtime.job import Summary
from stages.core.runtime.memory import BLOCK_BYTES
from stages.core.storage.artifact import is_artifact
from stages.core.storage.spill import Scratch
from stages.core.tables.faults import without_flags
from stages.core.tables.options import TextFormat
from stages.core.tables.paths import fingerprint, list_files

_SAMPLED_NAMES = 256
# From a block of vectors and, if they are a MODEL's, their first node there: the columns to join.
Columns = Callable[[np.ndarray, int], list[np.ndarray]]


class EarlierVectors:
    def __init__(self, path: Path, graph: Graph) -> None:
        self.path, self._graph = path, graph
        self.model = Model.open(path) if is_artifact(path) else None
        self.fingerprint: Any
        self._unread: Vectors | None = None
        self._types: dict[int, int] = {}
        self._counts = {"matched": 0, "given": 0, "ambiguous": 0}
        if self.model:
            self.fingerprint, self.dim = self.model.artifact.fingerprint, self.model.dim
            self._types = _match_types(self.model, graph)
        else:
            files = list_files([path])
            rest = self._read_file()
            first = next(rest)
            self.fingerprint, self.dim = fingerprint(files), first[2].shape[1]
            # A pipe can be read only once.
            self._unread = chain([first], rest)

    def join(self, columns: Columns, scratch: Scratch, budget: int) -> Iterator[Joined]:
        """The rows that name a node of the graph, in the order of its nodes."""
        graph, matched = self._graph, 0
        source = f"--init {self.path}"
        # A model of no types has merged the nodes that share a name, so its row suits none of them.
        rows = NamedRows(source, scratch, graph.names.seed, skip_ambiguous=bool(self.model))
        for names, node_type, first, vectors in self._blocks(min(budget, BLOCK_BYTES)):
            rows.add(names, node_type, columns(vectors, first))
        for joined in rows.join(graph.names, budget):
            matched += len(joined[0])
            yield joined
        given = self.model.layout.nodes if self.model else rows.count
        self._counts = {"matched": matched, "given": given, "ambiguous": rows.ambiguous}

    def matches(self) -> Summary:
        """What a whole `join` found."""
        graph, counts = self._graph, self._counts
        if not counts["matched"]:
            cause = (
                "each of its names belongs to several types here, so drop --init"
                if counts["ambiguous"]
                else "check how names are spelt"
            )
            raise InputError(f"--init {self.path} has no node of {graph.path}: {cause}")
        summary: Summary = {
            "matched_nodes": counts["matched"],
            "new_nodes": graph.layout.nodes - counts["matched"],
            "dropped_nodes": counts["given"] - counts["matched"],
        }
        if graph.types.named:
            summary["ambiguous_nodes"] = counts["ambiguous"]
            if self.model and self.model.types.are_sides:
                summary["types"] = {
                    self.model.types.names[side]: graph.types.names[own]
                    for side, own in self._types.items()
                }
        return summary

    def seen_edges(self) -> SeenEdges:
        """The edges that the vectors have learnt from, which a file of vectors does not tell."""
        model, graph = self.model, self._graph
        if not model:
            return SeenEdges()
        seen = SeenEdges.stored_in(model)
        if not len(seen.rows) and SEEN_EDGES not in model.artifact.files:
            for split in SPLITS[1:]:
                if has_whole_split(model, graph, split):
                    seen |= SeenEdges.of_graph(graph, split)
        if model.relation_count == 1 < graph.relation_count and not graph.types.shared_names:
            # The same two ids are other nodes under a relation of other types.
            pairs = [
                [self._types.get(each, ANY_TYPE) for each in pair]
                for pair in model.signatures.pairs.tolist()
            ]
            if all(ANY_TYPE not in pair for pair in pairs):
                alike = [row[0] for row in graph.signatures.rows.tolist() if row[1:] in pairs]
                seen = seen.as_relations(graph.relation_names.take(np.array(alike, np.int64)))
        return seen

    def _read_file(self) -> Vectors:
        """Vectors come from `gemb export` or another tool, and not as the graph's files did."""
        tables = NodeTables.of(self._graph)
        text = TextFormat(exact_names=tables.reading.text.exact_names)
        with without_flags():
            yield from read_vectors(
                self.path, replace(tables, reading=replace(tables.reading, text=text))
            )

    def _blocks(self, most_bytes: int) -> Iterator[tuple[pa.Array, int, int, np.ndarray]]:
        if self.model:
            for node_type, first, names, vectors in self.model.named_blocks(most_bytes):
                if node_type in self._types:
                    yield names, self._types[node_type], first, vectors
            return
        blocks, self._unread = self._unread, None
        for names, own, vectors in blocks or self._read_file():
            if not is_sound(vectors):
                raise InputError(f"{self.path} has a value past {MAX_VALUE:g}: scale it down")
            yield names, own, 0, vectors


def _match_types(model: Model, graph: Graph) -> dict[int, int]:
    """The graph's type for each of the model's that it has: `ANY_TYPE` if names must tell it."""
    old, new = model.types, graph.types
    every = range(len(old.names))
    if old == new and not new.shared_names:
        return {each: each for each in every}
    if old.shared_names and (new.shared_names or not old.named) and not new.are_sides:
        return dict.fromkeys(every, new.unstated)
    if old.named and new.named:
        if set(old.names).isdisjoint(new.names):
            raise InputError(
                f"--init {model.path} has the types {clip_all(old.names)}, and {graph.path} has "
                f"{clip_all(new.names)}: spell them alike, or drop --init"
            )
        return {at: new.names.index(name) for at, name in enumerate(old.names) if name in new.names}
    if old.are_sides and new.named and not graph.signatures.within_types:
        return dict(enumerate(_types_of_sides(model, graph)))
    if new.are_sides and model.signatures.is_log:
        return {
            node_type: side for side, node_type in enumerate(model.signatures.pairs[0].tolist())
        }
    raise InputError(
        f"only one of {model.path} and {graph.path} is bipartite or has a name space for each "
        "type: drop --init"
    )


def _types_of_sides(model: Model, graph: Graph) -> tuple[int, int]:
    """The two linked types whose names are most like those of a bipartite model's sides."""

    @cache
    def jaccard(side: int, node_type: int) -> float:
        # Nodes lie in the order of their hashes, so the first ones are a fair sample.
        start, stop = model.layout.type_range(side)
        names = model.names.take(np.arange(start, min(stop, start + _SAMPLED_NAMES)))
        shared = (graph.names.find(names, node_type) >= 0).mean() * (stop - start)
        return shared / max(stop - start + graph.layout.sizes[node_type] - shared, 1)

    pairs = [(head, tail) for head, tail in graph.signatures.pairs.tolist() if head != tail]
    pairs += [(tail, head) for head, tail in pairs]
    return max(pairs, key=lambda pair: jaccard(0, pair[0]) + jaccard(1, pair[1]))

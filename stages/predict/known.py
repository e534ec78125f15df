"""The edges that are known already, and so are no answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job, Summary
from stages.core.scores.queries import (
    SCAN_EDGES,
    KnownAnswers,
    Queries,
    find,
    pack,
    sorted_distinct,
)
from stages.core.storage.hashing import hash_edges
from stages.predict.nodes import Nodes
from stages.predict.options import EXCLUDED_SPLITS, PredictOptions
from stages.predict.questions import QuestionFile
from stages.predict.resolver import Resolver

_PART_ROWS = 1 << 20


@dataclass(frozen=True)
class Known:
    """Some splits of a graph, and `listed` rows of (head, relation, tail) from other files."""

    graph: Graph | None
    exclude: str
    listed: np.ndarray
    undirected: bool
    memory: int

    def __bool__(self) -> bool:
        return bool(self.graph or len(self.listed))

    @property
    def splits(self) -> tuple[str, ...]:
        return EXCLUDED_SPLITS[self.exclude]

    @property
    def summary(self) -> Summary:
        listed = {"excluded_edges": len(self.listed)} if len(self.listed) else {}
        return {"exclude": self.exclude if self.graph else "none", **listed}

    def listed_pairs(self, queries: Queries) -> np.ndarray:
        """The listed answers to these queries, each as `pack(query, answer)`."""
        found = []
        for reverse in (False, True) if self.undirected else (queries.reverse,):
            anchors, relations, answers = self.listed.T[::-1] if reverse else self.listed.T
            index, hit = find(queries.keys, pack(anchors, relations))
            found.append(pack(index[hit], answers[hit]))
        return np.concatenate(found)

    def graph_pairs(self, queries: Queries) -> Iterator[np.ndarray]:
        """The same from the graph, in blocks."""
        if self.graph:
            for split in self.splits:
                yield from map(sorted_distinct, queries.pairs(self.graph, split))

    def windows(self, queries: Queries) -> Iterator[tuple[np.ndarray, KnownAnswers]] | None:
        """The candidates in runs, each with the graph's answers among them, within the memory."""
        return queries.windows(self.graph, self.memory, splits=self.splits) if self.graph else None

    def holds(self, edges: np.ndarray) -> np.ndarray:
        """Whether each row of (head, relation, tail) is known.

        Both sides are sorted by a hash of 64 bits, which two edges of one relation never share.
        """
        keys = self._keys(edges)
        order, is_known = keys.argsort(), np.zeros(len(edges), bool)
        keys = keys[order]
        for block in filter(len, self._blocks(max(len(edges), SCAN_EDGES))):
            is_known[order[find(np.sort(self._keys(block)), keys)[1]]] = True
        return is_known

    def _blocks(self, rows: int) -> Iterator[np.ndarray]:
        yield self.listed
        if graph := self.graph:
            for split in self.splits:
                yield from graph.scan(split, *graph.buckets(split), rows)

    def _keys(self, edges: np.ndarray) -> np.ndarray:
        if self.undirected:
            edges = np.where(edges[:, :1] > edges[:, 2:], edges[:, ::-1], edges)
        return hash_edges(edges)


def read_known(nodes: Nodes, graph: Graph | None, options: PredictOptions, job: Job) -> Known:
    listed = [nodes.new_edges.astype(np.int32)]
    if path := options.exclude_edges:
        columns, text = options.side_file_layout
        file, resolver = QuestionFile(path, text, nodes.model, job.progress), Resolver(nodes)
        for questions in file.edges(columns, options.relation, _PART_ROWS, keep_others=False):
            relation = None if "relation" in questions else options.relation
            edges = resolver.edges(questions.with_relation(relation))
            resolver.count(usable := edges.min(axis=1) >= 0)
            listed.append(edges[usable].astype(np.int32))
        if resolver.unknown:
            # A few such edges are harmless, since they could be no answers anyway.
            mostly = 2 * resolver.unknown > resolver.rows
            (job.progress.warn if mostly else job.progress.note)(
                f"{resolver.unknown} of the {resolver.rows} edge(s) of {path} name something that "
                f"the model lacks, such as {resolver.first_unknown}"
            )
    exclude = options.exclude or "all"
    return Known(graph, exclude, np.concatenate(listed), nodes.model.undirected, job.memory)

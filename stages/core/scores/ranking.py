"""Where true answers stand among the other candidates, by a model's scores or by popularity."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import SPLITS, Graph
from stages.core.graph.model import Model
from stages.core.runtime.job import Progress
from stages.core.runtime.threads import Team
from stages.core.scores.function import score_of, squared_lengths
from stages.core.scores.held_out import Batch, Protocol
from stages.core.scores.popularity import Popularity
from stages.core.scores.queries import KnownAnswers, Queries, pack, unpack, vector_blocks
from stages.core.scores.rank_kernels import count_better, exact_scores, hide_known

_QUERY_BLOCK = 512
# A batch so small counts as part of the runtime. Each one costs a pass over the graph.
_MIN_BATCH = 2048


class Standing(NamedTuple):
    """For each answer, among the candidates of its type that no split holds for its query.

    `model` and `popularity` have two columns: the better candidates, and the equal ones.
    `offered` is `model` among the trained candidates, which are those that a list can hold.
    """

    model: np.ndarray
    offered: np.ndarray
    popularity: np.ndarray
    candidates: np.ndarray


def count_within(
    groups: np.ndarray, scores: np.ndarray, other_groups: np.ndarray, other_scores: np.ndarray
) -> np.ndarray:
    """For each score, how many others of its group are better, and how many equal."""
    levels = np.unique(scores)
    # Odd steps are those of `scores`, and even ones lie between them.
    keys = pack(groups, 2 * levels.searchsorted(scores) + 1)
    steps = levels.searchsorted(other_scores) + levels.searchsorted(other_scores, "right")
    others = np.sort(pack(other_groups, steps))
    below, up_to, end = (others.searchsorted(at) for at in (keys, keys + 1, pack(groups + 1, 0)))
    return np.column_stack([end - up_to, up_to - below])


class _Group(NamedTuple):
    """The pairs of a batch whose answers have one type, and the queries that they belong to.

    `pairs` and `queries` are places in the batch, and `owners` is each pair's place in `queries`.
    """

    pairs: np.ndarray
    queries: np.ndarray
    owners: np.ndarray
    query_vectors: np.ndarray
    answer_vectors: np.ndarray
    # Empty, unless popularity is ranked too.
    answer_degrees: np.ndarray


@dataclass(frozen=True)
class Ranker:
    model: Model
    graph: Graph
    protocol: Protocol
    team: Team
    memory: int
    progress: Progress
    popularity: Popularity | None = None

    @property
    def batch_size(self) -> int:
        """Half of the memory is for the vectors of queries and answers, and half for windows."""
        return max(_MIN_BATCH, self.memory // (32 * self.model.dim + 512))

    @property
    def low_rows(self) -> tuple[str, ...]:
        """Those of earlier splits are known edges, which `predict` would not offer."""
        return self.graph.low_rows_of(SPLITS[: SPLITS.index(self.protocol.split)])

    def sample(self, queries: Queries) -> np.ndarray | None:
        return self.protocol.sample(self.graph, queries.answer_types)

    def standing(self, batch: Batch) -> Standing:
        # Only a hub, whose answers all come in one batch, makes more than one part.
        parts = np.array_split(batch.pairs, max(1, round(len(batch.pairs) / self.batch_size)))
        standings = [self._standing(batch.queries, pairs) for pairs in parts]
        return Standing(*map(np.concatenate, zip(*standings, strict=True)))

    def scores(self, queries: Queries, pairs: np.ndarray) -> np.ndarray:
        """In float64, and comparable within a query."""
        vectors, scores = queries.vectors(self.model), np.empty(len(pairs))
        step = max(_MIN_BATCH, self.batch_size // 2)
        for start in range(0, len(pairs), step):
            index, nodes = unpack(pairs[start : start + step])
            distance, out = score_of(self.model).distance, scores[start : start + step]
            exact_scores(vectors[index], self.model.take(nodes), distance, out)
        return scores

    def _standing(self, queries: Queries, pairs: np.ndarray) -> Standing:
        layout, groups = self.graph.layout, self._groups(queries, pairs)
        counts = np.zeros((len(pairs), 2), np.int64)
        standing = Standing(counts, counts.copy(), counts.copy(), np.zeros(len(pairs), np.int64))
        done, total = 0, sum(min(self.protocol.candidates, layout.sizes[each]) for each in groups)
        task = f"ranking {'heads' if queries.reverse else 'tails'}"
        windows = queries.windows(
            self.graph, self.memory // 2, self.sample(queries), SPLITS + self.low_rows
        )
        for window, all_known in windows:
            for node_type, group in groups.items():
                run = window[slice(*window.searchsorted(layout.type_range(node_type)))]
                if not len(run):
                    continue
                known = all_known.among(group.queries, run[0], run[-1])
                standing.candidates[group.pairs] += len(run) - np.diff(known.starts)[group.owners]
                if self.popularity:
                    standing.popularity[group.pairs] += _more_popular(
                        self.popularity, group, run, known
                    )
                for nodes, vectors in vector_blocks(self.model, run):
                    is_trained = self.model.trained(nodes)
                    for own, is_offered in ((is_trained, True), (~is_trained, False)):
                        if own.any():
                            part = slice(None) if own.all() else own
                            counts = self._count(group, nodes[part], vectors[part], known)
                            standing.model[group.pairs] += counts
                            standing.offered[group.pairs] += is_offered * counts
                    done += len(nodes)
                    self.progress.advance(task, done, total, "nodes")
        return standing

    def _groups(self, queries: Queries, pairs: np.ndarray) -> dict[int, _Group]:
        """By the answers' type."""
        owners, answers = unpack(pairs)
        vectors, types = queries.vectors(self.model), self.graph.layout.type_of(answers)
        groups = {}
        for node_type in np.unique(types).tolist():
            own = np.flatnonzero(types == node_type)
            asked, index = np.unique(owners[own], return_inverse=True)
            degrees = self.popularity.of(answers[own]) if self.popularity else own[:0]
            groups[node_type] = _Group(
                own, asked, index, vectors[asked], self.model.take(answers[own]), degrees
            )
        return groups

    def _count(
        self, group: _Group, nodes: np.ndarray, candidates: np.ndarray, known: KnownAnswers
    ) -> np.ndarray:
        """For each answer, the better and the equal of some candidates."""
        queries, index = group.query_vectors, group.owners
        counts = np.zeros((len(index), 2), np.int64)
        score = score_of(self.model)
        lengths = np.sqrt(squared_lengths(candidates))
        offsets = score.candidate_offsets(candidates)
        # Many threads take smaller blocks, so that together they hold no more than a few do.
        rows = max(32, min(_QUERY_BLOCK, 8 * _QUERY_BLOCK // self.team.size))

        def count_block(block: int) -> None:
            start, stop = block * rows, (block + 1) * rows
            scores = queries[start:stop] @ candidates.T
            # The true answer is a known one, so it is not counted against itself.
            hide_known(scores, nodes, known.starts[start : stop + 1], known.nodes)
            own = slice(*index.searchsorted([start, stop]))
            count_better(
                scores,
                queries[start:stop],
                candidates,
                offsets,
                lengths,
                index[own] - start,
                group.answer_vectors[own],
                score.distance,
                counts[own],
            )

        self.team.run(count_block, -(-len(queries) // rows))
        return counts


def _more_popular(
    popularity: Popularity, group: _Group, nodes: np.ndarray, known: KnownAnswers
) -> np.ndarray:
    own, degrees = group.answer_degrees, np.sort(popularity.of(nodes))
    below, up_to = degrees.searchsorted(own), degrees.searchsorted(own, "right")
    owners = np.repeat(np.arange(len(known.starts) - 1), np.diff(known.starts))
    hidden = count_within(group.owners, own, owners, popularity.of(known.nodes))
    return np.column_stack([len(nodes) - up_to, up_to - below]) - hidden

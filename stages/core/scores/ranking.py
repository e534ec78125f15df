"""Where held-out answers stand among the other candidates, by each of some scorers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.options import SPLITS
from stages.core.runtime.arrays import between, equal_rows, unpack
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.core.scores.held_out import Batch, Protocol, batches
from stages.core.scores.known import KnownEdges, windows
from stages.core.scores.queries import Queries
from stages.core.scores.ranks import Ranks
from stages.core.scores.scan import scan
from stages.core.scores.scorer import Scorer

# A batch so small counts as part of the runtime. Each one costs a pass over the candidates.
_MIN_BATCH = 2048


class Standing(NamedTuple):
    """Each answer's place among the candidates of its type that no split holds for its query.

    `counts` and `offered` have the `Ranks` of each scorer, and `candidates` says how many compete.
    """

    counts: np.ndarray
    offered: np.ndarray
    candidates: np.ndarray


@dataclass(frozen=True)
class Ranker:
    scorers: list[Scorer]
    graph: Graph
    protocol: Protocol
    team: Team
    job: Job

    @cached_property
    def batch_size(self) -> int:
        """Half of the memory is for the rows of queries and answers, and half for windows."""
        row_bytes = sum(each.candidates(np.zeros(1, np.int64)).nbytes for each in self.scorers)
        return max(_MIN_BATCH, self.job.memory // (8 * row_bytes + 512))

    @property
    def low_rows(self) -> tuple[str, ...]:
        """The low rows of earlier splits are known edges, which `predict` would not offer."""
        return self.graph.low_rows_of(SPLITS[: SPLITS.index(self.protocol.split)])

    def known(self, *splits: str) -> KnownEdges:
        return KnownEdges(self.graph, splits, self.job)

    def standings(self, by_user: bool = False) -> Iterator[tuple[Batch, Standing]]:
        for batch in batches(self.graph, self.protocol, self.batch_size, by_user):
            yield batch, self._standing(batch)

    def scores(self, scorer: Scorer, queries: Queries, pairs: np.ndarray) -> np.ndarray:
        """Exact scores, which are comparable within a query."""
        rows, scores = scorer.queries(queries), np.empty(len(pairs))
        for start, stop in blocks(0, len(pairs), self.batch_size // 2):
            owners, nodes = unpack(pairs[start:stop])
            scores[start:stop] = scorer.score(rows[owners], scorer.candidates(nodes))
        return scores

    def _standing(self, batch: Batch) -> Standing:
        layout, (owners, answers) = self.graph.layout, unpack(batch.pairs)
        counts, offered = np.zeros((2, len(self.scorers), len(answers), 2), np.int64)
        standing = Standing(counts, offered, np.zeros(len(answers), np.int64))
        types, groups, total, done = layout.type_of(answers), [], 0, 0
        for of_type in equal_rows(types):
            candidates = self.protocol.candidates_of(layout, types[of_type[0]])
            # Only a hub, whose answers all come in one batch, makes more than one part.
            for places in np.array_split(of_type, max(1, round(len(of_type) / self.batch_size))):
                groups.append((places, candidates))
                total += len(np.unique(owners[places])) * len(candidates)

        def advance(scores: int) -> None:
            nonlocal done
            done += scores
            task = f"ranking {'heads' if batch.queries.reverse else 'tails'}"
            self.job.progress.advance(task, done, total, "scores")

        for places, candidates in groups:
            self._rank(batch, places, candidates, standing, advance)
        return standing

    def _rank(
        self,
        batch: Batch,
        places: np.ndarray,
        candidates: range | np.ndarray,
        out: Standing,
        advance: Callable[[int], None],
    ) -> None:
        """Rank the answers at some places of a batch, which all have the same candidates."""
        owners, answers = unpack(batch.pairs[places])
        asked, owners = np.unique(owners, return_inverse=True)
        queries, known = batch.queries[asked], self.known(*SPLITS, *self.low_rows)
        rows = [scorer.queries(queries) for scorer in self.scorers]
        ranks = [Ranks.of(scorer, owners, answers) for scorer in self.scorers]
        for window in windows(queries, candidates, known, self.job.memory // 2):
            own = between(owners, window.rows.start, window.rows.stop)
            unknown = len(window.nodes) - np.diff(window.starts)
            out.candidates[places[own]] += unknown[owners[own] - window.rows.start]
            for number, scorer in enumerate(self.scorers):
                # The first scorer is the model, which takes nearly all of the time.
                told = None if number else advance
                scan(scorer, rows[number], window, ranks[number], self.team, told)
        out.counts[:, places] = [each.counts for each in ranks]
        out.offered[:, places] = [each.offered for each in ranks]

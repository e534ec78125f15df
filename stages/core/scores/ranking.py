"""Where held-out answers stand among the other candidates, by each of some scorers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.options import SPLITS
from stages.core.runtime.arrays import between, equal_rows, find, pack, unpack
from stages.core.runtime.job import Job
from stages.core.runtime.memory import blocks
from stages.core.runtime.threads import Team
from stages.core.scores.held_out import Batch, Protocol, batches
from stages.core.scores.known import NO_PAIRS, KnownEdges, windows
from stages.core.scores.leaders import Leaders
from stages.core.scores.queries import Queries, pairs_of
from stages.core.scores.ranks import Ranks, RanksAndTop, count_within
from stages.core.scores.scan import scan
from stages.core.scores.scorer import Scorer
from stages.core.scores.top import Top

# A batch so small counts as part of the runtime. Each one costs a pass over the candidates.
_MIN_BATCH = 2048
# The same for the places in its users' lists, and what each takes.
_MIN_PLACES, _PLACE_BYTES = 1 << 16, 128


class Standing(NamedTuple):
    """Each answer's place among the candidates of its type that are not hidden from its query.

    `counts` and `offered` have the `Ranks` of each scorer, and `candidates` says how many compete.
    `best` has the first scorer's best of those for each user, as sorted pairs. Each scorer's
    `leaders` include those that are hidden.
    """

    counts: np.ndarray
    offered: np.ndarray
    candidates: np.ndarray
    leaders: tuple[Leaders, ...] = ()
    best: np.ndarray = NO_PAIRS
    best_scores: np.ndarray = np.zeros(0)

    def part(self, rows: slice, places: slice) -> "Standing":
        """The standing of some queries, whose answers lie at those places."""
        own, best = pairs_of(self.best, rows)
        counts, offered = self.counts[:, places], self.offered[:, places]
        leaders = tuple(each.part(rows) for each in self.leaders)
        return Standing(
            counts, offered, self.candidates[places], leaders, best, self.best_scores[own]
        )


@dataclass(frozen=True)
class Evaluator:
    """With a `top`, it also finds the first scorer's best candidates for lists of that length."""

    scorers: list[Scorer]
    graph: Graph
    protocol: Protocol
    team: Team
    job: Job
    top: int = 0

    @cached_property
    def batch_size(self) -> int:
        """Half of the memory is for the rows of queries and answers, and half for windows."""
        row_bytes = sum(each.candidates(np.zeros(1, np.int64)).nbytes for each in self.scorers)
        least = min(_MIN_BATCH, max(16, _MIN_PLACES // self._places))
        others = 512 + _PLACE_BYTES * self._places + sum(each.leader_bytes for each in self.scorers)
        return max(least, self.job.memory // (8 * row_bytes + others))

    @property
    def _places(self) -> int:
        """One more than a list has, since the user's own node may be among the best."""
        return min(self.top, self.protocol.candidates) + 1

    @property
    def earlier(self) -> KnownEdges:
        """What `predict` would not offer: the earlier splits, with their low rows."""
        splits = SPLITS[: SPLITS.index(self.protocol.split)]
        return self._known(*splits, *self.graph.low_rows_of(splits))

    @property
    def restorable(self) -> KnownEdges:
        """The edges that the ranks hide, though a user's list may hold them."""
        return self._known(*self._later, *(self.earlier.splits if self.protocol.repeats else ()))

    @property
    def _later(self) -> tuple[str, ...]:
        """The later splits whose answers are hidden. To hide later events would be to know them."""
        later = SPLITS[SPLITS.index(self.protocol.split) + 1 :]
        return () if self.graph.is_cut_in_order else later

    def _known(self, *splits: str) -> KnownEdges:
        return KnownEdges(self.graph, splits, self.job)

    def has_users(self, batch: Batch, by_user: bool) -> bool:
        """Whether a batch of `standings(by_user)` holds whole users."""
        is_whole = by_user or self.protocol.takes_every_edge
        return is_whole and batch.queries.reverse == self.protocol.question.passes[0][0]

    def standings(self, by_user: bool = False) -> Iterator[tuple[Batch, Standing]]:
        for batch in batches(self.graph, self.protocol, self.batch_size, by_user):
            yield batch, self._standing(batch, self.top > 0 and self.has_users(batch, by_user))

    def scores(self, scorer: Scorer, queries: Queries, pairs: np.ndarray) -> np.ndarray:
        """Exact scores, which are comparable within a query."""
        rows, scores = scorer.queries(queries), np.empty(len(pairs))
        for start, stop in blocks(0, len(pairs), self.batch_size // 2):
            owners, nodes = unpack(pairs[start:stop])
            scores[start:stop] = scorer.score(rows[owners], scorer.candidates(nodes))
        return scores

    def _standing(self, batch: Batch, with_best: bool) -> Standing:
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

        found = [self._rank(batch, *group, standing, with_best, advance) for group in groups]
        best, scores = (np.concatenate([each[at] for each in found]) for at in (0, 1))
        leaders = (
            Leaders.joined(list(own)) for own in zip(*(each[2] for each in found), strict=True)
        )
        # A user whose answers lie in two parts has the same best in both.
        best, firsts = np.unique(best, return_index=True)
        return standing._replace(leaders=tuple(leaders), best=best, best_scores=scores[firsts])

    def _rank(
        self,
        batch: Batch,
        places: np.ndarray,
        candidates: range | np.ndarray,
        out: Standing,
        with_best: bool,
        advance: Callable[[int], None],
    ) -> tuple[np.ndarray, np.ndarray, list[Leaders]]:
        """Rank the answers at some places of a batch, which all have the same candidates.

        Returns the best pairs of the queries that get a list, their scores, and the leaders.
        """
        owners, answers = unpack(batch.pairs[places])
        asked, owners = np.unique(owners, return_inverse=True)
        queries = batch.queries[asked]
        known = self._known(*self.earlier.splits, self.protocol.split, *self._later)
        rows = [scorer.queries(queries) for scorer in self.scorers]
        ranks = [Ranks.of(scorer, owners, answers) for scorer in self.scorers]
        top = Top(rows[0], self._places if with_best else 0)
        reducers = [RanksAndTop(ranks[0], top) if with_best else ranks[0], *ranks[1:]]
        for window in windows(queries, candidates, known, self.job.memory // 2):
            own = between(owners, window.rows.start, window.rows.stop)
            unknown = len(window.nodes) - np.diff(window.starts)
            out.candidates[places[own]] += unknown[owners[own] - window.rows.start]
            for number, scorer in enumerate(self.scorers):
                # The first scorer is the model, which takes nearly all of the time.
                told = None if number else advance
                scan(scorer, rows[number], window, reducers[number], self.team, told)
        scores, nodes = top.best
        best, scores = pack(np.arange(len(asked))[:, None], nodes), scores.ravel()
        best, scores = best.ravel()[scores > -np.inf], scores[scores > -np.inf]
        layout, all_leaders = self.graph.layout, []
        span = range(*layout.type_range(layout.type_of(answers[:1])[0]))
        for number, scorer in enumerate(self.scorers):
            leaders = scorer.leaders(queries, span, self.team, self.job.memory // 2)
            all_leaders.append(leaders.renumbered(asked))
            if leaders.come_first and len(leaders.pairs):
                is_rival = ~known.holds(queries, leaders.pairs)
                is_rival &= self.protocol.is_candidate(layout, unpack(leaders.pairs)[1])
                pairs = pack(owners, answers)
                self._put_first(scorer, queries, pairs, leaders, is_rival, ranks[number])
                if with_best and not number:
                    rivals = leaders.pairs[is_rival]
                    best, scores = np.r_[best, rivals], np.r_[scores, np.zeros(len(rivals))]
                    scores = leaders.lifted(best, scores)
        out.counts[:, places] = [each.counts for each in ranks]
        out.offered[:, places] = [each.offered for each in ranks]
        owners, nodes = unpack(best)
        kept = self.scorers[0].can_answer(queries.anchors)[owners]
        return pack(asked[owners], nodes)[kept], scores[kept], all_leaders

    def _put_first(
        self,
        scorer: Scorer,
        queries: Queries,
        pairs: np.ndarray,
        leaders: Leaders,
        is_rival: np.ndarray,
        ranks: Ranks,
    ) -> None:
        """Mend the ranks of some pairs, in which the leaders stood by their usual scores."""
        (places, leads), rivals = find(leaders.pairs, pairs), leaders.take(is_rival)
        owners, rival_owners = unpack(pairs)[0], unpack(rivals.pairs)[0]
        own_scores = leaders.scores[places[leads]]
        among = count_within(owners[leads], own_scores, rival_owners, rivals.scores)
        is_ahead = np.isin(rival_owners, behind := owners[~leads])
        own, usual = (
            self.scores(scorer, queries, each) for each in (pairs[~leads], rivals.pairs[is_ahead])
        )
        change = -count_within(behind, own, rival_owners[is_ahead], usual)
        change[:, 0] += np.bincount(rival_owners, minlength=len(queries))[behind]
        for counts in (ranks.counts, ranks.offered):
            counts[leads], counts[~leads] = among, (counts[~leads] + change).clip(0)

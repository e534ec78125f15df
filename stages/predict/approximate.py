"""`--approximate`: an index makes each query's shortlist, which is then scored exactly.

A sample of the queries is also answered exactly. Half of it sets how hard the index searches, and
the other half measures the recall.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stages.core.runtime.arrays import equal_rows, find, pack, sorted_distinct, unpack
from stages.core.runtime.job import Progress, Summary
from stages.core.runtime.memory import blocks
from stages.core.scores.top import Best
from stages.predict.index import Index, Indexes
from stages.predict.search import Batch, Search

_SAMPLE = 512
_TARGET_RECALL = 0.98
# If the measured recall is below this after all, the queries are answered exactly.
_LOW_RECALL = 0.95
# An index cannot be trained on fewer nodes, and would save nothing.
_MIN_NODES = 256
# A query that hides more would need so long a shortlist that an exact search is quicker.
_MOST_HIDDEN = 4096
# Where less than one node in so many is offered, an exact search of those is quicker.
_MOST_THINNING = 8
_PAIR_BYTES = 48
_TILE_QUERIES = 2048


class Effort(NamedTuple):
    """The lists that a query reads, and the nodes that it shortlists besides the hidden ones."""

    lists: int
    length: int


def recall(found: Best, exact: Best) -> np.ndarray:
    """Each query's share of its exact answers. An answer that ties with the last is as good."""
    wanted = (exact.scores > -np.inf).sum(axis=1)
    last = np.where(exact.scores > -np.inf, exact.scores, np.inf).min(axis=1, keepdims=True)
    as_good = (found.scores >= last) | np.isclose(found.scores, last, rtol=1e-12, atol=0)
    return np.where(wanted, as_good.sum(axis=1) / wanted.clip(1), 1)


@dataclass
class Approximation:
    indexes: Indexes
    queries: int = 0
    sampled: int = 0
    _recall_sum: float = 0.0

    def finish(self, progress: Progress) -> Summary:
        measured = self._recall_sum / self.queries if self.queries else 1.0
        if self.queries <= _SAMPLE:
            progress.note(
                f"--approximate saves no time on up to {_SAMPLE} queries, since it answers as many "
                "exactly to measure its recall"
            )
        return {
            "recall": measured,
            "recall_sample": self.sampled,
            "index": str(self.indexes.folder),
            "indexes_built": self.indexes.built,
            "index_seconds": round(self.indexes.build_seconds, 3),
        }

    def best(self, search: Search, batch: Batch) -> Best:
        if batch.known:
            hidden = np.concatenate([batch.hidden, *batch.known.pairs(batch.queries)])
            batch = replace(batch, known=None, hidden=sorted_distinct(hidden))
        trial = replace(search, advance=lambda _: None)
        drawn = np.random.default_rng(0).permutation(len(batch))[:_SAMPLE]
        sample = np.sort(drawn)
        exact = trial.exact(batch.subset(sample))
        # Very few queries must serve both purposes.
        halves = np.array_split(drawn, 2) if len(drawn) >= 64 else [drawn, drawn]
        tuning, measuring = map(np.sort, halves)

        def exact_of(rows: np.ndarray) -> Best:
            return exact.take(sample.searchsorted(rows))

        effort = self._tuned(trial, batch.subset(tuning), exact_of(tuning))
        best = self._search(search, batch, effort) if effort else search.exact(batch)
        found = best.take(measuring)
        if (measured := float(recall(found, exact_of(measuring)).mean())) < _LOW_RECALL:
            best, measured = trial.exact(batch), 1.0
        self._recall_sum += len(batch) * measured
        self.queries += len(batch)
        self.sampled += len(measuring)
        return best

    def _tuned(self, search: Search, batch: Batch, exact: Best) -> Effort | None:
        """Double whichever gains more, until the target is met. None if no index would help."""

        def tried(effort: Effort) -> tuple[float, Effort]:
            return recall(self._search(search, batch, effort), exact).mean(), effort

        indexes = filter(None, (self._index(batch, type) for type in batch.types))
        most_lists = max((index.lists for index in indexes), default=0)
        thinning = len(batch.span) / len(batch.candidates)
        if not most_lists or thinning > _MOST_THINNING:
            return None
        reached, effort = tried(Effort(4, round((2 * search.top + 12) * thinning)))
        while reached < _TARGET_RECALL:
            # Scoring one node of a shortlist takes as long as some dozens in a matrix product.
            if effort.length > max(_MIN_NODES, len(batch.candidates) // 128):
                return None
            trials = [tried(effort._replace(length=2 * effort.length))]
            if effort.lists < most_lists:
                trials.append(tried(effort._replace(lists=2 * effort.lists)))
            reached, effort = max(trials)
        return effort

    def _index(self, batch: Batch, type: int) -> Index | None:
        is_small = self.indexes.model.layout.sizes[type] < _MIN_NODES
        return None if is_small else self.indexes.of(type, batch.scorer.metric)

    def _search(self, search: Search, batch: Batch, effort: Effort) -> Best:
        best = Best.empty(len(batch), search.places(batch))
        hidden = np.bincount(unpack(batch.hidden)[0], minlength=len(batch))
        # Hidden nodes are the likeliest answers, so a shortlist needs room for them too.
        lengths = effort.length + np.where(hidden > 1, 2 ** np.ceil(np.log2(hidden.clip(1))), 0)
        rows = np.flatnonzero(hidden <= _MOST_HIDDEN)
        pairs = np.cumsum(lengths[rows]) * len(batch.types)
        for places in equal_rows(pairs // max(1 << 20, search.memory // (4 * _PAIR_BYTES))):
            part = batch.subset(rows[places])
            shortlisted = self._shortlists(search, part, effort.lists, lengths[rows[places]])
            best.put(rows[places], search.among(part, shortlisted))
        short = np.flatnonzero((best.scores == -np.inf).any(axis=1))
        search.advance(len(batch) - len(short))
        if len(short):
            best.put(short, search.exact(batch.subset(short)))
        return best

    def _shortlists(
        self, search: Search, batch: Batch, lists: int, lengths: np.ndarray
    ) -> np.ndarray:
        """Each query's candidates, as `pack(node, query)` in order."""
        indexes = {type: self._index(batch, type) for type in batch.types}

        def of_tile(task: tuple[int, np.ndarray]) -> np.ndarray:
            type, rows = task
            if index := indexes[type]:
                nodes = index.shortlist(batch.vectors[rows], lists, int(lengths[rows[0]]))
            else:
                nodes = np.tile(
                    np.arange(*self.indexes.model.layout.type_range(type)), (len(rows), 1)
                )
            queries = np.broadcast_to(rows[:, None], nodes.shape)[nodes >= 0]
            nodes = nodes[nodes >= 0]
            shown = ~find(batch.hidden, pack(queries, nodes))[1]
            if batch.offered is not None:
                shown &= find(batch.offered, nodes)[1]
            return pack(nodes[shown], queries[shown])

        tasks = [
            (type, rows[start:stop])
            for type in batch.types
            for rows in equal_rows(lengths)
            for start, stop in blocks(0, len(rows), _TILE_QUERIES)
        ]
        return sorted_distinct(np.concatenate(list(search.team.map(of_tile, tasks))))

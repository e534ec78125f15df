"""Fit the blend's weights, so that each user's held-back events lead that user's candidates."""

from functools import partial

import numpy as np
from scipy.optimize import minimize

from stages.core.runtime.arrays import find, pack, sorted_distinct, unpack
from stages.core.runtime.memory import block_rows, blocks
from stages.core.scores.known import Window
from stages.core.scores.scan import scan
from stages.core.scores.scorer import Vectors
from stages.core.scores.top import Best, Top
from stages.families.blend import kernels
from stages.families.blend.events import Events, Histories
from stages.families.blend.log import Log
from stages.families.blend.loss import Chunk, loss_and_gradient
from stages.families.blend.signals import Signal
from stages.families.blend.weights import Weights, log_degrees, user_rows
from stages.families.common.passes.moments import total
from stages.families.common.propagation.workspace import cut

CANDIDATES = 200
# Random items stand for the rest. Weights that only sort the best might else raise anything.
_DRAWN = 64
# The pull towards the start, in units of one user's loss. It decides where users are few.
_PRIOR = 0.05
# With no times each user adds to it, since no count of random events is a guide to the next ones.
_UNDATED_PRIOR = 0.0015
_STEPS = 40
# At the start, a user's best item gets about this much from each signal.
_START_SCORE, _START_TREND = 3, 0.4
_CHUNK_USERS = 64


class Fit:
    """`known` are the users' histories, and `held` the events that those are to foresee."""

    def __init__(
        self, signals: list[Signal], log: Log, known: Events, held: Events, seed: int
    ) -> None:
        self._random = np.random.default_rng(seed)
        self._signals, self._log, self._team = signals, log, signals[0].space.team
        self._users = slice(0, int(held.users.max(initial=-1)) + 1)
        self._known = sorted_distinct(pack(known.users, known.items))
        self._wanted = np.setdiff1d(pack(held.users, held.items), self._known)
        self._owners = np.repeat(np.arange(len(signals)), [len(each.bands) for each in signals])
        histories = Histories.of(known, self._users, is_ordered=len(signals) > 1)
        readings = histories.readings(log.rarity[histories.items])
        read = partial(kernels.read_histories, histories.starts, histories.items, readings)
        slabs = (each.sources.slab(at) for each in signals for at in range(len(each.sources.slabs)))
        self._gates, self._sums = histories.gates(), np.concatenate(list(map(read, slabs)), axis=2)
        # The users with a held-back event among their candidates.
        self.users = 0

    def weights(self, rounds: int) -> Weights:
        """Each round adds the candidates that the weights so far rank best."""
        weights = start = self._start()
        # Steps are taken in units of the start, since the signals' scales differ widely.
        units = Weights(
            np.broadcast_to(start.bands[0], start.bands.shape), *map(np.ones_like, start[1:])
        ).flat()
        candidates = np.zeros((self._users.stop, 0), np.int32)
        for _ in range(rounds if len(self._wanted) else 0):
            candidates = np.sort(np.hstack([candidates, self._best(weights)]), axis=1)
            weights = self._improved(weights, start, units, self._chunks(candidates))
        return weights

    def _improved(
        self, weights: Weights, start: Weights, units: np.ndarray, chunks: list[Chunk]
    ) -> Weights:
        prior = _PRIOR + _UNDATED_PRIOR * self.users * (len(self._signals) == 1)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            own = partial(loss_and_gradient, start.like(point * units), self._owners)
            sums, away = total(self._team.map(own, chunks)), point - start.flat() / units
            return sums[0] + prior * away @ away, sums[1:] * units + 2 * prior * away

        if not chunks:
            return weights
        lows, highs = (start.like(np.full(len(units), end)) for end in (-np.inf, np.inf))
        lows.exponents[:], highs.exponents[:] = -1, 1
        # Weights that play one half-life off against another suit only the days at hand.
        lows.trend[0, 1:] = lows.trend[2] = 0
        found = minimize(
            objective,
            weights.flat() / units,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([lows.flat(), highs.flat()]),
            options={"maxiter": _STEPS},
        )
        return start.like(found.x * units)

    def mean_squares(self, weights: Weights) -> np.ndarray:
        """Of each float of the users' vectors."""
        rows = user_rows(self._sums, self._gates, weights.by_float(self._signals))
        return (rows**2).sum(axis=0) / max(1, self._gates[:, 0].sum())

    def _start(self) -> Weights:
        readings, columns = self._sums.shape[1], self._log.trend.shape[1]
        bands = np.zeros((2, readings, len(self._owners)), np.float32)
        exponents = np.array([each.exponent for each in self._signals], np.float32)
        trend = np.zeros((3, columns), np.float32)
        warm, scales = np.flatnonzero(self._gates[:, 0])[:_CHUNK_USERS], []
        for signal in range(len(self._signals)):
            bands[0] = self._owners == signal
            best = self._scan(Weights(bands, exponents, trend), warm, 1).scores
            scales.append(_START_SCORE / np.median(best[best > 0]) if (best > 0).any() else 1)
        bands[0], trend[::2] = np.take(scales, self._owners), _START_TREND / columns
        return Weights(bands, exponents, trend)

    def _best(self, weights: Weights) -> np.ndarray:
        """Each user's candidates. A place that has none holds -1."""
        best = self._scan(weights, np.arange(self._users.stop), CANDIDATES)
        return np.where(np.isfinite(best.scores), best.nodes, -1).astype(np.int32)

    def _scan(self, weights: Weights, users: np.ndarray, top: int) -> Best:
        if not len(users):
            return Best.empty(0, top)
        gates, items = self._gates[users], np.flatnonzero(self._log.is_known)
        rows = user_rows(self._sums[users], gates, weights.by_float(self._signals))
        queries = np.hstack([rows, gates])
        owners, known = unpack(self._known[np.isin(unpack(self._known)[0], users)])
        pairs = pack(users.searchsorted(owners), known)[self._log.is_known[known]]

        def take(nodes: np.ndarray) -> np.ndarray:
            parts = []
            for block in cut(slice(nodes[0], nodes[-1] + 1), block_rows(queries[0].nbytes)):
                own = nodes[(nodes >= block.start) & (nodes < block.stop)] - block.start
                parts.append(weights.item_rows(self._signals, self._log, block)[own])
            return np.concatenate(parts)

        reducer, window = Top(queries, top), Window.of(slice(0, len(users)), items, pairs)
        scan(Vectors(take, "product"), queries, window, reducer, self._team)
        return reducer.best

    def _chunks(self, candidates: np.ndarray) -> list[Chunk]:
        is_hidden = (np.diff(candidates, prepend=-1) == 0) | (candidates < 0)
        everyone, known = np.arange(len(candidates))[:, None], np.flatnonzero(self._log.is_known)
        best, drawn = candidates.clip(0), self._random.choice(known, (len(everyone), _DRAWN))
        others = [self._known, self._wanted, pack(everyone, best).ravel()]
        is_taken = find(np.sort(np.concatenate(others)), pack(everyone, drawn))[1]
        candidates, is_hidden = (
            np.hstack([best, drawn], dtype=np.int32),
            np.hstack([is_hidden, is_taken]),
        )
        wanted = find(self._wanted, pack(everyone, candidates))[1] & ~is_hidden
        users = np.flatnonzero(wanted.any(axis=1))
        # Each user counts alike, as in recall.
        counts = np.bincount(unpack(self._wanted)[0])[users, None]
        items, self.users = candidates[users], len(users)
        whole = Chunk(
            self._gates[users],
            self._scores(users, items),
            np.ascontiguousarray(self._log.trend[items].transpose(0, 2, 1)),
            log_degrees(self._log, items),
            ~is_hidden[users],
            (wanted[users] / counts).astype(np.float32),
        )
        parts = cut(slice(0, len(users)), _CHUNK_USERS)
        return [Chunk(*(column[part] for column in whole)) for part in parts]

    def _scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        shape = len(users), len(self._owners), self._sums.shape[1], items.shape[1]
        scores, first_band, first_float = np.zeros(shape, np.float32), 0, 0
        parts = list(blocks(0, len(users), _CHUNK_USERS))

        def add(signal: Signal, columns: slice, table: np.ndarray, part: int) -> None:
            rows = slice(*parts[part])
            for number, band in enumerate(signal.bands, first_band):
                low, high = max(band.start, columns.start), min(band.stop, columns.stop)
                if low < high:
                    sums = self._sums[users[rows], :, first_float + low : first_float + high]
                    out = np.zeros_like(scores[rows, number])
                    kernels.add_scores(
                        np.ascontiguousarray(sums), items[rows], table, low - columns.start, out
                    )
                    scores[rows, number] += out

        for signal in self._signals:
            for index, columns in enumerate(signal.basis.columns):
                self._team.run(partial(add, signal, columns, signal.basis.slab(index)), len(parts))
            first_band, first_float = first_band + len(signal.bands), first_float + signal.width
        return scores

"""Fit the blend's weights, by a softmax over each held-back user's best candidates."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from stages.core.runtime.arrays import pack, sorted_distinct, unpack
from stages.core.runtime.memory import block_rows, blocks
from stages.core.scores.known import Window
from stages.core.scores.scan import scan
from stages.core.scores.scorer import Vectors
from stages.core.scores.top import Top
from stages.families.blend import kernels
from stages.families.blend.events import Events, Histories
from stages.families.blend.log import Log
from stages.families.blend.signals import Signal
from stages.families.blend.weights import Weights, log_degrees, user_rows
from stages.families.common.passes.moments import total
from stages.families.common.propagation.workspace import cut

CANDIDATES = 200
# Added to each probability, so that an event far down the list pulls no weight its way.
_FLOOR = 0.003
# The pull towards the start, in units of one user's loss. It decides where users are few.
_PRIOR = 0.1
_STEPS = 40
# At the start, a user's best item gets about this much from each signal.
_START_SCORE, _START_TREND = 3, 0.6
_CHUNK_USERS = 64
_HIDDEN = -1e4


class Chunk(NamedTuple):
    """Some users' candidates. `scores` is by user, band, reading and candidate."""

    gates: np.ndarray
    scores: np.ndarray
    trend: np.ndarray
    log_degrees: np.ndarray
    offsets: np.ndarray
    wanted: np.ndarray


class Fit:
    """`known` are the users' histories, and `held` the events that those are to foresee."""

    def __init__(self, signals: list[Signal], log: Log, known: Events, held: Events) -> None:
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
        origin, candidates = start.flat() / units, np.zeros((self._users.stop, 0), np.int32)
        for _ in range(rounds if len(self._wanted) else 0):
            candidates = np.sort(np.hstack([candidates, self._best(weights)]), axis=1)
            if not (chunks := self._chunks(candidates)):
                break

            def objective(
                point: np.ndarray, chunks: list[Chunk] = chunks
            ) -> tuple[float, np.ndarray]:
                own = partial(_loss_and_gradient, start.like(point * units), self._owners)
                sums, away = total(self._team.map(own, chunks)), point - origin
                return sums[0] + _PRIOR * away @ away, sums[1:] * units + 2 * _PRIOR * away

            limits = Weights(
                *(np.full_like(start[at], 1 if at == 1 else np.inf) for at in range(3))
            )
            found = minimize(
                objective,
                weights.flat() / units,
                jac=True,
                method="L-BFGS-B",
                bounds=np.column_stack([-limits.flat(), limits.flat()]),
                options={"maxiter": _STEPS},
            )
            weights = start.like(found.x * units)
            del chunks, objective
        return weights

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
            best = (
                self._scan(Weights(bands, exponents, trend), warm, 1).best.scores
                if len(warm)
                else trend
            )
            scales.append(_START_SCORE / np.median(best[best > 0]) if (best > 0).any() else 1)
        bands[0], trend[::2] = np.take(scales, self._owners), _START_TREND / columns
        return Weights(bands, exponents, trend)

    def _best(self, weights: Weights) -> np.ndarray:
        """Each user's candidates. A place that has none holds -1."""
        best = self._scan(weights, np.arange(self._users.stop), CANDIDATES).best
        return np.where(np.isfinite(best.scores), best.nodes, -1).astype(np.int32)

    def _scan(self, weights: Weights, users: np.ndarray, top: int) -> Top:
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
        return reducer

    def _chunks(self, candidates: np.ndarray) -> list[Chunk]:
        is_hidden = (np.diff(candidates, prepend=-1) == 0) | (candidates < 0)
        candidates, everyone = candidates.clip(0), np.arange(len(candidates))
        wanted = np.isin(pack(everyone[:, None], candidates), self._wanted) & ~is_hidden
        users = np.flatnonzero(wanted.any(axis=1))
        # Each user counts alike, as in recall.
        counts = np.bincount(unpack(self._wanted)[0])[users, None]
        items, self.users = candidates[users], len(users)
        whole = Chunk(
            self._gates[users],
            self._scores(users, items),
            np.ascontiguousarray(self._log.trend[items].transpose(0, 2, 1)),
            log_degrees(self._log, items),
            is_hidden[users] * np.float32(_HIDDEN),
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


def _loss_and_gradient(weights: Weights, owners: np.ndarray, chunk: Chunk) -> np.ndarray:
    """The loss, then its gradient as in `Weights.flat`. `owners` are the bands' signals."""
    users, _, readings, places = chunk.scores.shape
    own = np.einsum("ug,grb->ubr", chunk.gates[:, :2], weights.bands)
    parts = []
    for signal, exponent in enumerate(weights.exponents):
        bands = slice(*owners.searchsorted([signal, signal + 1]))
        scores = chunk.scores[:, bands].reshape(users, -1, places)
        scale = np.exp(exponent * chunk.log_degrees)
        parts.append((scores, scale, (own[:, bands].reshape(users, 1, -1) @ scores)[:, 0] * scale))
    logits = ((chunk.gates @ weights.trend)[:, None] @ chunk.trend)[:, 0] + chunk.offsets
    logits += sum(part for _, _, part in parts)
    chances = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-60))
    chances /= chances.sum(axis=1, keepdims=True)
    loss = -(chunk.wanted * np.log(chances + _FLOOR)).sum()

    pulls = chunk.wanted * chances / (chances + _FLOOR)
    slopes = chances * pulls.sum(axis=1, keepdims=True) - pulls
    by_band = np.hstack([scores @ (slopes * scale)[:, :, None] for scores, scale, _ in parts])
    gradient = Weights(
        np.einsum("ug,ubr->grb", chunk.gates[:, :2], by_band.reshape(users, -1, readings)),
        np.array([(slopes * part * chunk.log_degrees).sum() for _, _, part in parts]),
        chunk.gates.T @ (chunk.trend @ slopes[:, :, None])[:, :, 0],
    )
    return np.append(loss, gradient.flat())

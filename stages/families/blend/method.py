"""The blend's passes: find the signals without some events, weigh them on those, then use all."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.recency import Recency
from stages.core.runtime.job import Job, Summary
from stages.families.blend import kernels
from stages.families.blend.events import Events, Histories, read_events
from stages.families.blend.fit import CANDIDATES, Fit
from stages.families.blend.holdback import Holdback, cut_of, is_split_at_random
from stages.families.blend.log import Log, fades_of
from stages.families.blend.plan import BlendPlan
from stages.families.blend.settings import BIAS_FLOATS, Settings, sides_of
from stages.families.blend.signals import Order, Signal, Taste
from stages.families.blend.weights import Weights, user_rows
from stages.families.common.passes.method import Method, Pass
from stages.families.common.passes.moments import total
from stages.families.common.propagation.workspace import SlabTable, Table, Workspace

# With no times there are fewer weights to fit, and each user has several events to foresee.
_DATED_USERS, _UNDATED_USERS = 4000, 1500
# While the fit runs: a user's candidate, and an event of a user's history.
_CANDIDATE_BYTES, _EVENT_BYTES = 192, 256


class Blend(Method):
    fixed_floats = BIAS_FLOATS

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        recency: Recency | None,
        plan: BlendPlan,
        space: Workspace,
        folder: Path,
        job: Job,
    ) -> None:
        self._graph, self._settings, self._recency = graph, settings, recency
        self._plan, self._folder, self._job = plan, folder, job
        self._users, self._items = sides_of(graph)
        self._item_count = self._items.stop - self._items.start
        widths = (Taste, settings.taste_floats), (Order, settings.order_floats)
        self._signals: list[Signal] = [
            kind(space, plan, self._item_count, width) for kind, width in widths if width
        ]
        self._fit_rounds = 2 if recency else 1
        self._user_tables: list[SlabTable] = []
        super().__init__(space, [t for each in self._signals for t in (each.basis, each.sources)])

    def passes(self) -> list[Pass]:
        # A basis that has missed only a sample's events needs little mending.
        is_near = not self._recency and self._users.stop - self._users.start > 8 * _UNDATED_USERS
        first, again = ((2, 1, 1), (1, 1)) if not is_near else ((2, 1), (1,))
        return [
            *(partial(signal.start, self._settings.seed) for signal in self._signals),
            *self._factorising(first, lambda: self._held_back[0]),
            self._fit,
            *self._factorising(again, lambda: self._log),
        ]

    def _factorising(self, rounds: tuple[int, ...], log: Callable[[], Log]) -> list[Pass]:
        """`rounds` has the count of products before each orthonormal basis."""

        def iterate(signal: Signal, products: int) -> None:
            key = f"{signal.name}-least"
            # Half of the least eigenvalue in the basis evens out those that lie below it.
            shift = float(self.sums.get(key, [0])[0]) / 2
            for _ in range(products):
                signal.multiply(log(), shift)
            least = signal.orthonormalise()
            self.sums[key] = np.array([least + shift if products == 1 else 0.0])

        def project(signal: Signal) -> None:
            self.sums[f"{signal.name}-squares"] = squares = signal.project(log())
            self.sums[f"{signal.name}-least"] = squares[-1:]

        passes: list[Pass] = []
        for signal in self._signals:
            passes += [
                *(partial(iterate, signal, each) for each in rounds),
                partial(project, signal),
            ]
        return passes

    def _read(self, recency: Recency | None, kept: Callable[[Events], Events]) -> Log:
        is_ordered = recency is not None
        blocks = read_events(self._graph, self.space.plan.edges_per_read, is_ordered, self._job)
        parts = (Histories.of(kept(events), users, is_ordered) for users, events in blocks)
        fades = fades_of(recency, self._settings.half_life)
        return Log(parts, self._item_count, fades, self._folder)

    @cached_property
    def _log(self) -> Log:
        return self._read(self._recency, lambda events: events)

    @cached_property
    def _held_back(self) -> tuple[Log, Holdback]:
        recency, room = self._recency, self._plan.fit_bytes
        cut = cut_of(self._graph, recency)
        user_bytes = self._fit_rounds * CANDIDATES * _CANDIDATE_BYTES + 32 * self._settings.dim
        users = min(_DATED_USERS if recency else _UNDATED_USERS, room // user_bytes)
        by_order = bool(recency) and not is_split_at_random(self._graph)
        holdback = Holdback(cut, by_order, self._settings.seed, users, room // _EVENT_BYTES)
        earlier = recency.before(cut) if recency and cut is not None else recency
        return self._read(earlier, holdback.kept), holdback

    def _fit(self) -> None:
        log, holdback = self._held_back
        del self._held_back
        fit = Fit(self._signals, log, *holdback.sample(), self._settings.seed)
        weights = fit.weights(self._fit_rounds)
        self.sums |= weights._asdict()
        self.sums["user-squares"] = fit.mean_squares(weights)
        self.sums["fitted-users"] = np.array([fit.users])

    @cached_property
    def _weights(self) -> Weights:
        return Weights(*(self.sums[name] for name in Weights._fields))

    @cached_property
    def _spread(self) -> np.ndarray:
        """What each float of an item is multiplied by, and a user's divided by.

        No score changes. Strong directions count more in the cosine of two items, and users and
        items get like lengths, which keeps rounded products and indexes accurate.
        """

        def squares(block: slice) -> np.ndarray:
            return (self._weights.item_rows(self._signals, self._log, block) ** 2).sum(axis=0)

        items = total(self.space.map(squares, slice(0, self._item_count))) / self._item_count
        parts, first = [], 0
        for signal in self._signals:
            own, first = slice(first, first + signal.width), first + signal.width
            values = self.sums[f"{signal.name}-squares"]
            shape = (values / max(values[0], 1e-30)).clip(1e-4) ** 0.25
            sizes = self.sums["user-squares"][own] @ shape**-2, items[own] @ shape**2
            parts.append(shape * ((sizes[0] / sizes[1]) ** 0.25 if all(sizes) else 1))
        return np.concatenate(parts).astype(np.float32)

    @cached_property
    def _by_float(self) -> np.ndarray:
        return self._weights.by_float(self._signals) / self._spread

    def finish(self) -> Summary:
        log, users, first = self._log, self._users.stop - self._users.start, 0
        rarity, by_float = log.rarity, self._by_float

        def fill(signal: Signal, table: SlabTable, weights: np.ndarray, index: int) -> None:
            sources, own = signal.sources.slab(index), weights[:, :, table.columns[index]]
            for part in log.histories():
                if len(part.items):
                    readings = part.readings(rarity[part.items])
                    sums = kernels.read_histories(part.starts, part.items, readings, sources)
                    table.slabs[index][part.users] = user_rows(sums, part.gates(), own)

        for signal in self._signals:
            table = SlabTable(self.space, users, signal.width, self._plan.slab_width)
            signal.each_slab(partial(fill, signal, table, by_float[:, :, first:]))
            self._user_tables.append(table)
            first += signal.width
        self._user_tables.append(gates := SlabTable(self.space, users, BIAS_FLOATS, BIAS_FLOATS))
        for part in log.histories():
            gates[part.users] = part.gates()
        has_trend = bool(self._recency and self._recency.is_shared)
        return {
            "signals": [signal.name for signal in self._signals] + ["trend"] * has_trend,
            "fitted_users": int(self.sums["fitted-users"][0]),
        }

    def vectors(self, block: slice) -> np.ndarray:
        out = np.zeros((block.stop - block.start, self._settings.dim), np.float32)
        for side in (self._users, self._items):
            low, high = max(block.start, side.start), min(block.stop, side.stop)
            if low < high:
                own, rows = (
                    slice(low - side.start, high - side.start),
                    out[low - block.start : high - block.start],
                )
                if side is self._users:
                    floats = np.hstack([table[own] for table in self._user_tables])
                else:
                    floats = self._weights.item_rows(self._signals, self._log, own)
                    floats[:, :-BIAS_FLOATS] *= self._spread
                    floats[~self._log.is_known[own]] = 0
                rows[:, : len(self._spread)], rows[:, -BIAS_FLOATS:] = np.hsplit(
                    floats, [-BIAS_FLOATS]
                )
        return out

    def kept_tables(self, rotation: np.ndarray | None) -> dict[str, Table]:
        return {
            **{f"{signal.name}-sources": signal.sources for signal in self._signals},
            "rarity": self._log.rarity,
            "reading-weights": self._by_float,
            "trend-weights": self._weights.trend,
            **({} if rotation is None else {"rotation": rotation}),
        }

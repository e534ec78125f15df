"""A log's histories in a scratch file, and its items' counts and trend."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stages.core.graph.recency import Recency
from stages.core.storage.spill import Scratch, Stored
from stages.families.blend.events import Histories

# Added to each degree. Without it, the leading vectors describe only the log's fringes.
REGULARISATION = 10
# As shares of the log's events.
HALF_LIVES = (0.01, 0.05, 0.2)
# Accounts of one item may count for so many times their usual ratio to the others.
_USUAL_RATIOS = 3
# The present, since a few times may lie far in the future.
_PRESENT_QUANTILE = 0.999

Fade = Callable[[np.ndarray], np.ndarray]


def _unfaded(times: np.ndarray) -> np.ndarray:
    return np.ones(len(times))


def fades_of(recency: Recency | None, half_life: float | None) -> list[Fade]:
    """For each column of the trend, what events of some times still count for."""
    if not (recency and recency.is_shared):
        return [_unfaded]
    if half_life:
        now = np.quantile(recency.sample, _PRESENT_QUANTILE)
        return [lambda times: 0.5 ** ((now - times).clip(0) / (1e6 * half_life))]

    def fade(share: float) -> Fade:
        return lambda times: recency.weights(times, share)

    return [_unfaded, *map(fade, HALF_LIVES)]


class Block(NamedTuple):
    """What a product reads of some histories. `shrink` is what each user counts for."""

    starts: Stored
    items: Stored
    taste: Stored
    order: Stored
    shrink: Stored


class Log:
    """`degrees` are regularised. `trend` has the logarithms of each item's faded counts."""

    def __init__(
        self, parts: Iterable[Histories], items: int, fades: list[Fade], folder: Path
    ) -> None:
        self.scratch, self.blocks = Scratch(folder), list[Block]()
        self._rest: list[tuple[int, Stored]] = []
        # By column: the counts of users with several items, and of leaves, who have one.
        counts = np.zeros((1 + len(fades), 2, items), np.float32)
        for part in parts:
            is_leaf = part.sums(part.taste > 0) == 1
            places = part.items + items * is_leaf.repeat(np.diff(part.starts))
            for column, fade in zip(counts, [_unfaded, *fades], strict=True):
                np.add.at(
                    column.ravel(), places, (part.taste * fade(part.times)).astype(np.float32)
                )
            # A leaf links no two items.
            shrink = ~is_leaf / (part.sums(part.taste) + REGULARISATION)
            arrays = part.starts, part.items, part.taste, part.order, shrink
            self.blocks.append(Block(*map(self.scratch.put, arrays)))
            self._rest.append((part.first, self.scratch.put(part.fading.ravel())))
        degrees, *faded = map(_trusted, counts)
        self.is_known, self.degrees = degrees > 0, degrees + REGULARISATION
        self.trend = np.log1p(np.column_stack(faded))

    @property
    def rarity(self) -> np.ndarray:
        """A rare item says more of a user."""
        return self.degrees**-0.4

    def histories(self) -> Iterator[Histories]:
        """The blocks again, less their times."""
        for block, (first, stored) in zip(self.blocks, self._rest, strict=True):
            starts, items, taste, order, _ = map(self.scratch.get, block)
            fading = self.scratch.get(stored).reshape(len(items), stored.rows // max(1, len(items)))
            yield Histories(first, starts, items, items[:0], taste, order, fading)


def _trusted(counts: np.ndarray) -> np.ndarray:
    """Anybody can make accounts that like one item, and would so put it on top of the chart."""
    others, leaves = counts
    if not others.any():
        return leaves
    allowance = max(1, _USUAL_RATIOS * leaves.sum(dtype=float) / others.sum(dtype=float))
    return others + np.minimum(leaves, np.float32(allowance) * (others + 1))

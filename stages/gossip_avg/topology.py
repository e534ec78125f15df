"""Who talks to whom, and with what weights."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.units import parse_count
from stages.core.tables.edges.roles import ENDS, Expected, edge_roles, edge_spec
from stages.core.tables.faults import without_flags
from stages.core.tables.files import Opener
from stages.gossip_avg.options import TOPOLOGIES

_EXPANDER_DEGREE = 4
_EXPANDER_DRAWS = 8
_EXPANDER_SEED = 0


@dataclass(frozen=True)
class Topology:
    """`links` is a symmetric matrix of booleans, with no rank linked to itself."""

    links: np.ndarray

    @classmethod
    def of_pairs(cls, ranks: int, ends: np.ndarray, other_ends: np.ndarray) -> "Topology":
        links = np.zeros((ranks, ranks), bool)
        links[ends, other_ends] = links[other_ends, ends] = True
        np.fill_diagonal(links, False)
        return cls(links)

    def __len__(self) -> int:
        return len(self.links)

    def neighbours(self, rank: int) -> list[int]:
        return np.flatnonzero(self.links[rank]).tolist()

    @cached_property
    def weights(self) -> np.ndarray:
        """Metropolis weights: symmetric with rows that sum to 1, so a step keeps the mean."""
        degrees = self.links.sum(axis=1)
        weights = self.links / (1 + np.maximum.outer(degrees, degrees))
        return weights + np.diag(1 - weights.sum(axis=1))

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        """The least and the greatest eigenvalue, besides the 1 of the mean."""
        others = np.linalg.eigvalsh(self.weights)[:-1].round(12)
        return (float(others[0]), float(others[-1])) if len(others) else (0.0, 0.0)

    @property
    def lambda2(self) -> float:
        return max(map(abs, self.spectrum))

    def unreached(self) -> np.ndarray:
        """The ranks with no path to rank 0."""
        reached = np.arange(len(self)) == 0
        while (fresh := self.links[reached].any(axis=0) & ~reached).any():
            reached |= fresh
        return np.flatnonzero(~reached)


def make_topology(name: str, ranks: int) -> Topology:
    if name not in TOPOLOGIES:
        with without_flags():
            return _from_file(Path(name), ranks)
    if name == "complete" or (name == "expander" and ranks <= _EXPANDER_DEGREE + 1):
        return Topology(~np.eye(ranks, dtype=bool))
    if name == "expander":
        rng = np.random.default_rng(_EXPANDER_SEED)
        draws = (_random_cycles(ranks, rng) for _ in range(_EXPANDER_DRAWS))
        return min(draws, key=lambda topology: topology.lambda2)
    own = np.arange(ranks)
    if name == "ring":
        return Topology.of_pairs(ranks, own, np.roll(own, 1))
    side = math.isqrt(ranks)
    rows = max(count for count in range(1, side + 1) if ranks % count == 0)
    # A prime count has no grid, so its torus is twisted: each row runs on into the next.
    across = np.roll(own.reshape(rows, -1), 1, axis=1).ravel()
    down = np.roll(own, ranks // rows if rows > 1 else side)
    return Topology.of_pairs(ranks, np.tile(own, 2), np.concatenate([across, down]))


def _random_cycles(ranks: int, rng: np.random.Generator) -> Topology:
    """Two cycles through all ranks: connected, and nearly always a good expander."""
    cycles = np.stack([rng.permutation(ranks) for _ in range(_EXPANDER_DEGREE // 2)])
    return Topology.of_pairs(ranks, cycles.ravel(), np.roll(cycles, 1, axis=1).ravel())


def _from_file(path: Path, ranks: int) -> Topology:
    if not path.is_file():
        raise InputError(f"--topology {clip(path)} is no file, nor one of {', '.join(TOPOLOGIES)}")
    table = Opener().open(path)
    if table.width != 2:
        raise InputError(f"--topology {path} has {table.width} column(s): write two ranks a line")
    columns, named = edge_roles(table, edge_spec(None), Expected()).found, set()
    for block in table.blocks(columns):
        ends = (block.text(end).to_pylist() for end in ENDS)
        for row, pair in enumerate(zip(*ends, strict=True)):
            for name in pair:
                if (rank := parse_count(name)) is None or rank > ranks:
                    raise block.error(
                        row,
                        f"{clip(name)} is not one of the {ranks} ranks: number them from 0, or "
                        "give other --workers",
                    )
            named.add(tuple(map(int, pair)))
    pairs = np.array(sorted(named)).reshape(-1, 2)
    if (count := len(np.unique(pairs))) != ranks or np.ptp(pairs) != ranks - 1:
        raise InputError(
            f"--topology {path} links {count} ranks, and the job has {ranks}: name each of 0 to "
            f"{ranks - 1}, or give other --workers"
        )
    # Ranks that are numbered from 1 serve as well.
    first = int(pairs.min())
    topology = Topology.of_pairs(ranks, *(pairs - first).T)
    if len(unreached := topology.unreached()):
        raise InputError(
            f"--topology {path} is disconnected: no path leads from rank {first} to rank "
            f"{unreached[0] + first}: add a link"
        )
    return topology

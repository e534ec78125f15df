"""Vectors for a plain graph: its leading singular vectors, diffused, and then half whitened.

A vector's direction says where its node lies, and its length how popular the node is. Diffusion
finds communities, and blurs roles: what kinds of node a node links to. So where the graph's
neighbours are unlike each other, the plain mean of a node's neighbours takes its place.
"""

from functools import cached_property, partial

import numpy as np

from stages.families.common.passes.method import Pass
from stages.families.common.passes.moments import (
    gram,
    matrix_function,
    principal_axes,
    total,
    unit_rows,
)
from stages.families.common.propagation.matrix import power
from stages.families.common.propagation.workspace import Table
from stages.families.spectral.method import SpectralMethod
from stages.families.spectral.subspace import Rows, Subspace

_RESTART = 0.02
_MOMENTUM = 0.7
_SAMPLE_NODES = 1 << 16
# The roles gain weight as the neighbours' mean cosine falls through this range.
_LIKENESS, _ROLE_WEIGHTS = (0.3, 0.4), (0.6, 0.0)
# The node's own seed comes back with them, at this share of their weight.
_OWN_SHARE = 0.5
# And the communities lose theirs as the share of contrasts between neighbours rises through this.
_CONTRAST = 0.36, 0.46


class PlainMethod(SpectralMethod):
    table_count = 3

    @cached_property
    def subspace(self) -> Subspace:
        return Subspace(self, *(Rows(table, [self.space.all_rows]) for table in self.tables[:2]))

    def passes(self) -> list[Pass]:
        passes = [*self.subspace.passes(), self._seed]
        # The diffusion starts at the seeds, and then alternates between the other two tables.
        before, current = None, self.tables[2]
        for step in range(self.settings.diffusion_steps):
            after = self.tables[step % 2]
            passes.append(partial(self._diffuse, before, current, after))
            before, current = current, after
        return [*passes, partial(self._whiten, current), self._measure_agreement]

    def result(self, block: slice) -> np.ndarray:
        """The less that neighbours' directions agree, the more a link is down to popularity."""
        popularity = 1 - min(1.0, max(0.0, float(self.sums["agreement"][0])))
        rows = self.tables[2][block].copy()
        # A part that all vectors share lets a popular node score well from any direction.
        rows[:, 0] += popularity / 2
        rows *= power(self.adjacency.degrees[block], popularity)
        return rows

    def _seed(self) -> None:
        """A node's direction among the singular vectors, by the signed root of each coordinate.

        A few large coordinates would otherwise drown the rest, which tell near nodes apart.
        """
        seeds, axes = self.tables[2], principal_axes(self.sums["gram"])

        def direct(block: slice) -> np.ndarray:
            rows = self.subspace.image.table[block] @ axes
            seeds[block] = rows = unit_rows(np.copysign(np.sqrt(np.abs(rows)), rows))
            return self._sum_and_count(block, rows)

        mean = _mean(total(self.space.map(direct, self.space.all_rows)))

        def centre(block: slice) -> None:
            seeds[block] = (seeds[block] - mean) * self._linked(block)

        def hold_hubs_back(block: slice) -> None:
            """Diffusion spreads a seed in proportion to its degree."""
            seeds[block] = seeds[block] * power(self.adjacency.degrees[block], -0.5)

        self.space.run(centre, self.space.all_rows)
        self._weigh_roles()
        self.space.run(hold_hubs_back, self.space.all_rows)

    def _weigh_roles(self) -> None:
        """A contrast is a direction in which neighbours tend to lie on opposite sides."""
        seeds = self.tables[2]

        def finish(block: slice, rows: np.ndarray) -> np.ndarray:
            """Sums over the edges of the products of their ends, each with a last coordinate 1."""
            own = np.hstack([unit_rows(seeds[block].copy()), self._linked(block)])
            return own.T @ np.hstack([rows, self.adjacency.degrees[block]])

        sums = total(self.adjacency.multiply(seeds, self._sample, finish))
        means = sums / (sums[-1, -1] or 1)
        covariance = means[:-1, :-1] - np.outer(means[:-1, -1], means[-1, :-1])
        values = np.linalg.eigvalsh(covariance + covariance.T)
        contrast = np.square(values.clip(max=0)).sum() / (np.square(values).sum() or 1)
        roles = np.interp(np.trace(means[:-1, :-1]), _LIKENESS, _ROLE_WEIGHTS)
        communities = np.interp(contrast, _CONTRAST, (1, 0)) if roles else 1
        self.sums["roles"] = np.array([roles, communities])

    def _add_roles(self, diffused: Table) -> None:
        role_weight, community_weight = self.sums.get("roles", np.zeros(2)).tolist()
        if not role_weight:
            return
        seeds, degrees = self.tables[2], self.adjacency.degrees

        def undo_scale(block: slice) -> None:
            # Hubs tell most about a role, and the more so the less the communities count.
            seeds[block] = seeds[block] * power(degrees[block], 0.75 - community_weight / 4)

        def finish(block: slice, rows: np.ndarray) -> None:
            own = _OWN_SHARE * role_weight * unit_rows(seeds[block].copy())
            communities = community_weight * (unit_rows(diffused[block]) + own)
            diffused[block] = communities + role_weight * unit_rows(rows)

        self.space.run(undo_scale, self.space.all_rows)
        for _ in self.adjacency.multiply(seeds, self.space.all_rows, finish):
            pass

    def _diffuse(self, before: Table | None, current: Table, after: Table) -> None:
        """A step towards x = seeds + (1 - restart) D^-1 A x, which is personalised PageRank.

        Momentum takes it as far as several plain steps would.
        """
        seeds = self.tables[2]

        def finish(block: slice, rows: np.ndarray) -> None:
            rows *= (1 - _RESTART) * power(self.adjacency.degrees[block], -1)
            rows += seeds[block]
            rows *= 1 + _MOMENTUM
            if before is not None:
                rows -= _MOMENTUM * before[block]
            after[block] = rows

        for _ in self.adjacency.multiply(current, self.space.all_rows, finish):
            pass

    def _whiten(self, diffused: Table) -> None:
        """Centre the directions, and divide each principal axis by the root of its spread."""
        self._add_roles(diffused)
        directions = self.tables[2]

        def normalise(block: slice) -> np.ndarray:
            directions[block] = rows = unit_rows(diffused[block])
            return self._sum_and_count(block, rows)

        mean = _mean(total(self.space.map(normalise, self.space.all_rows)))

        def centred(block: slice) -> np.ndarray:
            rows = directions[block] - mean
            rows *= self._linked(block)
            return rows

        scatter = total(self.space.map(lambda block: gram(centred(block)), self.space.all_rows))
        matrix = matrix_function(scatter, lambda variances: variances**-0.25)

        def transform(block: slice) -> None:
            directions[block] = unit_rows(centred(block) @ matrix)

        self.space.run(transform, self.space.all_rows)

    def _measure_agreement(self) -> None:
        """The mean cosine across an edge."""
        directions = self.tables[2]

        def finish(block: slice, rows: np.ndarray) -> np.ndarray:
            return np.array([np.vdot(rows, directions[block]), self.adjacency.degrees[block].sum()])

        cosines, weight = total(self.adjacency.multiply(directions, self._sample, finish))
        self.sums["agreement"] = np.array([cosines / weight if weight else 1.0])

    @property
    def _sample(self) -> slice:
        """Nodes are in random order, so the first are a sample."""
        return slice(0, min(self.space.nodes, _SAMPLE_NODES))

    def _linked(self, block: slice) -> np.ndarray:
        return self.adjacency.degrees[block] > 0

    def _sum_and_count(self, block: slice, rows: np.ndarray) -> np.ndarray:
        """A node with no edge has a row of zeros throughout, and is not counted."""
        return np.append(rows.sum(axis=0), self._linked(block).sum())


def _mean(sum_and_count: np.ndarray) -> np.ndarray:
    return (sum_and_count[:-1] / max(1, sum_and_count[-1])).astype(np.float32)

"""A node's features as a few dense columns, which are cheap to average over the edges."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stages.core.graph.stored_features import ColumnSums, StoredFeatures
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.threads import Team
from stages.families.common.passes.moments import noise, principal_axes, total, unit_rows
from stages.families.common.sparse_features import as_scipy, weighed

_MOST_PLAIN = 256
_SPARSE_COMPONENTS, _DENSE_COMPONENTS = 128, 256
# Among sparse features, a column that this share of the rows have is a measure, like an age.
_PLAIN_SHARE = 0.5
_ROUNDS = 6
_KEYS = [f"encoder-{name}" for name in ("centres", "scales", "plain", "weights", "axes", "offsets")]


def has_components(features: StoredFeatures) -> bool:
    return features.is_sparse or features.width > _MOST_PLAIN


@dataclass(frozen=True)
class Encoder:
    """The `plain` columns come first, standardised, and then the others' principal components.

    Sparse features have `weights`, by which they are `weighed` in place of being standardised.
    Their components are scaled to length 1, and then centred by the `offsets`.
    """

    centres: np.ndarray
    scales: np.ndarray
    plain: np.ndarray
    weights: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, features: StoredFeatures, seed: int, team: Team) -> "Encoder":
        sums, width = ColumnSums(features.width), features.width
        for _, rows in features.blocks():
            sums.add(rows)
        centres = sums.sums / features.nodes
        spreads = np.sqrt(np.maximum(sums.squares / features.nodes - centres**2, 0))
        # A constant column can seem to vary, by the rounding of these sums.
        scales = _inverse(spreads * (spreads > np.abs(centres) * 1e-6))
        plain, weights = (
            np.arange(0 if has_components(features) else width),
            np.zeros(0, np.float32),
        )
        if features.is_sparse:
            plain = np.flatnonzero(sums.counts > _PLAIN_SHARE * sums.filled_rows)[:_MOST_PLAIN]
            weights = sums.rarity * _inverse(sums.typical)
            weights[plain] = 0
        no_axes, no_offsets = np.zeros((width, 0), np.float32), np.zeros(0, np.float32)
        encoder = cls(centres.astype(np.float32), scales, plain, weights, no_axes, no_offsets)
        if not has_components(features):
            return encoder
        encoder = replace(encoder, axes=encoder._leading_axes(features, seed, team))
        parts = team.map(lambda block: encoder._components(block[1]).sum(axis=0), features.blocks())
        return replace(
            encoder, offsets=(total(parts) / max(1, sums.filled_rows)).astype(np.float32)
        )

    @classmethod
    def stored(cls, read: Callable[[str], np.ndarray]) -> "Encoder":
        return cls(*map(read, _KEYS))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        values = self.centres, self.scales, self.plain, self.weights, self.axes, self.offsets
        return dict(zip(_KEYS, values, strict=True))

    @property
    def width(self) -> int:
        return len(self.plain) + self.axes.shape[1]

    def encode(self, rows: Matrix) -> np.ndarray:
        if rows.is_dense:
            plain = rows.dense().take(self.plain, axis=1)
        else:
            plain = as_scipy(rows)[:, self.plain].toarray()
        plain = (plain - self.centres[self.plain]) * self.scales[self.plain]
        if not self.axes.size:
            return plain
        components = self._components(rows)
        # A node with no features stays at 0, and so tells its neighbours nothing.
        components -= self.offsets * components.any(axis=1, keepdims=True)
        return np.hstack([plain, components])

    def _components(self, rows: Matrix) -> np.ndarray:
        components = self._scaled(rows) @ self.axes
        return unit_rows(components) if len(self.weights) else components

    def _scaled(self, rows: Matrix) -> Any:
        if len(self.weights):
            return weighed(rows, self.weights)
        return (rows.dense() - self.centres) * self.scales

    def _leading_axes(self, features: StoredFeatures, seed: int, team: Team) -> np.ndarray:
        """Subspace iteration, with a pass over the features for each round."""
        count = _SPARSE_COMPONENTS if features.is_sparse else _DENSE_COMPONENTS
        image = noise(seed, slice(0, features.width), count)

        def product(block: tuple[int, Matrix]) -> np.ndarray:
            rows = self._scaled(block[1])
            return rows.T @ (rows @ basis)

        for _ in range(_ROUNDS):
            basis = np.linalg.qr(image)[0].astype(np.float32)
            image = total(team.map(product, features.blocks()))
        return basis @ principal_axes(basis.T @ image)


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1e-30).astype(np.float32)

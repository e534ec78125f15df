"""A new row of a spectral model, from its neighbours' rows in closed form."""

from functools import cached_property

import numpy as np

from stages.core.graph.model import Model
from stages.core.runtime.arrays import run_starts
from stages.core.runtime.memory import block_rows
from stages.families.common.new_nodes.embedder import RowFit
from stages.families.common.new_nodes.links import Links
from stages.families.common.new_nodes.sample import degrees_of, draw_sample
from stages.families.common.passes.moments import lengths, unit_rows
from stages.families.spectral.settings import POPULARITY, RIDGE

# A trained user has drawn its rare items, and the weak directions, towards itself. A new one
# has not, so it weighs each the more by these powers of the degree and of the singular value.
RARE_NEIGHBOURS, WEAK_DIRECTIONS = -0.25, -0.5
_LEAST_SINGULAR_VALUE = 0.05


def fit_rows(model: Model) -> RowFit:
    return LogProjection(model) if model.artifact.meta["item_types"] else NeighbourMean(model)


class LogProjection:
    """Less its popularity, a node's row is its normalised links times the others' rows, over s."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._regularisation = model.artifact.meta["settings"]["regularisation"]
        self._item_types = model.artifact.meta["item_types"]

    def prepare(self, _types: list[int]) -> None:
        _ = self._spectrum

    def vectors(self, links: Links) -> np.ndarray:
        values, axes = self._spectrum
        degrees = degrees_of(self._model, links.neighbours) + self._regularisation
        rows = self._model.take(links.neighbours) * degrees ** (-POPULARITY - 0.5)
        vectors = links.sums(rows) @ axes / values
        weighed = links.sums(rows * degrees**RARE_NEIGHBOURS) @ axes
        weighed *= values ** (WEAK_DIRECTIONS - 1)
        types = self._model.layout.type_of(links.neighbours[run_starts(links.owners)])
        # The same weights would keep a new item out of the users' lists.
        is_user = np.isin(types, self._item_types)[:, None]
        vectors = np.where(is_user, unit_rows(weighed) * lengths(vectors), vectors)
        return vectors @ axes.T * (links.degrees + self._regularisation) ** (POPULARITY - 0.5)

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The singular values, and their directions as columns."""
        if "spectrum" in self._model.artifact.files:
            squares, axes = np.linalg.eigh(self._model.read_whole("spectrum"))
            return np.sqrt(squares.clip(_LEAST_SINGULAR_VALUE**2)), axes
        # Earlier releases did not store them. The items' Gram matrix has s^3 / (s^2 + RIDGE).
        model, gram = self._model, np.zeros((self._model.dim,) * 2)
        for first, rows in model.blocks(*model.layout.type_range(1), block_rows(4 * model.dim)):
            degrees = degrees_of(model, np.arange(first, first + len(rows)))
            rows *= (degrees + self._regularisation) ** -POPULARITY
            gram += rows.T @ rows
        found, axes = np.linalg.eigh(gram)
        tried = np.linspace(_LEAST_SINGULAR_VALUE, 1, 4096)
        values = np.interp(found, tried**3 / (tried**2 + RIDGE), tried)
        return values.astype(np.float32), axes.astype(np.float32)


class NeighbourMean:
    """The mean direction of a node's neighbours, at the usual length for its degree."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def prepare(self, _types: list[int]) -> None:
        _ = self._usual

    def vectors(self, links: Links) -> np.ndarray:
        shared, (log_scale, power) = self._usual
        own = unit_rows(links.sums(unit_rows(self._model.take(links.neighbours)) - shared))
        directions = shared + own * np.sqrt(max(0, 1 - shared @ shared))
        return directions * np.exp(log_scale) * links.degrees**power

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray]:
        """The part that all directions share, and the line from log degree to log length."""
        model = self._model
        samples = [draw_sample(model, each).nodes for each in range(model.layout.types)]
        nodes = np.concatenate(samples)
        rows = model.take(nodes)
        nodes, rows = nodes[rows.any(axis=1)], rows[rows.any(axis=1)]
        inputs = np.hstack([np.ones((len(nodes), 1)), np.log(degrees_of(model, nodes))])
        line = np.linalg.lstsq(inputs, np.log(lengths(rows)[:, 0]))[0]
        return unit_rows(rows).sum(axis=0) / max(1, len(rows)), line.astype(np.float32)

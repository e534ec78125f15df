"""The mean loss plus `l2/2 * |w|^2`, for a linear model or a network with one tanh layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stages.core.fitting import kernels
from stages.core.graph.target import log_softmax
from stages.core.runtime.feature_rows import Matrix

# Rows go through the products in blocks of about this many floats, which stay in the cache.
_BLOCK_FLOATS = 1 << 16
# A number or class for each row or, with several labels a row, a sparse row of them.
Targets = np.ndarray | Matrix


def in_blocks(rows: np.ndarray, floats_a_row: int) -> Iterator[np.ndarray]:
    step = max(64, _BLOCK_FLOATS // floats_a_row)
    return (rows[start : start + step] for start in range(0, len(rows), step))


@dataclass(frozen=True)
class Objective:
    """Weights are one flat vector: the first layer's table, and then a network's second.

    `classes` is 0 for least squares. Without an intercept, the tables' last rows stay 0.
    With `multilabel` each class has a logistic loss of its own, and a row's loss is their sum.
    """

    features: int
    classes: int
    hidden: int
    l2: float
    intercept: bool
    multilabel: bool = False

    @cached_property
    def kind(self) -> int:
        if self.multilabel:
            return kernels.BINARY
        return {0: kernels.SQUARED, 2: kernels.BINARY}.get(self.classes, kernels.MULTINOMIAL)

    @property
    def labels(self) -> str:
        """The kind of labels, in a `Target`'s words."""
        return "lists" if self.multilabel else "classes" if self.classes else "numbers"

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        outputs = self.classes if self.classes > 2 or self.multilabel else 1
        if self.hidden:
            return [(self.features + 1, self.hidden), (self.hidden + 1, outputs)]
        return [(self.features + 1, outputs)]

    @cached_property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def curvature_bound(self) -> float:
        """No row's loss curves more than this along its scores."""
        return {kernels.SQUARED: 1.0, kernels.BINARY: 0.25, kernels.MULTINOMIAL: 0.5}[self.kind]

    def tables(self, weights: np.ndarray) -> list[np.ndarray]:
        rows, columns = self.shapes[0]
        parts = weights[: rows * columns], weights[rows * columns :]
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=False)]

    def add_sums(
        self,
        matrix: Matrix,
        targets: Targets,
        rows: np.ndarray,
        weights: np.ndarray,
        gradient: np.ndarray,
    ) -> float:
        """Return the summed loss of `rows`, and add their gradients to `gradient`."""
        if self.size == self.features + 1:
            is_cached = self.size <= kernels.CACHED_FLOATS
            if is_cached and self.kind == kernels.BINARY and not matrix.is_dense:
                return kernels.short_rows_pass(matrix.arrays, rows, targets, weights, gradient)
            # Pairing copies the weights, which only a long pass over many of them repays.
            long_pass = len(matrix.columns) * len(rows) > 4 * self.size * len(matrix)
            one_pass = kernels.paired_pass if long_pass and not is_cached else kernels.single_pass
            return one_pass(matrix.arrays, rows, targets, self.kind, weights, gradient)
        (first, *second), (d_first, *d_second) = self.tables(weights), self.tables(gradient)
        loss = 0.0
        for block in self._blocks(matrix, rows):
            dense = matrix.dense_rows(block) if matrix.is_dense else None
            d_scores = _first_layer(matrix, block, dense, first)
            if second:
                units = np.tanh(d_scores)
                d_scores = _affine(units, second[0])
            if isinstance(targets, Matrix):
                loss += kernels.label_losses(targets.arrays, block, d_scores)
            else:
                loss += kernels.losses(self.kind, d_scores, targets[block])
            if second:
                d_second[0][:-1] += units.T @ d_scores
                d_second[0][-1] += d_scores.sum(axis=0)
                d_scores = (d_scores @ second[0][:-1].T) * (1 - units * units)
            if dense is None:
                kernels.backward(matrix.arrays, block, d_scores, d_first)
            else:
                d_first[:-1] += dense.T @ d_scores
            d_first[-1] += d_scores.sum(axis=0)
        return loss

    def penalised(
        self, weights: np.ndarray, loss: float, gradient: np.ndarray, rows: int
    ) -> tuple[float, np.ndarray]:
        """The objective and its gradient, from the sums over `rows` rows."""
        result, squares = np.empty_like(weights), 0.0
        for table, sums, out in zip(*map(self.tables, (weights, gradient, result)), strict=True):
            squares += kernels.penalise(
                table[:-1].ravel(), sums[:-1].ravel(), 1 / rows, self.l2, out[:-1].ravel()
            )
            out[-1] = sums[-1] * (self.intercept / rows)
        return loss / rows + 0.5 * self.l2 * squares, result

    def scores(self, matrix: Matrix, rows: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
        """The outputs for `rows`, a block at a time."""
        first, *second = self.tables(weights)
        for block in self._blocks(matrix, rows):
            by_products = matrix.is_dense and first.shape[1] > 1
            dense = matrix.dense_rows(block) if by_products else None
            scores = _first_layer(matrix, block, dense, first)
            yield _affine(np.tanh(scores), second[0]) if second else scores

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.multilabel:
            return -np.logaddexp(0, -scores)
        if self.kind == kernels.BINARY:
            return -np.logaddexp(0, scores * [1, -1])
        return log_softmax(scores)

    def curvatures(self, scores: np.ndarray) -> np.ndarray:
        """How much each row's logistic loss curves, as a mean over its outputs."""
        if self.kind == kernels.BINARY:
            small = np.exp(-np.abs(scores))
            return (small / (1 + small) ** 2).mean(axis=1)
        probabilities = np.exp(self.log_probabilities(scores))
        return (probabilities * (1 - probabilities)).mean(axis=1)

    def _blocks(self, matrix: Matrix, rows: np.ndarray) -> Iterator[np.ndarray]:
        widest = max(columns for _, columns in self.shapes)
        return in_blocks(rows, widest + (matrix.width if matrix.is_dense and widest > 1 else 0))


def _affine(inputs: np.ndarray, table: np.ndarray) -> np.ndarray:
    outputs = inputs @ table[:-1]
    outputs += table[-1]
    return outputs


def _first_layer(
    matrix: Matrix, rows: np.ndarray, dense: np.ndarray | None, table: np.ndarray
) -> np.ndarray:
    if dense is not None:
        return _affine(dense, table)
    scores = np.empty((len(rows), table.shape[1]))
    kernels.forward(matrix.arrays, rows, table, scores)
    return scores

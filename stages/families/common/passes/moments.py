"""What a pass keeps of a tall table: sums over its rows, which fit in memory whatever its size."""

from collections.abc import Callable, Iterable

import numpy as np

from stages.core.scores.function import squared_lengths

# A float32 Gram matrix says nothing of eigenvalues below this share of its largest.
_RESOLUTION = 1e-7


def noise(seed: int, block: slice, width: int) -> np.ndarray:
    """Random rows to start from. A row's place in the stream is its own, whatever the block."""
    words = -(-width // 8)
    stream = np.random.PCG64(seed).advance(block.start * words)
    values = stream.random_raw((block.stop - block.start, words)).view(np.int8)
    return values[:, :width] + np.float32(0.5)


def gram(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


def total(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The sum, taken in float64 and in order, so that the count of threads changes nothing."""
    parts = iter(parts)
    result = next(parts).astype(np.float64)
    for part in parts:
        result += part
    return result


def matrix_function(
    symmetric: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`function` of a Gram matrix's eigenvalues. Unlike a basis, this has no signs to choose."""
    values, axes = np.linalg.eigh(symmetric)
    if values[-1] <= 0:
        return np.zeros(symmetric.shape, np.float32)
    values = np.maximum(values, _RESOLUTION * values[-1])
    return ((axes * function(values)) @ axes.T).astype(np.float32)


def principal_axes(symmetric: np.ndarray) -> np.ndarray:
    """Eigenvectors as columns, the leading one first, each with its largest element positive."""
    axes = np.linalg.eigh(symmetric)[1][:, ::-1]
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))]
    return (axes * np.sign(largest)).astype(np.float32)


def lengths(rows: np.ndarray) -> np.ndarray:
    """Each row's length, as a column."""
    return np.sqrt(squared_lengths(rows))[:, None]


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale the rows in place. A row of zeros stays so."""
    sizes = lengths(rows)
    rows *= np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return rows

"""L-BFGS on many small problems at once: each row of a matrix is the point of one.

scipy and torch solve one problem at a time, with one step length for all of its variables.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

# An objective gives each point's loss and gradient.
Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_PAIRS = 6
_BACKTRACK = 0.25
_TINY = 1e-20


def minimise(objective: Objective, start: np.ndarray, steps: int) -> np.ndarray:
    """Each step evaluates all rows once. A row that got worse stays, and tries a shorter step."""
    points, (losses, gradients) = start, objective(start)
    pairs: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=_PAIRS)
    scales, lengths = np.ones((2, len(points), 1), np.float32)
    for _ in range(steps):
        moves = -lengths * _times_inverse_hessian(gradients, pairs, scales)
        new_losses, new_gradients = objective(points + moves)
        better = (new_losses <= losses)[:, None]
        changes = new_gradients - gradients
        curvatures = _dots(moves, changes)
        # A pair with no curvature counts for nothing.
        is_curved = curvatures > _TINY
        pairs.append((moves, changes, is_curved / curvatures.clip(_TINY)))
        scales = np.where(is_curved, curvatures / _dots(changes, changes).clip(_TINY), scales)
        lengths = np.where(better, 1, lengths * _BACKTRACK)
        points = np.where(better, points + moves, points)
        gradients = np.where(better, new_gradients, gradients)
        losses = np.minimum(losses, new_losses)
    return points


def _times_inverse_hessian(
    vectors: np.ndarray, pairs: deque[tuple[np.ndarray, np.ndarray, np.ndarray]], scales: np.ndarray
) -> np.ndarray:
    """The two-loop recursion."""
    result, shares = vectors.copy(), []
    for moves, changes, inverse_curvatures in reversed(pairs):
        shares.append(inverse_curvatures * _dots(moves, result))
        result -= shares[-1] * changes
    result *= scales
    for (moves, changes, inverse_curvatures), share in zip(pairs, reversed(shares), strict=True):
        result += (share - inverse_curvatures * _dots(changes, result)) * moves
    return result


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right)[:, None]

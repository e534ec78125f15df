"""RotatE (Sun et al., 2019), by squared distance: a relation turns each complex number.

What is learned for a relation is its angles, and its operand is their cosines and then their sines.
"""

import numpy as np

from stages.core.scores.function import RelationForm, ScoreFunction, Tensor
from stages.core.scores.functions import complex


def _rotations(angles: np.ndarray) -> np.ndarray:
    return np.hstack([np.cos(angles), np.sin(angles)])


def _angle_gradients(rotations: Tensor, d_rotations: Tensor) -> Tensor:
    half = rotations.shape[1] // 2
    return rotations[:, :half] * d_rotations[:, half:] - rotations[:, half:] * d_rotations[:, :half]


FUNCTION = ScoreFunction(
    complex.FUNCTION.operator,
    distance=True,
    paired=True,
    relation=RelationForm(
        width=lambda dim: dim // 2,
        operands=_rotations,
        gradients=_angle_gradients,
        torch_operands=lambda angles: complex.join_parts(angles.cos(), angles.sin()),
        torch_gradients=_angle_gradients,
    ),
    n3=0.06,
    lr_factor=1.5,
)

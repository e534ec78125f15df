"""RotatE (Sun et al., 2019), by squared distance: a relation turns each complex number.

What is learned for a relation is its angles, and its operand is their cosines and then their sines.
"""

import numpy as np

from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, floor, load, splat, store
from stages.core.scores.function import RelationForm, ScoreFunction, Tensor
from stages.core.scores.functions import complex


def _rotations(angles: np.ndarray) -> np.ndarray:
    return np.hstack([np.cos(angles), np.sin(angles)])


@lean_kernel
def _gather_rotations(angles: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Taylor series at half of the angle, good to 1e-6. The library's sine is not vectorised."""
    half = angles.shape[1]
    for i in range(len(rows)):
        for k in range(0, half, LANES):
            turns = load(angles[rows[i]], k, half) * (0.5 / np.pi)
            x = (turns - floor(turns + 0.5)) * np.pi
            cosine = sine = splat(1)
            for n in range(12, 0, -2):
                cosine = 1 - cosine * (x * x) * (1 / (n * (n - 1)))
                sine = 1 - sine * (x * x) * (1 / (n * (n + 1)))
            sine = sine * x
            store(out[i], k, half, cosine * cosine - sine * sine)
            store(out[i][half:], k, half, 2 * sine * cosine)


@lean_kernel
def _carry_to_angles(rotations: np.ndarray, d_rotations: np.ndarray, out: np.ndarray) -> None:
    half = out.shape[1]
    for i in range(len(rotations)):
        rotation, gradient = rotations[i], d_rotations[i]
        for k in range(0, half, LANES):
            forward = load(rotation, k, half) * load(gradient[half:], k, half)
            store(
                out[i], k, half, forward - load(rotation[half:], k, half) * load(gradient, k, half)
            )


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
        gather_operands=_gather_rotations,
        carry_gradients=_carry_to_angles,
        torch_operands=lambda angles: complex.join_parts(angles.cos(), angles.sin()),
        torch_gradients=_angle_gradients,
    ),
    n3=0.06,
    lr_factor=1.5,
)

"""Vectors as points in a plane, by exact t-SNE (van der Maaten and Hinton, 2008) on cosines."""

import numpy as np

_PERPLEXITY = 20
_STEPS, _EXAGGERATED_STEPS, _EXAGGERATION = 250, 80, 8


def _affinities(vectors: np.ndarray) -> np.ndarray:
    """Each point's kernel is as wide as gives it about `_PERPLEXITY` neighbours."""
    apart = 1 - vectors @ vectors.T
    np.fill_diagonal(apart, 4)
    apart -= apart.min(axis=1, keepdims=True)
    wanted = np.log(min(_PERPLEXITY, len(vectors) / 3))
    sharpness = np.full((len(apart), 1), 16, np.float32)
    for halving in range(10):
        kernel = np.exp(np.maximum(-sharpness * apart, -50))
        total = kernel.sum(axis=1, keepdims=True)
        entropy = np.log(total) + sharpness * (kernel * apart).sum(axis=1, keepdims=True) / total
        sharpness *= np.exp(np.sign(entropy - wanted) * (4 / 2**halving))
    probabilities = kernel / total
    return (probabilities + probabilities.T) / (2 * len(vectors))


def project(vectors: np.ndarray) -> np.ndarray:
    """Coordinates from 0 to 1."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    near = _affinities(vectors / np.maximum(lengths, 1e-30))
    points = np.random.default_rng(0).standard_normal((len(vectors), 2), np.float32) / 1e3
    velocity = np.zeros_like(points)
    for step in range(_STEPS):
        squares = np.square(points).sum(axis=1) + 0.5
        closeness = 1 / np.maximum(squares[:, None] + squares - 2 * points @ points.T, 1)
        np.fill_diagonal(closeness, 0)
        exaggeration = _EXAGGERATION if step < _EXAGGERATED_STEPS else 1
        pull = near * exaggeration - closeness / (closeness.sum() or 1)
        pull *= closeness
        gradient = pull.sum(axis=1, keepdims=True) * points - pull @ points
        velocity = 0.8 * velocity - len(points) / exaggeration * gradient
        points += velocity
    return (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-30)

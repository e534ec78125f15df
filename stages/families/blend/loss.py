"""How well some weights rank the held-back events, and the gradient of that."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stages.core.runtime.arrays import run_starts
from stages.families.blend.weights import Weights

# An event at this rank gains half as much as one at the top.
_HALF_RANK = 10
_SHARPNESS = 3
# The softmax keeps the scores' scale in check. Alone, it would heed a few large scores too much.
_SOFTMAX_SHARE = 0.2
# Added to each probability, so that an event far down the list pulls no weight its way.
_FLOOR = 0.003


class Chunk(NamedTuple):
    """Some users' candidates, of which each user wants at least one.

    `scores` is by user, band, reading and candidate, and `trend` by user, column and candidate.
    """

    gates: np.ndarray
    scores: np.ndarray
    trend: np.ndarray
    log_degrees: np.ndarray
    is_shown: np.ndarray
    wanted: np.ndarray


def loss_and_gradient(weights: Weights, owners: np.ndarray, chunk: Chunk) -> np.ndarray:
    """The loss, then its gradient as in `Weights.flat`. `owners` are the bands' signals."""
    users, _, readings, places = chunk.scores.shape
    own = np.einsum("ug,grb->ubr", chunk.gates[:, :2], weights.bands)
    parts = []
    for signal, exponent in enumerate(weights.exponents):
        bands = slice(*owners.searchsorted([signal, signal + 1]))
        scores = chunk.scores[:, bands].reshape(users, -1, places)
        scale = np.exp(exponent * chunk.log_degrees)
        parts.append((scores, scale, (own[:, bands].reshape(users, 1, -1) @ scores)[:, 0] * scale))
    logits = ((chunk.gates @ weights.trend)[:, None] @ chunk.trend)[:, 0]
    logits += sum(part for _, _, part in parts)

    rank_loss, slopes = _by_rank(logits, chunk)
    softmax_loss, softmax_slopes = _by_softmax(logits, chunk)
    slopes += _SOFTMAX_SHARE * softmax_slopes
    by_band = np.hstack([scores @ (slopes * scale)[:, :, None] for scores, scale, _ in parts])
    gradient = Weights(
        np.einsum("ug,ubr->grb", chunk.gates[:, :2], by_band.reshape(users, -1, readings)),
        np.array([(slopes * part * chunk.log_degrees).sum() for _, _, part in parts]),
        chunk.gates.T @ (chunk.trend @ slopes[:, :, None])[:, :, 0],
    )
    return np.append(rank_loss + _SOFTMAX_SHARE * softmax_loss, gradient.flat())


def _by_rank(logits: np.ndarray, chunk: Chunk) -> tuple[float, np.ndarray]:
    """A smooth rank counts the candidates ahead by a sigmoid of their lead."""
    users, places = np.nonzero(chunk.wanted)
    events, shares = np.arange(len(users)), chunk.wanted[users, places]
    ahead = (
        expit(_SHARPNESS * (logits[users] - logits[users, places, None])) * chunk.is_shown[users]
    )
    ahead[events, places] = 0
    gains = 1 / (1 + ahead.sum(axis=1) / _HALF_RANK)
    slopes = ahead * (1 - ahead) * (shares * gains**2 * _SHARPNESS / _HALF_RANK)[:, None]
    slopes[events, places] = -slopes.sum(axis=1)
    return -shares @ gains, np.add.reduceat(slopes, run_starts(users))


def _by_softmax(logits: np.ndarray, chunk: Chunk) -> tuple[float, np.ndarray]:
    logits = np.where(chunk.is_shown, logits, -np.inf)
    # Tiny floats are slow.
    chances = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-60))
    chances /= chances.sum(axis=1, keepdims=True)
    pulls = chunk.wanted * chances / (chances + _FLOOR)
    loss = -(chunk.wanted * np.log(chances + _FLOOR)).sum()
    return loss, chances * pulls.sum(axis=1, keepdims=True) - pulls

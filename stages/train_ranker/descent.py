"""Training one network by Adam, on a softmax over each query's shortlist."""

import numpy as np

from stages.core.ranker.features import GAP
from stages.core.ranker.network import Network, log_shares
from stages.core.ranker.weights import standardised
from stages.train_ranker.examples import Examples, Rows

_HIDDEN = 32
_BATCH = 32
# The passes over the queries, within these counts of steps.
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 6, 250, 1400
_RATE = 0.015
# Penalties on squared weights, in units of one query's loss: the shared, and a relation's own.
_SHARED_PENALTY, _OWN_PENALTY = 2.0, 10.0


def _start(columns: int, relations: int, rng: np.random.Generator) -> list[np.ndarray]:
    """A network that follows the vectors, and then what each relation adds to its two rows."""
    linear = np.zeros(columns)
    linear[GAP] = 1
    shared = rng.normal(0, columns**-0.5, (columns, _HIDDEN)), *np.zeros((2, _HIDDEN)), linear
    own = np.zeros((relations, _HIDDEN)), np.zeros((relations, columns))
    return [each.astype(np.float32) for each in (*shared, *own)]


def _network(weights: list[np.ndarray]) -> Network:
    inner, bias, outer, linear, own_biases, own_linear = weights
    return Network(inner, bias + own_biases, outer, linear + own_linear)


def gradients(
    weights: list[np.ndarray], features: np.ndarray, rows: Rows, relations: np.ndarray
) -> list[np.ndarray]:
    """Of the mean loss. A query with n answers counts for the root of n."""
    network = _network(weights)
    hidden = features @ network.inner
    hidden += network.biases[relations, None]
    np.maximum(hidden, 0, out=hidden)
    logits = hidden @ network.outer + (features @ network.linear[relations, :, None])[..., 0]
    shares = np.exp(log_shares(logits, rows.nodes))
    counts = rows.answers.sum(axis=1, keepdims=True)
    d_logits = ((counts * shares - rows.answers) / np.sqrt(counts) / len(counts)).astype(np.float32)
    d_outer = d_logits.ravel() @ hidden.reshape(-1, _HIDDEN)
    d_hidden = (hidden > 0) * d_logits[..., None]
    flat = features.reshape(-1, features.shape[2])
    d_inner = flat.T @ d_hidden.reshape(-1, _HIDDEN) * network.outer
    d_biases = (np.ones(hidden.shape[1], np.float32) @ d_hidden) * network.outer
    d_linear = (d_logits[:, None] @ features)[:, 0]
    own = [np.zeros_like(each) for each in weights[4:]]
    for total, each in zip(own, (d_biases, d_linear), strict=True):
        np.add.at(total, relations, each)
        # Row 0 is the shared network itself.
        total[0] = 0
    return [d_inner, d_biases.sum(axis=0), d_outer, d_linear.sum(axis=0), *own]


def train_network(
    examples: Examples,
    queries: np.ndarray,
    standard: np.ndarray,
    relation_rows: np.ndarray,
    rng: np.random.Generator,
) -> Network:
    """`relation_rows` has each relation's row in the network."""
    weights = _start(standard.shape[1], relation_rows.max() + 1, rng)
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    penalties = np.array([_SHARED_PENALTY, 0, _SHARED_PENALTY, 0, _OWN_PENALTY, _OWN_PENALTY])
    penalties = (penalties / len(queries)).tolist()
    steps = int(np.clip(_EPOCHS * len(queries) // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    epochs = -(-steps * _BATCH // len(queries))
    order = np.concatenate([rng.permutation(queries) for _ in range(epochs)])
    for step, batch in enumerate(order[: steps * _BATCH].reshape(steps, _BATCH), 1):
        rows, features = examples.rows.take(batch), standardised(examples.features(batch), standard)
        found = gradients(weights, features, rows, relation_rows[rows.relations])
        rate = _RATE * (1 - step / (steps + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for own, gradient, mean, square, penalty in zip(
            weights, found, means, squares, penalties, strict=True
        ):
            gradient += penalty * own
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (np.square(gradient) - square)
            own -= rate * mean / (np.sqrt(square) + 1e-6)
    return _network(weights)

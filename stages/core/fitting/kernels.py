"""Passes over the rows of a `Matrix`, and each loss with its gradient. Sums are in float64.

A table of weights has a row for each feature, and then one for the intercept.
"""

import numpy as np

from stages.core.runtime.jit import kernel, prefetch

BINARY, MULTINOMIAL, SQUARED = range(3)
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
# A table of more floats misses the cache, so its entries are asked for this many values ahead.
CACHED_FLOATS, _AHEAD = 1 << 15, 64


@kernel
def _look_ahead(columns: np.ndarray, start: int, stop: int, table: np.ndarray, width: int) -> None:
    if table.size > CACHED_FLOATS:
        for at in range(start + _AHEAD, min(stop + _AHEAD, len(columns))):
            prefetch(table, np.int64(columns[np.uint64(at)]) * width)


@kernel
def _dot(columns: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    if len(columns):
        for k in range(len(values)):
            total += values[k] * weights[columns[k]]
    else:
        for k in range(len(values)):
            total += values[k] * weights[k]
    return total + weights[-1]


@kernel
def _single_loss(kind: int, score: float, target: float) -> tuple[float, float]:
    """The loss of a model with one output, and its derivative."""
    if kind == SQUARED:
        return 0.5 * (score - target) ** 2, score - target
    sign = 2 * target - 1
    margin = sign * score
    small = np.exp(-abs(margin))
    wrong = (small if margin > 0 else 1.0) / (1 + small)
    return np.log1p(small) - min(margin, 0.0), -sign * wrong


@kernel
def single_pass(
    matrix: Rows,
    rows: np.ndarray,
    targets: np.ndarray,
    kind: int,
    weights: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """`forward`, `losses` and `backward` for one output, while each row is in the cache."""
    starts, all_columns, all_values = matrix
    total, last = 0.0, len(rows) - 1
    for i, row in enumerate(rows):
        # Rows may come in any order, which the processor cannot foresee.
        prefetch(starts, rows[min(i + 8, last)])
        soon = rows[min(i + 4, last)]
        prefetch(targets, soon)
        for at in (starts[soon], starts[soon] + 15):
            prefetch(all_values, at)
            prefetch(all_columns, at)
        start, stop = starts[row], starts[row + 1]
        columns, values = all_columns[start:stop], all_values[start:stop]
        _look_ahead(all_columns, start, stop, weights, 1)
        _look_ahead(all_columns, start, stop, gradient, 1)
        loss, derivative = _single_loss(kind, _dot(columns, values, weights), targets[row])
        total += loss
        if len(columns):
            for k in range(len(values)):
                gradient[columns[k]] += derivative * values[k]
        else:
            for k in range(len(values)):
                gradient[k] += derivative * values[k]
        gradient[-1] += derivative
    return total


@kernel
def short_rows_pass(
    matrix: Rows, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, gradient: np.ndarray
) -> float:
    """`single_pass` of the logistic loss, for sparse rows over weights that fit the cache.

    There the logarithm would cost as much as the row, so one is taken of many rows' product.
    """
    starts, columns, values = matrix
    total = product_less_one = d_intercept = 0.0
    last = len(rows) - 1
    for i in range(len(rows)):
        prefetch(starts, rows[min(i + 8, last)])
        soon = rows[min(i + 4, last)]
        prefetch(targets, soon)
        prefetch(values, starts[soon])
        prefetch(columns, starts[soon])
        row = np.uint64(rows[i])
        start, stop = np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])
        score = weights[-1]
        for at in range(start, stop):
            score += values[at] * weights[columns[at]]
        sign = 2 * targets[row] - 1
        margin = sign * score
        small = np.exp(-abs(margin))
        derivative = -sign * (small if margin > 0 else 1.0) / (1 + small)
        total -= min(margin, 0.0)
        product_less_one += small * (1 + product_less_one)
        if product_less_one > 1e100:
            total, product_less_one = total + np.log1p(product_less_one), 0.0
        for at in range(start, stop):
            gradient[columns[at]] += derivative * values[at]
        d_intercept += derivative
    gradient[-1] += d_intercept
    return total + np.log1p(product_less_one)


@kernel
def paired_pass(
    matrix: Rows,
    rows: np.ndarray,
    targets: np.ndarray,
    kind: int,
    weights: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """`single_pass` with each weight beside its gradient, which halves the cache's misses."""
    starts, columns, values = matrix
    pairs, total, one, two = np.empty(2 * len(weights)), 0.0, np.uint64(1), np.uint64(2)
    for k in range(len(weights)):
        pairs[2 * k], pairs[2 * k + 1] = weights[k], gradient[k]
    last = np.uint64(len(columns) - 1)
    for row in rows:
        start, stop, score = np.uint64(starts[row]), np.uint64(starts[row + 1]), weights[-1]
        for at in range(start, stop):
            prefetch(pairs, np.int64(two * columns[min(at + np.uint64(_AHEAD), last)]))
            score += values[at] * pairs[two * columns[at]]
        loss, derivative = _single_loss(kind, score, targets[row])
        total += loss
        for at in range(start, stop):
            pairs[two * columns[at] + one] += derivative * values[at]
        pairs[-1] += derivative
    for k in range(len(weights)):
        gradient[k] = pairs[2 * k + 1]
    return total


@kernel
def forward(matrix: Rows, rows: np.ndarray, table: np.ndarray, scores: np.ndarray) -> None:
    starts, all_columns, all_values = matrix
    flat = table.reshape(-1)
    for i in range(len(rows)):
        start, stop = starts[rows[i]], starts[rows[i] + 1]
        columns, values, out = all_columns[start:stop], all_values[start:stop], scores[i]
        _look_ahead(all_columns, start, stop, flat, len(out))
        if len(out) == 1:
            out[0] = _dot(columns, values, flat)
            continue
        for j in range(len(out)):
            out[j] = table[-1, j]
        for k in range(len(values)):
            value, weights = values[k], table[columns[k]]
            for j in range(len(out)):
                out[j] += value * weights[j]


@kernel
def backward(matrix: Rows, rows: np.ndarray, d_scores: np.ndarray, gradient: np.ndarray) -> None:
    """The backward pass for sparse rows. It leaves the intercept to its caller."""
    starts, columns, values = matrix
    for i in range(len(rows)):
        derivative = d_scores[i]
        _look_ahead(columns, starts[rows[i]], starts[rows[i] + 1], gradient, len(derivative))
        for at in range(starts[rows[i]], starts[rows[i] + 1]):
            value, out = values[at], gradient[columns[at]]
            for j in range(len(out)):
                out[j] += value * derivative[j]


@kernel
def losses(kind: int, scores: np.ndarray, targets: np.ndarray) -> float:
    """Return the summed loss, and replace `scores` by its gradient."""
    total = 0.0
    for i in range(len(scores)):
        row = scores[i]
        if kind != MULTINOMIAL:
            loss, row[0] = _single_loss(kind, row[0], targets[i])
            total += loss
            continue
        truth, top = int(targets[i]), row[0]
        for j in range(len(row)):
            top = max(top, row[j])
        behind, others = top - row[truth], 0.0
        for j in range(len(row)):
            row[j] = np.exp(row[j] - top)
            others += row[j] if j != truth else 0.0
        whole = others + row[truth]
        for j in range(len(row)):
            row[j] /= whole
        row[truth] = -others / whole
        total += np.log1p(others) if behind == 0 else behind + np.log(whole)
    return total


@kernel
def label_losses(labels: Rows, rows: np.ndarray, scores: np.ndarray) -> float:
    """`losses` for rows that each have any number of labels."""
    starts, columns, _ = labels
    total, truth = 0.0, np.zeros(scores.shape[1])
    for i, row in enumerate(rows):
        for at in range(starts[row], starts[row + 1]):
            truth[columns[at]] = 1
        for j in range(len(truth)):
            loss, scores[i, j] = _single_loss(BINARY, scores[i, j], truth[j])
            total, truth[j] = total + loss, 0
    return total


@kernel
def add_moments(matrix: Rows, rows: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """For each feature, the weighted sums of its values and of their squares."""
    starts, all_columns, all_values = matrix
    for i in range(len(rows)):
        start, stop = starts[rows[i]], starts[rows[i] + 1]
        columns, values, weight = all_columns[start:stop], all_values[start:stop], weights[i]
        _look_ahead(all_columns, start, stop, sums, 2)
        if len(columns):
            for k in range(len(values)):
                term = weight * values[k]
                sums[2 * columns[k]] += term
                sums[2 * columns[k] + 1] += term * values[k]
        else:
            for k in range(len(values)):
                term = weight * values[k]
                sums[2 * k] += term
                sums[2 * k + 1] += term * values[k]


@kernel
def add_products(matrix: Rows, rows: np.ndarray, weights: np.ndarray, gram: np.ndarray) -> None:
    """The weighted sum of each sparse row's products, with a 1 appended to the row.

    It is `gram` plus its transpose, which halves the work.
    """
    starts, columns, values = matrix
    flat, width = gram.reshape(-1), np.uint64(len(gram))
    for i in range(len(rows)):
        start, stop = np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])
        flat[-1] += 0.5 * weights[i]
        for a in range(start, stop):
            term, line = weights[i] * values[a], columns[a] * width
            for b in range(start, a):
                flat[line + columns[b]] += term * values[b]
            flat[line + columns[a]] += 0.5 * term * values[a]
            flat[line + width - np.uint64(1)] += term


@kernel
def penalise(
    weights: np.ndarray, sums: np.ndarray, share: float, l2: float, gradient: np.ndarray
) -> float:
    """Set `gradient` to the mean plus the penalty's, and return the weights' sum of squares."""
    squares = 0.0
    for k in range(len(weights)):
        gradient[k] = share * sums[k] + l2 * weights[k]
        squares += weights[k] * weights[k]
    return squares

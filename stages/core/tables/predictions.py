"""Predicted classes and numbers as columns of a table."""

import numpy as np
import pyarrow as pa

from stages.core.runtime.arrays import starts_of


def predictions(
    keys: dict[str, pa.Array], outputs: np.ndarray, kind: str, classes: pa.Array, with_lists: bool
) -> pa.RecordBatch:
    """`kind` is a `Target`'s. `outputs` are log-probabilities by class, or a column of numbers."""
    if kind == "numbers":
        return pa.record_batch({**keys, "prediction": outputs[:, 0]})
    probabilities = np.exp(outputs)
    if kind == "lists":
        return pa.record_batch(_likely_labels(keys, probabilities, classes, with_lists))
    return pa.record_batch(
        {
            **keys,
            "prediction": classes.take(probabilities.argmax(axis=1)),
            "probability": pa.array(probabilities.max(axis=1)),
            **_probability_columns(probabilities, classes, with_lists),
        }
    )


def _likely_labels(
    keys: dict[str, pa.Array], probabilities: np.ndarray, classes: pa.Array, with_lists: bool
) -> dict[str, pa.Array]:
    """The labels above 0.5, the likeliest first: in lists, or else with a row for each."""
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked = np.take_along_axis(probabilities, order, axis=1)
    likely = ranked > 0.5
    if with_lists:
        offsets = starts_of(likely.sum(axis=1), np.int32)
        return keys | {
            "prediction": pa.ListArray.from_arrays(offsets, classes.take(order[likely])),
            "probability": pa.ListArray.from_arrays(offsets, ranked[likely]),
            **_probability_columns(probabilities, classes, with_lists),
        }
    # A node with no likely label keeps one row, whose fields are empty.
    shown = likely | (np.arange(len(classes)) == 0)
    rows, empty = shown.nonzero()[0], ~likely[shown]
    return {name: column.take(rows) for name, column in keys.items()} | {
        "prediction": classes.take(pa.array(order[shown], mask=empty)),
        "probability": pa.array(ranked[shown], mask=empty),
        **_probability_columns(probabilities[rows], classes, with_lists),
    }


def _probability_columns(
    probabilities: np.ndarray, classes: pa.Array, with_lists: bool
) -> dict[str, pa.Array]:
    """Rows are ranked by a risk through the column of its class."""
    columns = {}
    if with_lists:
        columns["probabilities"] = pa.FixedSizeListArray.from_arrays(
            probabilities.ravel(), len(classes)
        )
    for name, column in zip(
        classes.cast(pa.string()).to_pylist(), probabilities.T.copy(), strict=True
    ):
        columns[f"probability_{name}"] = pa.array(column)
    return columns

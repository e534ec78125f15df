"""Predicted classes as columns of a table."""

import numpy as np
import pyarrow as pa


def class_columns(
    probabilities: np.ndarray, classes: pa.Array, with_lists: bool
) -> dict[str, pa.Array]:
    """The likeliest class and its probability, and then that of each class."""
    return {
        "prediction": classes.take(probabilities.argmax(axis=1)),
        "probability": pa.array(probabilities.max(axis=1)),
        **probability_columns(probabilities, classes, with_lists),
    }


def probability_columns(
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

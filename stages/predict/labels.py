"""`gemb predict` of labels: a FIT's for each row of DATA, or a supervised MODEL's for each node."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.fitting.data.reader import Reader
from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit, typed_classes
from stages.core.fitting.scored import Scored, Scoring
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, write_table


def predict_fit(path: Path, data: Data, to: Path, job: Job) -> Summary:
    fit = Fit.open(path)
    scoring = Scoring(fit, data, job)
    blocks = scoring.blocks("test" if data.labels else None, with_labels=False)
    summary = _write(blocks, typed_classes(fit.schema), to, job, fit.objective.multilabel)
    return job.result(summary | scoring.findings)


def predict_classes(path: Path, to: Path, job: Job) -> Summary:
    model = Model.open(path)
    if not model.classes:
        raise InputError(f"{path} was not trained on labels: fit some with `gemb optimize-qn`")
    blocks = (
        Scored(model.log_probabilities(features.values.reshape(-1, model.dim)), None, keys)
        for features, _, keys in Reader(Data(path), None, None)
    )
    return job.result(_write(blocks, pa.array(model.classes), to, job))


def _write(
    blocks: Iterator[Scored], classes: pa.Array, to: Path, job: Job, multilabel: bool = False
) -> Summary:
    with_lists = check_suffix(to, TABLE_SUFFIXES) == ".parquet"

    def batches() -> Iterator[pa.RecordBatch]:
        row = 0
        for outputs, _, keys in blocks:
            columns = keys or {"row": pa.array(np.arange(row, row + len(outputs)))}
            row += len(outputs)
            if not len(classes):
                yield pa.record_batch({**columns, "prediction": outputs[:, 0]})
                continue
            probabilities = np.exp(outputs)
            if multilabel:
                columns = _likely_labels(columns, probabilities, classes, with_lists)
            else:
                columns["prediction"] = classes.take(probabilities.argmax(axis=1))
                columns["probability"] = pa.array(probabilities.max(axis=1))
            if with_lists:
                lists = pa.FixedSizeListArray.from_arrays(probabilities.ravel(), len(classes))
                columns["probabilities"] = lists
            yield pa.record_batch(columns)

    summary = {"rows": write_table(to, batches(), job.progress), "to": str(to), "results": []}
    return {**summary, "classes": classes.to_pylist()} if len(classes) else summary


def _likely_labels(
    keys: dict[str, pa.Array], probabilities: np.ndarray, classes: pa.Array, with_lists: bool
) -> dict[str, pa.Array]:
    """The labels above 0.5, the likeliest first: in lists, or else with a row for each."""
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked = np.take_along_axis(probabilities, order, axis=1)
    likely = ranked > 0.5
    if with_lists:
        offsets = np.concatenate([[0], likely.sum(axis=1).cumsum()], dtype=np.int32)
        return keys | {
            "prediction": pa.ListArray.from_arrays(offsets, classes.take(order[likely])),
            "probability": pa.ListArray.from_arrays(offsets, ranked[likely]),
        }
    # A node with no likely label keeps one row, whose fields are empty.
    shown = likely | (np.arange(len(classes)) == 0)
    rows, empty = shown.nonzero()[0], ~likely[shown]
    return {name: column.take(rows) for name, column in keys.items()} | {
        "prediction": classes.take(pa.array(order[shown], mask=empty)),
        "probability": pa.array(ranked[shown], mask=empty),
    }

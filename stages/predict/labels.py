"""`gemb predict` of labels: a FIT's for each row of DATA, or a supervised MODEL's for each node."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.fitting.data.source import Data, Reader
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
    return job.result(_write(blocks, typed_classes(fit.schema), to, job) | scoring.findings)


def predict_classes(path: Path, to: Path, job: Job) -> Summary:
    model = Model.open(path)
    if not model.classes:
        raise InputError(f"{path} was not trained on labels: fit some with `gemb optimize-qn`")
    blocks = (
        Scored(model.log_probabilities(features.values.reshape(-1, model.dim)), None, keys)
        for features, _, keys in Reader(Data(path), None, None)
    )
    return job.result(_write(blocks, pa.array(model.classes), to, job))


def _write(blocks: Iterator[Scored], classes: pa.Array, to: Path, job: Job) -> Summary:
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
            columns["prediction"] = classes.take(probabilities.argmax(axis=1))
            columns["probability"] = pa.array(probabilities.max(axis=1))
            if with_lists:
                lists = pa.FixedSizeListArray.from_arrays(probabilities.ravel(), len(classes))
                columns["probabilities"] = lists
            yield pa.record_batch(columns)

    summary = {"rows": write_table(to, batches(), job.progress), "to": str(to), "results": []}
    return {**summary, "classes": classes.to_pylist()} if len(classes) else summary

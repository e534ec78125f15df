"""`gemb predict FIT`: a class or a number for each row of DATA."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.fitting.fit import Fit, typed_classes
from stages.core.fitting.scored import Scoring
from stages.core.job import Job, Summary
from stages.core.samples.source import Data
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, write_table


def predict_fit(path: Path, data: Data, to: Path, job: Job) -> Summary:
    with_lists = check_suffix(to, TABLE_SUFFIXES) == ".parquet"
    fit = Fit.open(path)
    scoring, classes = Scoring(fit, data, job), typed_classes(fit.schema)

    def batches() -> Iterator[pa.RecordBatch]:
        row = 0
        for outputs, _, keys in scoring.blocks("test" if data.labels else None, with_labels=False):
            columns = keys or {"row": pa.array(np.arange(row, row + len(outputs)))}
            row += len(outputs)
            if not len(classes):
                yield pa.record_batch({**columns, "prediction": outputs[:, 0]})
                continue
            chances = np.exp(outputs)
            columns["prediction"] = classes.take(chances.argmax(axis=1))
            columns["probability"] = pa.array(chances.max(axis=1))
            if with_lists:
                lists = pa.FixedSizeListArray.from_arrays(chances.ravel(), len(classes))
                columns["probabilities"] = lists
            yield pa.record_batch(columns)

    write_table(to, batches(), job.progress)
    summary = {"results": [], **scoring.findings, "file": str(to)}
    return {**summary, "classes": classes.to_pylist()} if len(classes) else summary

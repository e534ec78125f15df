"""`gemb predict` of labels: a FIT's for each row of DATA, or a supervised MODEL's for each node."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.fitting.data.model_nodes import other_nodes
from stages.core.fitting.data.source import Data
from stages.core.fitting.fit import Fit, typed_classes
from stages.core.fitting.scored import Scored, Scoring
from stages.core.graph.labels import stored_labels
from stages.core.graph.model import Model
from stages.core.graph.options import SPLITS
from stages.core.graph.resolver import Resolver
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import block_rows
from stages.core.tables.output import TABLE_SUFFIXES, check_suffix, write_table
from stages.core.tables.predictions import predictions
from stages.predict.options import PredictOptions


def predict_fit(path: Path, data: Data, to: Path, options: PredictOptions, job: Job) -> Summary:
    fit, node_type = Fit.open(path), None
    if options.type is not None:
        if not data.is_model:
            raise InputError("--type chooses among a MODEL's nodes, and --data is none: drop it")
        node_type = Resolver(Model.open(data.path)).type_number(options.type)
    scoring = Scoring(fit, replace(data, unlabelled=options.unlabelled, node_type=node_type), job)
    split = "test" if data.labels and not options.unlabelled else None
    blocks = scoring.blocks(split, with_labels=False)
    summary = _write(blocks, fit.objective.labels, typed_classes(fit.schema), to, job)
    return job.result(summary | scoring.findings)


def predict_classes(path: Path, to: Path, options: PredictOptions, job: Job) -> Summary:
    model = Model.open(path)
    if not (target := model.target):
        raise InputError(f"{path} was not trained on labels: give the --out of `gemb label`")
    node_type = None if options.type is None else Resolver(model).type_number(options.type)
    labelled = [np.zeros(0, np.int64)]
    for split in SPLITS if options.unlabelled else ():
        labelled += [nodes for nodes, _ in stored_labels(model.checked("labels"), split)]
    blocks = (
        Scored(target.outputs(model.scores(model.take(part))), None, model.names.describe(part))
        for nodes, _ in other_nodes(model, np.sort(np.concatenate(labelled)), node_type)
        for part in np.array_split(
            nodes, -(-len(nodes) // block_rows(4 * max(model.dim, target.width)))
        )
    )
    if (first := next(blocks, None)) is None:
        raise InputError(f"every such node of {path} has a label: drop --unlabelled")
    classes = pa.array(target.classes, pa.string())
    return job.result(_write(chain([first], blocks), target.kind, classes, to, job))


def _write(blocks: Iterator[Scored], kind: str, classes: pa.Array, to: Path, job: Job) -> Summary:
    with_lists = check_suffix(to, TABLE_SUFFIXES) == ".parquet"

    def batches() -> Iterator[pa.RecordBatch]:
        row = 0
        for outputs, _, keys in blocks:
            columns = keys or {"row": pa.array(np.arange(row, row + len(outputs)))}
            row += len(outputs)
            yield predictions(columns, outputs, kind, classes, with_lists)

    summary = {"rows": write_table(to, batches(), job.progress), "to": str(to), "results": []}
    return {**summary, "classes": classes.to_pylist()} if len(classes) else summary

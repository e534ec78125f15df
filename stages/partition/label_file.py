"""A GRAPH's file of labels: one label a node or a list of them, and any `--holdout-labels`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.fitting.data.holdout import Holdout
from stages.core.graph.labels import Labelled, Labels
from stages.core.graph.names import NodeNames
from stages.core.graph.options import SPLITS
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Progress, Summary
from stages.core.tables.parquet import open_parquet
from stages.partition.options import PartitionOptions

# Fewer nodes with several rows than this count, or this share, are likelier slips.
_FEW_NODES, _FEW_SHARE = 5, 0.02


def write_labels(
    labels: Labels,
    path: Path,
    nodes: NodeNames,
    options: PartitionOptions,
    budget: int,
    progress: Progress,
) -> Summary:
    if labels.has_splits:
        progress.no_effect("on labels that have splits", **options.given("holdout_labels"))
    holdout = 0.0 if labels.has_splits else options.holdout_labels
    draft, schema = path.with_stem("lists"), _schema(pa.list_(pa.string()))
    counts, several, example = dict.fromkeys(SPLITS, 0), 0, None
    with draft.open("wb") as file, pq.ParquetWriter(file, schema) as out:
        for rows in labels.join(nodes, budget):
            rows = _held_out(rows, holdout, options.seed) if holdout else rows
            out.write_table(pa.table(list(rows), schema=schema))
            for each in rows.splits.fill_null("train").value_counts().to_pylist():
                counts[each["values"]] += each["counts"]
            if len(names := rows.names.filter(pc.not_equal(rows.labels.value_lengths(), 1))):
                several, example = several + len(names), names[0]
    is_meant = labels.in_lists or options.multilabel
    if not is_meant and 0 < several < max(_FEW_NODES, _FEW_SHARE * labels.summary["nodes"]):
        raise InputError(
            f"{labels.source} lists {clip(example)} twice: keep one label a node or, if nodes "
            "have several, give --multilabel"
        )
    if in_lists := bool(several or options.multilabel):
        draft.rename(path)
    else:
        _flatten(draft, path)
    more = {"splits": counts} if holdout else {}
    return labels.summary | more | ({"multilabel": True} if in_lists else {})


def _schema(label: pa.DataType) -> pa.Schema:
    return pa.schema({"id": pa.int32(), "node": pa.string(), "label": label, "split": pa.string()})


def _held_out(rows: Labelled, share: float, seed: int) -> Labelled:
    """The test nodes are those that `optimize-qn --holdout` keeps back at the same share."""
    test, either = (Holdout(n * share, seed, []).splits_of_names(rows.names) > 0 for n in (1, 2))
    return rows._replace(splits=pa.array(SPLITS).take(either.astype(np.int8) + test))


def _flatten(draft: Path, path: Path) -> None:
    schema = _schema(pa.string())
    with (
        open_parquet(draft) as lists,
        path.open("wb") as file,
        pq.ParquetWriter(file, schema) as out,
    ):
        for table in map(lists.read_row_group, range(lists.num_row_groups)):
            out.write_table(table.set_column(2, "label", pc.list_flatten(table["label"])))

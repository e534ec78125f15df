"""`gemb evaluate` of a MODEL that was trained on labels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Graph
from stages.core.graph.labels import stored_labels
from stages.core.graph.model import Model
from stages.core.graph.seen import labels_were_seen, node_keys, seen_labels
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.scores.label_metrics import measure_outputs
from stages.core.storage.fields import Identity
from stages.core.tables.block import is_list
from stages.core.tables.classes import label_lists, several_labels
from stages.evaluate.report import reported


def evaluate_classes(
    model: Model, graph_path: Path | None, split: str, out: Path | None, job: Job
) -> Summary:
    """The labels are the graph's, if it is given and has any, and else the model's own copy."""
    holder, target = model.artifact, model.target
    assert target
    if graph_path:
        model.check_graph(graph := Graph.open(graph_path))
        holder = graph.artifact if "labels" in graph.artifact.files else holder

    seen = seen_labels(model)
    scored = (node_keys(model, nodes) for nodes, _ in stored_labels(holder.file("labels"), split))
    if count := sum(int(np.isin(keys, seen).sum()) for keys in scored):
        raise labels_were_seen(model, count)

    def as_kind(labels: pa.Array) -> pa.Array:
        """Another graph may have one label a node where the model's had several, or the reverse."""
        if target.kind == "lists" and not is_list(labels.type):
            return label_lists(labels, np.arange(len(labels)), len(labels))
        if target.kind != "lists" and is_list(labels.type):
            raise several_labels(str(holder.path), "keep one a node, as the model predicts one")
        return labels

    def measure() -> Summary:
        rows = 0

        def blocks() -> Iterator[tuple[np.ndarray, pa.Array]]:
            nonlocal rows
            for nodes, labels in stored_labels(holder.file("labels"), split):
                rows += len(nodes)
                yield target.outputs(model.scores(model.take(nodes))), as_kind(labels)
            if not rows:
                raise InputError(
                    f"{holder.path} has no labels of the split `{split}`: add some, or give `gemb "
                    "partition` --holdout-labels 0.2"
                )

        metrics = measure_outputs(blocks(), target.kind, target.classes, str(holder.path))
        return {**metrics, "rows": rows, "split": split}

    inputs = {"model": model.artifact.fingerprint, "labels": holder.files["labels"]["checksum"]}
    return reported(measure, out, Identity({"split": split}), inputs, job)

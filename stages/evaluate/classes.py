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
from stages.core.storage.fields import Identity
from stages.evaluate.metrics import measure_classes
from stages.evaluate.report import reported


def evaluate_classes(
    model: Model, graph_path: Path | None, split: str, out: Path | None, job: Job
) -> Summary:
    """The labels are the graph's, if it is given and has any, and else the model's own copy."""
    holder = model.artifact
    if graph_path:
        model.check_graph(graph := Graph.open(graph_path))
        holder = graph.artifact if "labels" in graph.artifact.files else holder

    seen = seen_labels(model)
    scored = (node_keys(model, nodes) for nodes, _ in stored_labels(holder.file("labels"), split))
    if count := sum(int(np.isin(keys, seen).sum()) for keys in scored):
        raise labels_were_seen(model, count)

    def measure() -> Summary:
        rows = 0

        def blocks() -> Iterator[tuple[np.ndarray, pa.Array]]:
            nonlocal rows
            for nodes, labels in stored_labels(holder.file("labels"), split):
                rows += len(nodes)
                yield model.log_probabilities(model.take(nodes)), labels
            if not rows:
                raise InputError(f"{holder.path} has no labels of the split `{split}`: add some")

        metrics = measure_classes(blocks(), model.classes, str(holder.path))
        return {**metrics, "rows": rows, "split": split}

    inputs = {"model": model.artifact.fingerprint, "labels": holder.files["labels"]["checksum"]}
    return reported(measure, out, Identity({"split": split}), inputs, job)

"""A model's best-connected nodes as a map, coloured by label where a graph gives one."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from stages.core.graph.labels import stored_labels
from stages.core.graph.model import Model
from stages.core.graph.options import SPLITS
from stages.core.runtime.memory import block_rows, blocks
from stages.core.storage.artifact import Artifact
from stages.core.tables.block import is_list
from stages.report import page
from stages.report.projection import project

_NODES = 1000
_COLOURS = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #bcbd22 #17becf"
_OTHER = "#aab4be"


def best_connected(model: Model) -> np.ndarray:
    """The nodes with the most edges, the best-connected first."""
    nodes, degrees = np.zeros(0, np.int64), np.zeros(0, np.int64)
    for start, stop in blocks(0, model.layout.nodes, block_rows(8)):
        block = model.degrees(start, stop)
        nodes, degrees = np.append(nodes, np.arange(start, stop)), np.append(degrees, block)
        best = np.argpartition(-degrees, min(_NODES, len(degrees) - 1))[:_NODES]
        nodes, degrees = nodes[best], degrees[best]
    return nodes[np.lexsort((nodes, -degrees))]


def _labels(model: Model, nodes: np.ndarray, others: list[Artifact]) -> dict[int, str]:
    for artifact in others:
        digest = artifact.meta.get("names_digest")
        if "labels" in artifact.files and digest == model.artifact.meta["names_digest"]:
            found: dict[int, str] = {}
            for split in SPLITS:
                for own, labels in stored_labels(artifact.file("labels"), split):
                    shown = np.isin(own, nodes)
                    if is_list((labels := labels.filter(shown)).type):
                        labels = pc.binary_join(labels, ", ")
                    found.update(zip(own[shown].tolist(), labels.to_pylist(), strict=True))
            return found
    if model.layout.types == 1:
        return {}
    types = model.layout.type_of(nodes)
    return {int(node): model.types.names[each] for node, each in zip(nodes, types, strict=True)}


def node_map(model: Model, others: list[Artifact]) -> str:
    nodes = best_connected(model)
    labels, names = _labels(model, nodes, others), model.names.shown(nodes)
    commonest = [label for label, _ in Counter(labels.values()).most_common()]
    legend = dict(zip(commonest, _COLOURS.split(), strict=False))
    vectors = model.without_bias(model.take(nodes))
    if model.is_labeller:
        vectors -= vectors.mean(axis=0)
    points, places = [], project(vectors)
    for node, name, (x, y) in zip(nodes.tolist(), names, places, strict=True):
        label = labels.get(node, "")
        points.append((x, y, legend.get(label, _OTHER), f"{name} ({label})" if label else name))
    caption = (
        f"The {len(nodes):,} best-connected nodes. Those with similar vectors lie close together "
        "(by t-SNE). Point at one for its name."
    )
    return page.paragraph(caption) + page.scatter(points, legend)

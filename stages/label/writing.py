"""The MODEL of `gemb label`: every node's scores, and what `embed` needs to compute them again."""

import numpy as np

from stages.core.graph.graph import VOCABULARY_FILES, Graph
from stages.core.graph.model import Model
from stages.core.graph.origin import origin_of
from stages.core.graph.seen import SEEN_LABELS, SeenEdges
from stages.core.runtime.job import Summary
from stages.core.storage.artifact import FileEntry
from stages.core.storage.npy import NpyWriter
from stages.core.storage.store import Output
from stages.families.common.model_writer import ModelWriter
from stages.families.common.record import Record
from stages.families.label.encoder import Encoder
from stages.families.label.inputs import Inputs
from stages.families.sage.layers import LAYER_FILES
from stages.label.search import Choice


def write_model(
    graph: Graph,
    choice: Choice,
    inputs: Inputs,
    encoder: Encoder | None,
    network: Model | None,
    output: Output,
    summary: Summary,
) -> Summary:
    labeller, space, source = choice.labeller, inputs.space, graph.artifact
    more = {
        **inputs.target.meta,
        "design": inputs.design.stored,
        "labeller": labeller.meta,
        "graph": origin_of(graph, output.path),
    }
    files = labeller.stage(output)
    for key in source.files.keys() & {*VOCABULARY_FILES, "labels", SEEN_LABELS}:
        files[key] = output.stage_copy(source, key)
    for key, array in encoder.arrays.items() if encoder else ():
        files[key] = output.stage_array(key, array)
    if labeller.reads("spectral"):
        files["spectral"] = _stage_table("spectral", inputs, output)
    if network and labeller.reads("sage"):
        more["sage"] = network.artifact.meta["settings"]
        keys = [key for key in network.artifact.files if key.startswith(LAYER_FILES)]
        files |= {key: output.stage_copy(network.artifact, key) for key in keys}
    writer = ModelWriter(output, source.meta, "label", "dot", {"dim": inputs.target.width}, more)
    files |= writer.write_vectors(space.map(choice.scores, space.all_rows))
    files |= writer.write_seen(SeenEdges.of_graph(graph), SeenEdges.stored_in(graph))
    return writer.finish(files, Record(), summary | {"in_memory": space.plan.resident})


def _stage_table(name: str, inputs: Inputs, output: Output) -> FileEntry:
    table, space = inputs.table(name), inputs.space
    with NpyWriter(output.work / f"{name}.npy", table.shape, np.float32) as writer:
        for rows in space.map(table.__getitem__, space.all_rows):
            writer.append(rows)
    return output.stage(f"{name}.npy", writer.checksum)

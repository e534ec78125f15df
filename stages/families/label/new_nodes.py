"""`gemb embed` with a model of `gemb label`: its tables, made again for the joined graph."""

from dataclasses import replace
from functools import partial

import numpy as np

from stages.core.graph.adjacency import Entries
from stages.core.graph.graph import Graph
from stages.core.graph.model import is_sound
from stages.core.graph.names import UNKNOWN
from stages.core.graph.target import Known
from stages.core.runtime.arrays import find
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.memory import block_rows
from stages.core.runtime.threads import open_team
from stages.core.storage.spill import Scratch
from stages.families.common.new_nodes.ends import relation_numbers
from stages.families.common.new_nodes.joined import Joined
from stages.families.common.passes.moments import unit_rows
from stages.families.common.propagation.workspace import Table, cut, open_workspace
from stages.families.label.design import Design
from stages.families.label.encoder import Encoder
from stages.families.label.hops import take_means
from stages.families.label.inputs import Inputs
from stages.families.label.labeller import Labeller
from stages.families.label.links import Links
from stages.families.registry import family_of


def apply_network(joined: Joined, scratch: Scratch, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Spreading reaches all of the graph, so every node is computed, however few are wanted."""
    model, graph, target = joined.model, joined.graph, joined.model.target
    assert graph and target
    design, labeller = Design(**model.artifact.meta["design"]), Labeller.of(model)
    if graph.undirected != model.undirected:
        raise InputError(
            f"only one of {graph.path} and the graph of {model.path} is undirected: give `gemb "
            "partition` the same flags for both"
        )
    links = Links(graph, job, joined.new.types, _added(joined, graph, design))
    numbers = _numbers_in_model(joined, graph)
    sources = {
        "features": partial(_features, joined),
        "spectral": partial(_spectral, joined, numbers),
        "sage": partial(_sage, joined, scratch, job),
    }
    plan = design.plan(joined.nodes, links.edges, target, 0, job.memory // 2)
    stored = scratch.reserve((joined.nodes, target.width), np.dtype(np.float32))
    with (
        open_team(job.threads) as team,
        open_workspace(joined.nodes, plan, team, scratch.folder) as space,
        np.errstate(all="ignore"),
    ):
        inputs = Inputs(design, target, links, space, sources, job.progress)
        trained = target.read(model.checked("labels"), "train", model.path)
        places, is_known = find(trained.nodes, numbers)
        nodes = np.flatnonzero(is_known)
        inputs.use_labels(Known(nodes, trained.values[places[nodes]]), numbers[nodes])
        blocks = cut(space.all_rows, plan.block_rows)
        for block, rows in zip(blocks, map(labeller.scores(inputs), blocks), strict=True):
            if not is_sound(rows):
                raise InputError("a score overflowed: give features on the scale of training")
            scratch.write(stored, rows, block.start)
        return scratch.mapped(stored), inputs.matrix("1").degrees[space.all_rows][:, 0] > 0


def _added(joined: Joined, graph: Graph, design: Design) -> Entries | None:
    if not (edges := joined.edges):
        return None
    relations = relation_numbers(graph, edges) if design.relations else np.zeros(len(edges), int)
    weights = edges.weights(graph.artifact.meta.get("mean_weight", 1.0))
    if "weights" not in graph.artifact.files:
        weights = np.ones(len(edges))
    kept = np.tile(~edges.is_low, 2)
    rows = np.append(relations, relations + graph.reverse_offset)
    ends = (
        each.ravel()[kept].astype(np.int32) for each in (joined.pairs, joined.pairs[::-1], rows)
    )
    nodes, neighbours, rows = ends
    return Entries(nodes, neighbours, rows, np.tile(weights, 2)[kept].astype(np.float32))


def _numbers_in_model(joined: Joined, graph: Graph) -> np.ndarray:
    """For each node, its number in the model, or `UNKNOWN`."""
    model, numbers = joined.model, np.full(joined.nodes, UNKNOWN, np.int32)
    if model.artifact.meta["names_digest"] == graph.artifact.meta["names_digest"]:
        numbers[: graph.layout.nodes] = np.arange(graph.layout.nodes)
    elif model.types == graph.types:
        for node_type, start, names in graph.names.batches():
            numbers[start : start + len(names)] = model.names.find(names, node_type)
        numbers[graph.layout.nodes :] = model.names.find(joined.new.names, joined.new.types)
    return numbers


def _features(joined: Joined, inputs: Inputs) -> Table:
    encoder = Encoder.stored(joined.model.read_whole)
    step = block_rows(4 * inputs.design.features)

    def rows_of(block: slice) -> np.ndarray:
        parts = (np.arange(each.start, each.stop) for each in cut(block, step))
        return np.vstack([encoder.encode(joined.features.of(nodes)) for nodes in parts])

    return inputs.space.filled(encoder.width, rows_of)


def _spectral(joined: Joined, numbers: np.ndarray, inputs: Inputs) -> Table:
    """A node that has no vector gets the mean direction of its neighbours."""
    stored = np.load(joined.model.checked("spectral"), mmap_mode="r")

    def rows_of(block: slice) -> np.ndarray:
        return stored[numbers[block].clip(0)] * (numbers[block, None] >= 0)

    def complete(block: slice, means: np.ndarray) -> None:
        own = given[block]
        table[block] = np.where(own.any(axis=1, keepdims=True), own, unit_rows(means))

    given, table = (
        inputs.space.filled(stored.shape[1], rows_of),
        inputs.space.new_table(stored.shape[1]),
    )
    take_means(inputs.matrix("1"), given, complete)
    return table


def _sage(joined: Joined, scratch: Scratch, job: Job, _inputs: Inputs) -> Table:
    apply = family_of("sage").apply_network
    assert apply
    return apply(replace(joined, wanted=np.arange(joined.nodes)), scratch, job)[0]

"""`gemb partition`: number the nodes, split the edges and sort them into buckets."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stages.core.graph.graph import Graph
from stages.core.graph.labels import Labels
from stages.core.graph.names import NodeNames
from stages.core.graph.node_tables import NodeTables
from stages.core.graph.node_types import NodeTypes
from stages.core.graph.reading import Reading
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import Artifact, digest_of, is_artifact
from stages.core.storage.fields import Identity
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output, open_output
from stages.core.tables.files import Opener
from stages.core.tables.table import SAMPLE_ROWS
from stages.core.tables.times import format_time
from stages.partition.attributes import Features
from stages.partition.bucketing import Bucketing
from stages.partition.disk import check_disk, likely_edges
from stages.partition.holdout import HashSplit, TimeSplit
from stages.partition.inputs import EdgeInputs
from stages.partition.label_file import write_labels
from stages.partition.node_details import NodeDetails
from stages.partition.nodes import Nodes, number_nodes, plan_layout
from stages.partition.numbering import Numbering
from stages.partition.options import PartitionOptions
from stages.partition.overlap import span_of
from stages.partition.reading import EdgeReader
from stages.partition.sources import Given, Sources
from stages.partition.structure import Structure

_THREAD_MEMORY = 128 << 20
# A block of text swells this much while its names are hashed and sorted.
_BLOCK_SWELL = 40
# The types of `--nodes`, before it is known which of them the edges use.
_TYPES_TO_COME = NodeTypes((), shared_names=True)


def partition(given: Given, out: Path, options: PartitionOptions, job: Job) -> Summary:
    """`given` has the paths for train, or else the flags for edges, and any others.

    Those are valid, test, nodes, features and labels.
    """
    sources = Sources.of(given, out, options)
    tables = [path for path in sources.paths if not is_artifact(path)]
    Opener(options.text).warn_of_idle_flags(tables, job.progress)
    _stop_if_strict(options, job.progress)
    identity = Identity.of(options, memory=job.memory_flag, file_types=sources.file_types)
    with open_output(out, "graph", identity, sources.fingerprints, job) as output:
        if reused := output.reuse(partial(_is_same, output, options, job)):
            _stop_if_strict(options, job.progress)
            return reused
        return _build(sources, output, options, job)


def _is_same(output: Output, options: PartitionOptions, job: Job, earlier: Artifact) -> bool:
    """`--memory` counts only by the partitions that it leads to."""
    graph = Graph(earlier)
    # An earlier release, which kept no such record, may have misread the files.
    if "reading" not in earlier.meta or not output.matches(earlier, ("memory",)):
        return False
    # Or it may have passed over the times, without a word of why.
    has_column = "time" in earlier.summary["columns"].values()
    if has_column and not (graph.has_times() or "times_left_out" in earlier.summary):
        return False
    cut = partial(plan_layout, graph.layout.sizes, graph.types.named, options, job.memory)
    return output.matches(earlier) or cut() == graph.layout


def _stop_if_strict(options: PartitionOptions, progress: Progress) -> None:
    if options.strict and progress.warnings:
        raise InputError(f"{'; '.join(progress.warnings)} (an error under --strict)")


def _build(sources: Sources, output: Output, options: PartitionOptions, job: Job) -> Summary:
    threads = max(1, min(job.threads, job.memory // _THREAD_MEMORY))
    share = max(job.memory // (2 * threads), _THREAD_MEMORY // 4)
    # Sorting stays quick while it works in the processor's caches, so more memory goes unused.
    budget, block_bytes = min(share, 128 << 20), min(share // _BLOCK_SWELL, 8 << 20)
    progress, work, seed = job.progress, output.work, options.seed
    progress.note(
        f"plan: {threads} thread(s), at most {format_size(job.memory)} of memory, and scratch "
        f"files in {output.scratch}"
    )
    with closing(Scratch(output.scratch)) as scratch, open_team(threads) as team:
        inputs = EdgeInputs(sources, options, block_bytes, progress)
        options = inputs.options
        check_disk(output, inputs, likely := likely_edges(inputs), is_spilled=False)
        may_look_up = options.min_weight is not None
        numbering = Numbering(
            scratch, inputs.name_spaces, seed, job.memory // 2, likely, may_look_up
        )
        reader = EdgeReader(inputs, numbering, scratch, progress)
        # A fault in a table of nodes shows at once, unless the edges must tell of their types
        # first, or are so few that their names can tell which column is the node.
        if edges_first := inputs.has_type_columns or len(inputs.first.sample("head")) < SAMPLE_ROWS:
            reader.read(team)
        tables, details, labels, features = _read_node_tables(reader, scratch, progress)
        if not edges_first:
            reader.read(team)
        _stop_if_strict(options, progress)
        check_disk(output, inputs, reader.edges, is_spilled=True)

        nodes = number_nodes(reader, details, work / "nodes.parquet", team, budget, job.memory)
        names, relations = nodes.names, sorted(reader.relations)
        with (work / "relations.parquet").open("wb") as file:
            pq.write_table(pa.table({"relation": relations}), file)

        edges = Bucketing(reader, names.layout, pa.array(relations), scratch, job.memory)
        edges.spill(team, progress)
        structure = Structure(reader, edges, names, progress)
        structure.check()
        checksums = edges.write(work, team, budget, progress)
        if not edges.counts["train"]:
            remedy = "lower --holdout, or drop it" if options.holdout else "hold out fewer"
            raise InputError(f"every edge is held out, and none is left to train on: {remedy}")
        if edges.weighted and not edges.weight_sum:
            raise InputError("every weight is 0: skip the column with --columns, like head,tail,_")
        _note_held_out(edges, progress)
        summary = _summary(reader, edges, structure) | (details.summary if details else {})
        if "times.npy" in checksums:
            first, last = map(format_time, span_of(work / "times.npy"))
            summary["times"] = {"first": first, "last": last}
        elif "time" in reader.columns.values():
            summary["times_left_out"] = reader.dating.fault
        written = ["nodes.parquet", "relations.parquet", *checksums]
        if features:
            files, summary["features"] = features.write(work, names, edges.degrees, budget)
            written += files
        if labels:
            written.append("labels.parquet")
            summary["labels"] = write_labels(
                labels, work / written[-1], names, options, budget, progress
            )
            summary |= {"other_splits": sorted(labels.other_splits)} if labels.other_splits else {}
        if options.text.drop_incomplete:
            summary["incomplete_rows"] = (
                reader.counts["incomplete_rows"] + tables.incomplete.total()
            )
    if untrained := summary["untrained_nodes"]:
        progress.note(
            f"{untrained} node(s) have no training edge; the {sum(edges.unseen.values())} "
            "held-out edge(s) that touch them are kept and ranked all the same"
        )
    _stop_if_strict(options, progress)
    entries = {Path(name).stem: output.stage(name, checksums.get(name)) for name in written}
    meta = _meta(nodes, relations, edges, options, untrained)
    meta["reading"] = Reading(
        options.text,
        inputs.schemas,
        options.feature_columns,
        options.label_columns,
        features.titles if features else [],
        inputs.events,
        options.time_format,
        reader.dating.date_order,
    ).stored
    if features:
        seen_files, seen_meta = features.stage_seen(output)
        entries, meta = entries | seen_files, meta | seen_meta
        meta |= {"label_columns": features.left_out} if features.left_out else {}
    meta |= {"sparse_features": True} if "sparse" in summary.get("features", ()) else {}
    meta |= {"label_lists": True} if "multilabel" in summary.get("labels", ()) else {}
    return output.commit(entries, meta, summary)


def _read_node_tables(
    reader: EdgeReader, scratch: Scratch, progress: Progress
) -> tuple[NodeTables, NodeDetails | None, Labels | None, Features | None]:
    inputs, numbering, known = reader.inputs, reader.numbering, reader.known_names()
    sources, options = inputs.sources, inputs.options
    count_known = None if known is None else lambda names: pc.is_in(names, known).true_count
    reading = Reading(options.text, inputs.schemas)
    tables = NodeTables(numbering.types, reading, count_known=count_known)
    details = labels = features = None
    if sources.nodes:
        details = NodeDetails(
            sources.nodes,
            replace(tables, block_bytes=inputs.block_bytes),
            scratch,
            options.seed,
            progress,
        )
        tables = tables if tables.types.named else replace(tables, types=_TYPES_TO_COME)
    if sources.labels:
        by_spec = groupby(sources.labels, lambda source: source.columns)
        given = [([each.given for each in own], spec) for spec, own in by_spec]
        labels = Labels(given, tables, scratch, options.seed, "lists")
    if sources.features:
        features = Features(sources.features, labels, tables, options.seed, numbering, scratch)
    return tables, details, labels, features


def _summary(reader: EdgeReader, edges: Bucketing, structure: Structure) -> Summary:
    options, layout, types = reader.inputs.options, structure.names.layout, structure.names.types
    sizes = dict(zip(types.names, layout.sizes, strict=True))
    summary = {
        "nodes": layout.nodes,
        "sides": sizes if types.are_sides else None,
        "types": sizes if types.named else None,
        "relations": len(reader.relations),
        "edges": edges.counts,
        "split_by": options.split_by if edges.split else None,
        "held_out_from": edges.split.summary if isinstance(edges.split, TimeSplit) else None,
        "held_out_share": edges.split.share if isinstance(edges.split, HashSplit) else None,
        "partitions": layout.partitions,
        "columns": {
            name: role
            for name, role in reader.columns.items()
            if role != "weight" or edges.weighted
        },
        "below_min_weight": None if options.min_weight is None else reader.below_min_weight.total(),
        "zero_weight_events": reader.counts.get("zero_weight_events"),
        "duplicate_edges": sum(edges.duplicates.values()),
        "self_loops": edges.self_loops,
        "edges_with_unseen_nodes": edges.unseen,
        "held_out_in_train": 0 if edges.taken_out else sum(edges.in_train.values()),
        "taken_out_of_train": edges.taken_out or None,
        "held_out_zero_weights": edges.held_out_zero_weights,
        "untrained_nodes": int((edges.degrees == 0).sum()),
        "skipped_lines": reader.counts["skipped_lines"],
        "possible_headers": structure.possible_headers,
        "literals_left_out": reader.counts.get("literals_left_out"),
    }
    return {key: value for key, value in summary.items() if value is not None}


def _meta(
    nodes: Nodes, relations: list[str], edges: Bucketing, options: PartitionOptions, untrained: int
) -> dict[str, Any]:
    layout, types = nodes.names.layout, nodes.names.types
    digested = [nodes.digest, layout.sizes, relations, *(types.names if types.named else ())]
    return {
        "sides": layout.sizes,
        **({"types": _types_meta(nodes.names, edges)} if types.named else {}),
        **({"integer_names": nodes.integers} if any(nodes.integers) else {}),
        "partitions": layout.partitions,
        "relations": len(relations),
        "undirected": bool(options.undirected),
        "name_seed": options.seed,
        "names_digest": digest_of(digested),
        "untrained_nodes": untrained,
        "mean_weight": edges.weight_sum / edges.counts["train"] if edges.weighted else 1.0,
    }


def _types_meta(names: NodeNames, edges: Bucketing) -> dict[str, Any]:
    ranges = map(names.layout.type_range, range(names.layout.types))
    return {
        "names": names.types.names,
        "shared_names": names.types.shared_names,
        "resident": names.layout.resident,
        "signatures": sorted(edges.signatures),
        "degrees": [int(edges.degrees[start:stop].sum()) for start, stop in ranges],
    }


def _note_held_out(edges: Bucketing, progress: Progress) -> None:
    fate = "were among the training edges too, and do not train"
    if not edges.taken_out:
        fate = "repeat an earlier event, and are ranked all the same"
    for split, count in edges.in_train.items():
        if count:
            progress.note(f"{count} of the {edges.counts[split]} edges of {split} {fate}")
    if count := edges.held_out_zero_weights:
        progress.note(f"{count} held-out row(s) weigh nothing, and so are no edges")

"""`gemb partition`: number the nodes, split the edges and sort them into buckets."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stages.core.graph.budget import default_dim, plan_partitions
from stages.core.graph.graph import SPLITS
from stages.core.graph.labels import Labels
from stages.core.graph.layout import Layout
from stages.core.graph.model import Model
from stages.core.graph.names import NodeNames
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import digest_of, is_artifact
from stages.core.storage.fields import Identity
from stages.core.storage.spill import Scratch
from stages.core.storage.store import Output, open_output
from stages.core.tables.files import fingerprint, is_parquet, list_files
from stages.partition.attributes import Features, write_labels
from stages.partition.bucketing import Bucketing
from stages.partition.feature_files import names_beside
from stages.partition.inputs import EdgeInputs
from stages.partition.numbering import Numbering
from stages.partition.options import PartitionOptions
from stages.partition.reading import EdgeReader
from stages.partition.structure import Structure

_STORED_OPTIONS = """holdout columns text.delimiter text.header text.comments text.quotes
    text.skip_lines text.format undirected bipartite partitions dim seed strict"""
_LATER_KEYS = ("columns", "held_out_in_train", "held_out_zero_weights")
_THREAD_MEMORY = 128 << 20
# A block of text swells this much while its names are hashed and sorted.
_BLOCK_SWELL = 40
# A degree, a mark for the ends that it was met at, and the masks that count both.
_NODE_BYTES = 8


def partition(
    sources: dict[str, list[Path]], out: Path, options: PartitionOptions, job: Job
) -> Summary:
    """`sources` gives the paths for train and, if any, for valid, test, features and labels."""
    sources = {role: sources.get(role, []) for role in (*SPLITS, "features", "labels")}
    _check(sources, out, options)
    models = [path for path in sources["features"] if is_artifact(path)]
    files = {
        role: list_files(each for each in paths if role != "features" or not models)
        for role, paths in sources.items()
    }
    files["features"] += [names for path in files["features"][:1] for names in names_beside(path)]
    inputs: dict[str, object] = {role: fingerprint(paths) for role, paths in files.items() if paths}
    if models:
        files["features"], inputs["features"] = models, Model.open(models[0]).artifact.fingerprint
    if all(is_parquet(path) for split in SPLITS for path in files[split]):
        job.progress.no_effect("on Parquet files", **options.text.flags)
    if options.partitions:
        job.progress.no_effect("with --partitions", dim=options.dim)
    _stop_if_strict(options, job.progress)
    # `--strict` changes no graph, so it is no part of what was asked for.
    identity = Identity.of(replace(options, strict=False), _STORED_OPTIONS, memory=job.memory_flag)
    with open_output(out, "graph", identity, inputs, job) as output:
        earlier = output.earlier()
        # A graph from before there were checks cannot vouch for its input.
        unchecked = options.strict and earlier and "columns" not in earlier.summary
        if not unchecked and (reused := output.reuse()):
            _stop_if_strict(options, job.progress)
            return {**reused, **{key: reused.get(key) for key in _LATER_KEYS}}
        return _build(sources, files, output, options, job)


def _stop_if_strict(options: PartitionOptions, progress: Progress) -> None:
    if options.strict and progress.warnings:
        raise InputError(f"{'; '.join(progress.warnings)} (an error under --strict)")


def _check(sources: dict[str, list[Path]], out: Path, options: PartitionOptions) -> None:
    if not sources["train"]:
        raise InputError("there is no file of training edges: give one")
    if options.holdout and (sources["valid"] or sources["test"]):
        raise InputError("--holdout makes the splits itself: drop it, or drop --valid and --test")
    paths = [path for each in sources.values() for path in each]
    if paths.count(Path("-")) > 1:
        raise InputError("standard input (-) can be read once: put the other input in a file")
    for path in paths:
        if path.is_dir() and out.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{out} lies in the input {path}: give another --out")


def _build(
    sources: dict[str, list[Path]],
    files: dict[str, list[Path]],
    output: Output,
    options: PartitionOptions,
    job: Job,
) -> Summary:
    threads = max(1, min(job.threads, job.memory // _THREAD_MEMORY))
    share = max(job.memory // (2 * threads), _THREAD_MEMORY // 4)
    # Sorting stays quick while it works in the processor's caches, so more memory goes unused.
    budget = min(share, 128 << 20)
    progress, work = job.progress, output.work
    progress.note(
        f"plan: {threads} thread(s), at most {format_size(job.memory)} of memory, and scratch "
        f"files of up to 4 times the edges' text in {output.scratch}"
    )
    with closing(Scratch(output.scratch)) as scratch, open_team(threads) as team:
        inputs = EdgeInputs(sources, files, options, min(share // _BLOCK_SWELL, 8 << 20), progress)
        options = inputs.options
        numbering = Numbering(scratch, options.types, options.seed)
        reader = EdgeReader(inputs, numbering, scratch, progress)
        features = labels = None
        if files["features"]:
            features = Features(files["features"], options, numbering, scratch)
        if files["labels"]:
            labels = Labels(files["labels"], scratch, options.types, options.seed)
        reader.read(team)
        _stop_if_strict(options, progress)

        sides, nodes_digest = numbering.assign(work / "nodes.parquet", team, budget, progress)
        layout = _plan_layout(sides, options, job.memory)
        relations = sorted(reader.relations)
        with (work / "relations.parquet").open("wb") as file:
            pq.write_table(pa.table({"relation": relations}), file)
        names = NodeNames(work / "nodes.parquet", layout, options.types, options.seed)

        edges = Bucketing(reader, layout, pa.array(relations), scratch)
        edges.spill(team, progress)
        structure = Structure(reader, edges, names, progress)
        structure.check()
        if not edges.counts["train"]:
            raise InputError("--holdout left no edge to train on: lower it, or drop it")
        checksums = edges.write(work, team, budget, progress)
        if edges.weighted and not edges.weight_sum:
            raise InputError("every weight is 0: skip the column with --columns, like head,tail,_")
        _warn_of_held_out(edges, progress)
        joined, written = {}, ["nodes.parquet", "relations.parquet", *checksums]
        if features:
            written.append("features.npy")
            joined["features"] = features.write(work / written[-1], names, edges.degrees, budget)
        if labels:
            written.append("labels.parquet")
            joined["labels"] = write_labels(labels, work / written[-1], names, budget)

    summary = {
        "nodes": layout.nodes,
        **({"sides": {"head": sides[0], "tail": sides[1]}} if options.bipartite else {}),
        "relations": len(relations),
        "edges": edges.counts,
        "partitions": layout.partitions,
        "columns": {
            name: role
            for name, role in reader.columns.items()
            if role != "weight" or edges.weighted
        },
        "duplicate_edges": edges.duplicates,
        "self_loops": edges.self_loops,
        "edges_with_unseen_nodes": edges.unseen,
        "held_out_in_train": sum(edges.in_train.values()),
        "held_out_zero_weights": edges.held_out_zero_weights,
        "untrained_nodes": int((edges.degrees == 0).sum()),
        "skipped_lines": reader.skipped_lines,
        "possible_headers": structure.possible_headers,
        **({} if reader.literals is None else {"literals_left_out": reader.literals}),
        **joined,
    }
    meta = {
        "sides": sides,
        "partitions": layout.partitions,
        "relations": len(relations),
        "undirected": options.undirected,
        "name_seed": options.seed,
        "names_digest": digest_of([nodes_digest, sides, relations]),
        "untrained_nodes": summary["untrained_nodes"],
        "mean_weight": edges.weight_sum / edges.counts["train"] if edges.weighted else 1.0,
    }
    if untrained := summary["untrained_nodes"]:
        progress.note(
            f"{untrained} node(s) have no training edge; the {sum(edges.unseen.values())} "
            "held-out edge(s) that touch them are kept and ranked all the same"
        )
    _stop_if_strict(options, progress)
    entries = {Path(name).stem: output.stage(name, checksums.get(name)) for name in written}
    return output.commit(entries, meta, summary)


def _warn_of_held_out(edges: Bucketing, progress: Progress) -> None:
    for split, count in edges.in_train.items():
        if count:
            progress.warn(
                f"{count} of the {edges.counts[split]} edges of --{split} also train, so their "
                "ranks will flatter the model: remove them from one of the files"
            )
    if edges.held_out_zero_weights:
        progress.warn(
            f"{edges.held_out_zero_weights} held-out edge(s) have the weight 0, and will be ranked "
            "as true edges: if they are false ones, remove them from the files"
        )


def _plan_layout(sides: tuple[int, ...], options: PartitionOptions, memory: int) -> Layout:
    nodes = sum(sides)
    if (need := _NODE_BYTES * nodes) > max(memory, 256 << 20):
        raise InputError(
            f"counting the degrees of {nodes} nodes needs --memory {format_size(need)}"
        )
    if options.partitions and options.partitions > nodes:
        raise InputError(f"--partitions {options.partitions} is more than the {nodes} nodes")
    dim = options.dim or default_dim(nodes)
    return Layout(sides, options.partitions or plan_partitions(sides, dim, memory))

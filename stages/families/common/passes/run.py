"""Run a method's passes from the last checkpoint, and write an ordinary MODEL."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.graph.graph import VOCABULARY_FILES, Graph
from stages.core.graph.seen import SeenEdges
from stages.core.graph.stored_features import has_features
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.resuming import Goal
from stages.core.storage.store import Output
from stages.families.common.earlier_run import EarlierRun
from stages.families.common.earlier_vectors import EarlierVectors
from stages.families.common.model_writer import ModelWriter
from stages.families.common.passes import checkpoints
from stages.families.common.passes.alignment import load_earlier, nearest_rotation
from stages.families.common.passes.method import Method
from stages.families.common.propagation.plan import Plan
from stages.families.common.propagation.workspace import Table
from stages.families.common.record import Record
from stages.families.common.trained import linked_nodes


class Start:
    """What a run is made from. `dim` is that of `--dim` or of `--init`, if either is given."""

    def __init__(
        self, model: str, graph: Path | None, init: Path | None, dim: int | None, job: Job
    ) -> None:
        if not graph:
            raise InputError(f"--model {model} needs a GRAPH: give the --out of `gemb partition`")
        self.graph, self.dim = Graph.open(graph), dim
        self.inputs: dict[str, Any] = {"graph": self.graph.artifact.fingerprint}
        self.init = EarlierVectors(init, self.graph) if init else None
        if self.init:
            if dim not in (None, self.init.dim):
                raise InputError(
                    f"--init {init} has dim {self.init.dim}, not {dim}: drop --dim, or drop --init"
                )
            self.inputs["init"], self.dim = self.init.fingerprint, self.init.dim
        if has_features(self.graph):
            job.progress.warn(
                f"the features of {graph} are not used: see `gemb label` and --model sage"
            )

    def earlier_run(self, output: Output) -> EarlierRun:
        chosen = ("graph",) if self.graph.artifact.manifest["options"]["partitions"] else ()
        return EarlierRun(output, self.graph, chosen)


def announce(writer: ModelWriter, plan: Plan, disk_bytes: int, job: Job) -> None:
    """`disk_bytes` are those of the checkpoints and the model."""
    writer.output.check_disk_space(disk_bytes, "lower --dim", plan.scratch_bytes)
    where = "in memory" if plan.resident else f"through {format_size(plan.scratch_bytes)} of disk"
    job.progress.note(f"plan: {writer.model}, dim {writer.settings['dim']}, {where}")


def run(method: Method, start: Start, writer: ModelWriter, job: Job) -> Summary:
    graph, output, clock = start.graph, writer.output, Clock(job)
    earlier, matches = None, None
    if start.init:
        earlier, matches = load_earlier(start.init, method.space, output.scratch, job.memory)
    record = _resume(method, writer, start.earlier_run(output))
    record.init = matches
    # From here a signal waits for a checkpoint, or for the last commit.
    with job.stop.deferred():
        _run_passes(method, record, writer, clock)
        found = method.finish()
        files = _write_rows(method, earlier, writer)
        files |= {key: output.stage_copy(graph.artifact, key) for key in VOCABULARY_FILES}
        files |= writer.write_trained(graph, linked_nodes(graph))
        # `--init` only rotates the vectors, so what it has seen changes no score.
        files |= writer.write_seen(SeenEdges.of_graph(graph, progress=job.progress))
        summary = {
            "passes": record.step,
            "in_memory": method.space.plan.resident,
            "train_seconds": record.train_seconds,
            **found,
            **({"init": matches} if matches else {}),
        }
        return writer.finish(files, record, summary)


def _resume(method: Method, writer: ModelWriter, earlier_run: EarlierRun) -> Record:
    def is_own(earlier: Artifact) -> bool:
        is_same = earlier_run.matches(earlier) and earlier.meta["settings"] == writer.settings
        # A finished model lacks the tables.
        return is_same and not earlier.is_finished

    goal = Goal(len(method.passes()), "passes", lambda earlier: earlier.meta["record"]["step"])
    if not (checkpoint := writer.output.resume(goal, is_own)):
        return Record()
    checkpoints.restore(method, checkpoint)
    return Record(**checkpoint.meta["record"])


def _run_passes(method: Method, record: Record, writer: ModelWriter, clock: Clock) -> None:
    passes = method.passes()
    for run_pass in passes[record.step :]:
        started = time.monotonic()
        run_pass()
        record.step += 1
        record.train_seconds += time.monotonic() - started
        clock.job.progress.advance("factorising", record.step, len(passes), "passes")
        if clock.checkpoint_due:
            writer.checkpoint(checkpoints.save(method, writer.output), record)
            clock.checkpoint_saved()


def _write_rows(method: Method, earlier: Table | None, writer: ModelWriter) -> dict[str, FileEntry]:
    rotation = None if earlier is None else nearest_rotation(method, earlier)

    def vectors(block: slice) -> np.ndarray:
        return method.vectors(block) if rotation is None else method.vectors(block) @ rotation

    files = checkpoints.stage_tables(method.kept_tables(rotation), method, writer.output)
    return files | writer.write_vectors(method.space.map(vectors, method.space.all_rows))

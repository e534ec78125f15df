"""`train-embeddings --model spectral`: run the method's passes, and write an ordinary MODEL."""

import time
from pathlib import Path

import numpy as np

from stages.core.graph.graph import VOCABULARY_FILES, Graph
from stages.core.graph.origin import origin_of
from stages.core.graph.seen import SeenEdges
from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import open_team
from stages.core.runtime.units import format_size
from stages.core.storage.artifact import Artifact, FileEntry
from stages.core.storage.fields import Identity, as_stored, spell_out
from stages.core.storage.resuming import Goal
from stages.core.storage.store import Output, open_output
from stages.families.common.earlier_run import EarlierRun
from stages.families.common.earlier_vectors import EarlierVectors
from stages.families.common.model_writer import ModelWriter
from stages.families.common.propagation.plan import Plan
from stages.families.common.propagation.workspace import Table
from stages.families.common.record import Record
from stages.families.common.trained import linked_nodes
from stages.families.spectral import checkpoints
from stages.families.spectral.alignment import load_earlier, nearest_rotation
from stages.families.spectral.factorise import method_for, open_method, plan_for
from stages.families.spectral.method import Method
from stages.families.spectral.options import SpectralOptions
from stages.families.spectral.settings import STORED_SETTINGS, Settings, resolve
from stages.families.spectral.sides import has_direction, sides_of


def train(graph_path: Path | None, out: Path, options: SpectralOptions, job: Job) -> Summary:
    if not graph_path:
        raise InputError("--model spectral needs a GRAPH: give the --out of `gemb partition`")
    graph = Graph.open(graph_path)
    inputs, dim = {"graph": graph.artifact.fingerprint}, options.dim
    init = EarlierVectors(options.init, graph) if options.init else None
    if init:
        if dim not in (None, init.dim):
            raise InputError(
                f"--init {options.init} has dim {init.dim}, not {dim}: drop --dim, or drop --init"
            )
        inputs["init"], dim = init.fingerprint, init.dim
    settings = resolve(graph, dim, options.seed)
    if "features" in graph.artifact.files:
        job.progress.warn(
            f"the features of {graph.path} are not used: only --model sage reads them"
        )
    with open_output(out, "model", Identity.of(options), inputs, job) as output:
        chosen = ("graph",) if graph.artifact.manifest["options"]["partitions"] else ()
        earlier_run = EarlierRun(output, graph, chosen)
        if stored := earlier_run.reuse():
            return stored
        if not options.ignore_direction and has_direction(graph):
            raise InputError(
                f"--model spectral takes each edge both ways, and {graph.path} is directed: give "
                "`gemb partition` --undirected, or give --ignore-direction, or drop --model to "
                "keep the direction"
            )
        return _train(graph, settings, init, earlier_run, job)


def _train(
    graph: Graph, settings: Settings, init: EarlierVectors | None, earlier_run: EarlierRun, job: Job
) -> Summary:
    clock, output = Clock(job), earlier_run.output
    plan = plan_for(graph, settings.dim, job.memory, more_tables=1 if init else 0)
    _announce(graph, settings, plan, output, job)
    stored = as_stored(spell_out(settings, STORED_SETTINGS))
    items = sides.items if (sides := sides_of(graph)) else []
    more = {
        "item_types": graph.layout.type_of(np.array([each.start for each in items])).tolist(),
        "graph": origin_of(graph, output.path),
    }
    writer = ModelWriter(output, graph.artifact.meta, "spectral", "dot", stored, more)
    with (
        open_team(job.threads) as team,
        open_method(graph, settings, plan, team, output.scratch, job) as method,
    ):
        earlier, matches = (
            load_earlier(init, method.space, output.scratch, job.memory) if init else (None, None)
        )
        record = _resume(method, writer, earlier_run)
        record.init = matches
        # From here a signal waits for a checkpoint, or for the last commit.
        with job.stop.deferred():
            _run_passes(method, record, writer, clock)
            files = _write_rows(method, earlier, writer)
            files |= {key: output.stage_copy(graph.artifact, key) for key in VOCABULARY_FILES}
            files |= writer.write_trained(graph, linked_nodes(graph))
            # `--init` only rotates the vectors, so what it has seen changes no score.
            files |= writer.write_seen(SeenEdges.of_graph(graph))
            summary = {
                "passes": record.step,
                "in_memory": plan.resident,
                "train_seconds": record.train_seconds,
                **({"init": matches} if matches else {}),
            }
            return writer.finish(files, record, summary)


def _announce(graph: Graph, settings: Settings, plan: Plan, output: Output, job: Job) -> None:
    model_bytes = 4 * graph.layout.nodes * settings.dim
    # The last checkpoint stays until the next one, or the model, is whole.
    need = 2 * method_for(graph).table_count * model_bytes
    output.check_disk_space(need + (0 if job.temp_dir else plan.scratch_bytes), "lower --dim")
    where = "in memory" if plan.resident else f"through {format_size(plan.scratch_bytes)} of disk"
    job.progress.note(f"plan: spectral, dim {settings.dim}, {where}")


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

    arrays = method.kept_arrays(rotation)
    files = {key: writer.output.stage_array(key, array) for key, array in arrays.items()}
    return files | writer.write_vectors(method.space.map(vectors, method.space.all_rows))

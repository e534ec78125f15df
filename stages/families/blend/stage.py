"""`train-embeddings --model blend`."""

from pathlib import Path

from stages.core.graph.origin import origin_of
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import open_team
from stages.core.storage.fields import Identity, as_stored, spell_out
from stages.core.storage.store import open_output
from stages.families.blend.holdback import is_split_at_random
from stages.families.blend.method import Blend
from stages.families.blend.options import BlendOptions
from stages.families.blend.plan import plan_for
from stages.families.blend.settings import BIAS_FLOATS, STORED_SETTINGS, resolve, sides_of
from stages.families.common.model_writer import ModelWriter
from stages.families.common.passes.run import Start, announce, run
from stages.families.common.propagation.workspace import open_workspace


def train(path: Path | None, out: Path, options: BlendOptions, job: Job) -> Summary:
    start = Start(options.model, path, options.init, options.dim, job)
    graph = start.graph
    settings, recency = resolve(graph, start.dim, options.seed, options.half_life)
    with open_output(out, "model", Identity.of(options), start.inputs, job) as output:
        if stored := start.earlier_run(output).reuse():
            return stored
        if recency and is_split_at_random(graph):
            job.progress.note(
                f"{graph.path} holds out edges of any time, so the model is fitted to find such "
                "edges: to foresee what comes next, give `gemb partition` --split-by time"
            )
        plan = plan_for(graph, settings, job.memory, start.init is not None)
        more = {"bias_floats": BIAS_FLOATS, "graph": origin_of(graph, output.path)}
        stored = as_stored(spell_out(settings, STORED_SETTINGS))
        writer = ModelWriter(output, graph.artifact.meta, "blend", "dot", stored, more)
        # A checkpoint has two rows an item, and stays until the next one or the model is whole.
        items = sides_of(graph)[1]
        rows = graph.layout.nodes + 3 * (items.stop - items.start)
        announce(writer, plan.tables, 4 * rows * settings.dim, job)
        with (
            open_team(job.threads) as team,
            open_workspace(graph.layout.nodes, plan.tables, team, output.scratch) as space,
        ):
            method = Blend(graph, settings, recency, plan, space, output.scratch, job)
            return run(method, start, writer, job)

"""`train-embeddings --model spectral`."""

from pathlib import Path

import numpy as np

from stages.core.graph.origin import origin_of
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import open_team
from stages.core.storage.fields import Identity, as_stored, spell_out
from stages.core.storage.store import Output, open_output
from stages.families.common.model_writer import ModelWriter
from stages.families.common.passes.run import Start, announce, run
from stages.families.spectral.factorise import method_for, open_method, plan_for
from stages.families.spectral.options import SpectralOptions
from stages.families.spectral.settings import STORED_SETTINGS, Settings, resolve
from stages.families.spectral.sides import check_relations, has_direction, sides_of


def train(graph: Path | None, out: Path, options: SpectralOptions, job: Job) -> Summary:
    start = Start(options.model, graph, options.init, options.dim, job)
    if not options.ignore_relations:
        check_relations(start.graph)
    settings = resolve(start.graph, start.dim, options.seed)
    with open_output(out, "model", Identity.of(options), start.inputs, job) as output:
        if stored := start.earlier_run(output).reuse():
            return stored
        if not options.ignore_direction and has_direction(start.graph):
            raise InputError(
                f"--model spectral takes each edge both ways, and {graph} is directed: give "
                "`gemb partition` --undirected, or give --ignore-direction, or drop --model to "
                "keep the direction"
            )
        return _train(start, settings, output, job)


def _train(start: Start, settings: Settings, output: Output, job: Job) -> Summary:
    graph = start.graph
    plan = plan_for(graph, settings.dim, job.memory, more_tables=1 if start.init else 0)
    stored = as_stored(spell_out(settings, STORED_SETTINGS))
    items = sides.items if (sides := sides_of(graph)) else []
    more = {
        "item_types": graph.layout.type_of(np.array([each.start for each in items])).tolist(),
        "graph": origin_of(graph, output.path),
    }
    writer = ModelWriter(output, graph.artifact.meta, "spectral", "dot", stored, more)
    # The last checkpoint stays until the next one, or the model, is whole.
    tables = 2 * method_for(graph).table_count
    announce(writer, plan, tables * 4 * graph.layout.nodes * settings.dim, job)
    with (
        open_team(job.threads) as team,
        open_method(graph, settings, plan, team, output.scratch, job) as method,
    ):
        return run(method, start, writer, job)

"""`gemb train-embeddings`: hand the run to its model's family."""

from pathlib import Path
from typing import Any

from stages.core.graph.graph import Graph
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.options import bind, flags_of, refuse
from stages.families.common.options import TrainOptions
from stages.families.registry import default_model, family_of, implied_model


def train_embeddings(
    graph: Path | None,
    out: Path,
    options: TrainOptions,
    job: Job,
    group: ProcessGroup | Launch = ALONE,
) -> Summary:
    """Only rank 0's summary says anything."""
    if graph and group.size == 1 and not options.model:
        options = _by_graph(graph, options)
    family = family_of(options.model)
    assert family.train
    if family.trains_on_ranks:
        return family.train(graph, out, options, job, group)
    if isinstance(group, ProcessGroup) and not group.leads:
        return job.result({})
    if group.size > 1:
        job.progress.no_effect(f"on --model {options.model}, which trains alone", workers=True)
    return family.train(graph, out, options, job)


def _by_graph(graph: Path, options: TrainOptions) -> TrainOptions:
    """The graph's default model, unless a flag asks for gradient training."""
    shared = {"dim": options.dim, "seed": options.seed}
    if options != make_options(shared):
        return options
    return make_options({**shared, "model": default_model(Graph.open(graph), options.dim)})


def make_options(flags: dict[str, Any]) -> TrainOptions:
    """The options of the family that `flags` ask for. None stands for a flag that is not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    if model := given.get("model") or implied_model(given):
        given["model"] = model
    kind = family_of(model).options
    # Ranks have a --timeout too, whatever they train.
    foreign = sorted(given.keys() - {flag.name for flag in flags_of(kind)} - {"timeout"})
    refuse(f"--model {model}" if model else "the default model", **dict.fromkeys(foreign, True))
    return bind(kind, given)

"""`gemb train-embeddings`: hand the run to its model's family."""

from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.options import flag_of
from stages.families.common.options import FAMILIES, TrainOptions
from stages.families.registry import family_of, implied_model

# Any other flag that a family lacks is refused, since it would not do what was meant.
_HARMLESS = ("token_file", "tls_ca", "timeout", "device", "precision", "epochs", "max_time")


def train_embeddings(
    graph: Path | None,
    out: Path,
    options: TrainOptions,
    job: Job,
    group: ProcessGroup | Launch = ALONE,
) -> Summary:
    """Only rank 0's summary says anything."""
    family = family_of(options.model)
    if family.trains_on_ranks:
        return family.train(graph, out, options, job, group)
    if isinstance(group, ProcessGroup) and not group.leads:
        return job.result({})
    if group.size > 1:
        job.progress.no_effect(f"on --model {options.model}, which trains alone", workers=True)
    return family.train(graph, out, options, job)


def make_options(flags: dict[str, Any], progress: Progress) -> TrainOptions:
    """The options of the family that `flags` ask for. None stands for a flag that is not given."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    if "model" not in given and (implied := implied_model(given)):
        given["model"] = implied
    model = TrainOptions(given.get("model")).model
    options_class = _family_module(model, "options").OPTIONS
    taken = {each.name for each in fields(options_class)}
    purpose = f"--model {model}" if model else "the default model"
    for name in sorted(set(given) - taken):
        if name not in _HARMLESS:
            raise InputError(f"{flag_of(name)} does not apply to {purpose}: drop it")
        progress.no_effect(f"on {purpose}", **{name: given.pop(name)})
    return options_class(**given)


def _family_module(model: str | None, name: str) -> ModuleType:
    family = FAMILIES[model] if model else "table"
    return import_module(f"stages.families.{family}.{name}")

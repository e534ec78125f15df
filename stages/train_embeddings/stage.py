"""`gemb train-embeddings`: hand the run to its model's family."""

from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Progress, Summary
from stages.core.runtime.options import flag_of
from stages.train_embeddings.options import FAMILIES, TrainOptions

# Any other flag that a family lacks is refused, since it would not do what was meant.
_HARMLESS = ("token_file", "tls_ca", "timeout", "device", "precision")


def train_embeddings(graph: Path | None, out: Path, options: TrainOptions, job: Job) -> Summary:
    family = FAMILIES[options.model] if options.model else "table"
    return import_module(f"{__package__}.{family}.stage").train(graph, out, options, job)


def make_options(flags: dict[str, Any], progress: Progress) -> TrainOptions:
    """The options of the family that `flags` ask for. None stands for a flag that is not given."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    model = TrainOptions(given.get("model", "sage" if "batches" in given else None)).model
    family = FAMILIES[model] if model else "table"
    options_class = import_module(f"{__package__}.{family}.options").OPTIONS
    taken = {each.name for each in fields(options_class)}
    purpose = f"--model {model}" if model else "the default model"
    for name in sorted(set(given) - taken):
        if name not in _HARMLESS:
            raise InputError(f"{flag_of(name)} does not apply to {purpose}: drop it")
        progress.no_effect(f"on {purpose}", **{name: given.pop(name)})
    return options_class(**given)

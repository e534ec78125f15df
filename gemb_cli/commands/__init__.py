"""One function for each command, whose parameters declare its flags.

A function imports its stage only when it runs. The parser, the help and `import gemb` all read
the same declarations.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gemb_cli.commands import (
    compare,
    embed,
    evaluate,
    export,
    gossip_avg,
    info,
    label,
    optimize_qn,
    order,
    partition,
    predict,
    recipes,
    report,
    sample_quantize,
    samples,
    train_embeddings,
    train_ranker,
    tune,
    warm_up,
)
from stages.core.runtime.options import Flag, bind, flags_of, idle_warnings

Command = Callable[..., None]
COMMANDS: tuple[Command, ...] = (
    partition.partition,
    order.order,
    sample_quantize.sample_quantize,
    train_embeddings.train_embeddings,
    tune.tune,
    train_ranker.train_ranker,
    label.label,
    optimize_qn.optimize_qn,
    gossip_avg.gossip_avg,
    evaluate.evaluate,
    compare.compare,
    export.export,
    predict.predict,
    embed.embed,
    info.info,
    report.report,
    recipes.recipes,
    recipes.prune,
    recipes.fingerprint,
    recipes.publish,
    samples.samples,
    warm_up.warm_up,
)


def flags_by_name(command: Command) -> dict[str, Flag]:
    """The arguments come first. Of two declarations of one flag, the later one holds."""
    flags = sorted(flags_of(command), key=lambda flag: not flag.option.is_argument)
    return {flag.name: flag for flag in flags}


def read(command: Command, texts: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The values of the flags that were given, and under `warnings` those that have no effect."""
    flags = flags_by_name(command)
    values = {name: flags[name].read(list(given)) for name, given in texts.items()}
    return values | {"warnings": tuple(idle_warnings(flags.values(), values))}


def call(command: Command, texts: Mapping[str, Sequence[Any]]) -> None:
    bind(command, read(command, texts))

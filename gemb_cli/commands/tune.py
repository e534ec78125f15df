from functools import partial

from gemb_cli import flags
from gemb_cli.run import Run
from stages.tune.options import TuneOptions

_SHOWN = ("best", "command", "tune_seconds", "trials", "reused")


def tune(
    *,
    graph: flags.GraphArgument,
    out: flags.Out,
    options: TuneOptions,
    run: Run,
) -> None:
    """Search for better settings, and keep the best MODEL.

    Trials are compared on the validation edges, and the weaker half is dropped after each round.
    The result has the command that trains the best again. After a crash, the same command goes on.

    \b
    Examples:
      gemb tune graph --out model --max-time 10m
      gemb tune graph --out model --max-time 10m --relation rates --direction tails
      gemb tune graph --out model --max-time 1h --try n3=0.01,0.03,0.1 --try model=complex,rotate
    """
    from stages.tune import stage

    run(
        partial(stage.tune, graph, out, options),
        lambda summary: {key: summary[key] for key in _SHOWN},
    )

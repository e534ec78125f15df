from pathlib import Path
from typing import Annotated, Any

from gemb_cli import flags
from gemb_cli.run import RunOnRanks
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.options import Option
from stages.label.options import LabelOptions

_HIDDEN = ("model", "dim", "settings", "classes", "in_memory")


def label(
    *,
    graph: flags.GraphArgument,
    out: flags.Out,
    to: Annotated[
        Path | None,
        Option("Write every node's prediction as .parquet, .tsv, .csv or .jsonl.", "FILE"),
    ] = None,
    options: LabelOptions,
    run: RunOnRanks,
) -> None:
    """Predict the labels of a GRAPH's nodes, each with its probability.

    It tries the routes that suit the graph, and keeps the best by the validation labels. A node
    may have one class, several, or a number. Test labels play no part: `evaluate` scores those.

    \b
    Examples:
      gemb label graph --out model --to labels.csv
      gemb label graph --out model --metric macro_f1
      gemb label graph --out model --numbers --to ratings.parquet
    """
    from gemb_cli.mpi import run_on_ranks
    from stages.label import stage

    if str(to) == "-":
        raise InputError("give a file as --to, or pipe `gemb predict MODEL --classes --to -`")

    def search(job: Job, group: Any) -> Summary:
        return stage.label(graph, out, to, options, job, group)

    run_on_ranks(search, out, run, for_people=_for_people)


def _for_people(summary: Summary) -> Summary:
    shown = {key: value for key, value in summary.items() if key not in _HIDDEN}
    rows = [{"route": name, summary["metric"]: x} for name, x in summary["routes"].items()]
    return shown | {"routes": rows}

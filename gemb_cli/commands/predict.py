from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import RunOnRanks, ToFormat, only
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Summary
from stages.core.runtime.options import Option
from stages.predict.options import PredictOptions


def predict(
    *,
    model: flags.ModelOrFit,
    options: PredictOptions,
    graph: Annotated[
        Path | None, Option("The GRAPH of known edges. Default: the model's own.", "DIR")
    ] = None,
    data: flags.Data = None,
    labels: flags.Labels = None,
    to: Annotated[
        Path | None,
        Option("Write the results as .parquet, .tsv, .csv or .jsonl, or - to pipe.", "FILE"),
    ] = None,
    to_format: ToFormat = "tsv",
    run: Annotated[RunOnRanks, only("memory threads temp_dir workers timeout")],
) -> None:
    """Find neighbours or likely links, score edges, or apply a FIT.

    A NODE is an id, a readable name, or either as TYPE:TEXT. A higher score is better. For
    neighbours it is the cosine, from -1 to 1. For links it is the model's raw score (for TransE,
    minus a distance): it orders the answers to one query, and is not a probability. A model
    of `train-ranker` adds one. A node is never its own answer, and nor is an untrained node or a
    known edge.

    \b
    Examples:
      gemb predict model --near git
      gemb predict model --head git --relation suggests --top 5
      gemb predict model --all --top 20 --to everyone.parquet
      gemb predict fit --data new.svm --to predictions.parquet
    """
    from stages.predict import stage

    answer = partial(stage.predict, model, graph, data, labels, options=options)
    if options.all and to and str(to) != "-":
        from gemb_cli.mpi import run_on_ranks

        run_on_ranks(
            lambda job, group: answer(to=to, job=job, group=group), to, run, for_people=_for_people
        )
    elif (run.workers or 1) > 1:
        raise InputError("--workers shares out --all: give that and a file as --to, or drop it")
    else:
        run.writing(to, to_format, answer, _for_people)


def _for_people(summary: Summary) -> Summary:
    """The summary without what did not happen, and with the splits spelt out."""
    idle = {"unknown": 0, "trained_only": True, "exclude": "none"}
    shown = {key: value for key, value in summary.items() if idle.get(key, ...) != value}
    if "results" in shown:
        shown["results"] = [
            row | {"reasons": "; ".join(row["reasons"])}
            if isinstance(row.get("reasons"), list)
            else row
            for row in shown["results"]
        ]
    if splits := shown.get("exclude"):
        splits = "train,valid,test" if splits == "all" else splits
        shown["exclude"] = f"the graph's edges ({splits.replace(',', ', ')})"
    return shown

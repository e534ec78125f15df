from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show
from stages.core.errors import InputError, clip
from stages.core.units import parse_duration
from stages.train_embeddings.options import ALL_NEGATIVES, TrainOptions


def _amount(text: str, most: float | None = None) -> Any:
    return typer.Option(min=0, max=most, metavar="X", callback=flags.finite, help=text)


def _parse_negatives(text: str) -> int:
    if text.lower() == "all":
        return ALL_NEGATIVES
    if not text.isdecimal() or len(text) > 9 or int(text) == 0:
        raise InputError(f"--negatives takes a count from 1, or `all`, not {clip(text)}")
    return int(text)


def train_embeddings(
    graph: flags.GraphArgument,
    out: flags.Out,
    order: Annotated[Path | None, typer.Option(metavar="DIR", help="The --out of `order`.")] = None,
    model: Annotated[
        Literal["complex", "distmult", "transe", "dot"] | None,
        typer.Option(help="Default: dot for a plain undirected or bipartite graph, else complex."),
    ] = None,
    dim: Annotated[
        int | None, typer.Option(min=1, max=flags.MAX_DIM, metavar="D", help="Floats a node.")
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="Passes over the edges. Raise it to train a model further."
        ),
    ] = None,
    max_time: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="End with a usable model after this long, like 6h."),
    ] = None,
    negatives: Annotated[
        str | None, typer.Option(metavar="K|all", help="Rivals for each end of an edge.")
    ] = None,
    degree_fraction: Annotated[
        float | None, _amount("The share of negatives drawn by degree.", 1)
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="B", help="Edges a step.")
    ] = None,
    lr: Annotated[
        float | None, _amount("Adagrad's first rate. It falls to 0 over the run.")
    ] = None,
    n3: Annotated[float | None, _amount("The weight of the N3 penalty.")] = None,
    relation_weight: Annotated[float | None, _amount("The weight of relation prediction.")] = None,
    staleness: Annotated[
        int | None,
        typer.Option(
            min=0, max=64, metavar="S", help="Steps by which node updates lag. Default on a CPU: 0."
        ),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(help="Where to compute.")
    ] = "auto",
    precision: Annotated[
        Literal["auto", "fp32", "bf16"],
        typer.Option(help="Of the matrix products. Vectors stay fp32."),
    ] = "auto",
    init: Annotated[
        Path | None,
        typer.Option(metavar="MODEL|FILE", help="Start from these vectors, matched by name."),
    ] = None,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="Keep the rows from --init as they are.")
    ] = False,
    validate: Annotated[
        bool, typer.Option("--validate", help="Rank the validation edges each epoch.")
    ] = False,
    patience: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Validate, stop after N epochs without a gain, keep the best."
        ),
    ] = None,
    checkpoint_every: flags.CheckpointEvery = "5m",
    seed: flags.Seed = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: flags.TempDir = None,
    force: flags.Force = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Learn a vector for each node and relation.

    Defaults follow from the graph's size and shape. After a crash, the same command goes on from
    its last checkpoint.

    \b
    Examples:
      gemb train-embeddings graph --out model
      gemb train-embeddings today --init yesterday --max-time 6h --memory 8G --out model
    """
    from stages.train_embeddings import stage

    options = TrainOptions(
        model=model,
        dim=dim,
        epochs=epochs,
        max_time=None if max_time is None else parse_duration(max_time),
        negatives=None if negatives is None else _parse_negatives(negatives),
        degree_fraction=degree_fraction,
        batch_size=batch_size,
        lr=lr,
        n3=n3,
        relation_weight=relation_weight,
        staleness=staleness,
        device=device,
        precision=precision,
        freeze=freeze,
        validate=validate,
        patience=patience,
        seed=seed,
    )
    interval = parse_duration(checkpoint_every)
    with open_job(quiet, threads, memory, force, temp_dir) as job:
        summary = stage.train_embeddings(graph, out, options, job, order, init, interval)
    show(summary, json, quiet)

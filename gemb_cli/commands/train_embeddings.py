from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gemb_cli import flags, sampling_flags
from gemb_cli.console import open_job, show
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.units import parse_count, parse_duration
from stages.train_embeddings.options import ALL_NEGATIVES, TrainOptions
from stages.train_embeddings.sage.options import Origin, SageOptions


def _amount(text: str, most: float | None = None) -> Any:
    return typer.Option(min=0, max=most, metavar="X", callback=flags.finite, help=text)


def _parse_negatives(text: str) -> int:
    if text.lower() == "all":
        return ALL_NEGATIVES
    if not (count := parse_count(text)):
        raise InputError(f"--negatives takes a count from 1, or `all`, not {clip(text)}")
    return count


def train_embeddings(
    out: flags.Out,
    graph: Annotated[
        Path | None,
        typer.Argument(
            metavar="[GRAPH]", help="The --out of `partition`. Optional with --batches."
        ),
    ] = None,
    order: Annotated[Path | None, typer.Option(metavar="DIR", help="The --out of `order`.")] = None,
    model: Annotated[
        Literal["complex", "distmult", "transe", "dot", "sage"] | None,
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
        int | None, typer.Option(min=1, metavar="B", help="Edges a step; for sage, nodes.")
    ] = None,
    lr: Annotated[
        float | None, _amount("The first learning rate. It falls to 0 over the run.")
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
    batches: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URL", help="For sage: the --out or --serve of `sample-quantize`."
        ),
    ] = None,
    fanout: sampling_flags.Fanout = None,
    dtype: sampling_flags.Dtype = None,
    dropout: Annotated[float | None, _amount("For sage: the share of units to drop.", 0.99)] = None,
    token_file: sampling_flags.TokenFile = None,
    tls_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Reach the sampler by TLS, trusting this.")
    ] = None,
    timeout: flags.Timeout = "60s",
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
      gemb train-embeddings --model sage --batches grpc://127.0.0.1:7070 --out model
    """
    seconds = None if max_time is None else parse_duration(max_time)
    for_tables: dict[str, Any] = {
        "negatives": None if negatives is None else _parse_negatives(negatives),
        "degree_fraction": degree_fraction,
        "n3": n3,
        "relation_weight": relation_weight,
        "staleness": staleness,
        "freeze": freeze,
        "validate": validate,
        "patience": patience,
    }
    shared: dict[str, Any] = {
        "epochs": epochs,
        "max_time": seconds,
        "batch_size": batch_size,
        "lr": lr,
        "device": device,
        "precision": precision,
        "seed": seed,
    }
    if not graph and not batches:
        raise InputError("give a GRAPH or, for --model sage, --batches")
    with open_job(quiet, threads, memory, force, temp_dir, checkpoint_every) as job:
        if model == "sage" or (batches and not model):
            from stages.train_embeddings.sage.stage import train_sage

            flags.refuse("--model sage", order=order, init=init, **for_tables)
            if batches:
                flags.refuse("--batches, whose sampler has its own", fanout=fanout, dtype=dtype)
            sampling = sampling_flags.sampling(fanout, dtype)
            origin = Origin(graph, batches, sampling, token_file, tls_ca, parse_duration(timeout))
            sage = SageOptions(dim=dim or SageOptions.dim, dropout=dropout, **shared)
            summary = train_sage(origin, out, sage, job)
        else:
            from stages.train_embeddings.table.stage import train_embeddings as train

            for_sage = {"batches": batches, "fanout": fanout, "dtype": dtype, "dropout": dropout}
            flags.refuse("a model other than sage", **for_sage)
            assert graph
            options = TrainOptions(model=model, dim=dim, **shared, **for_tables)
            summary = train(graph, out, options, job, order, init)
    show(summary, json, quiet)

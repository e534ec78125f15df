from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import Run, only
from stages.core.runtime.job import Progress
from stages.core.runtime.options import Option
from stages.partition.options import PartitionOptions


def _files(text: str, metavar: str = "FILE") -> Option:
    return Option(text, metavar, is_table=True)


def partition(
    *,
    paths: Annotated[
        tuple[Path, ...],
        Option(
            "Text (.gz, .zst, - to pipe), Parquet, folders.",
            "EDGES...",
            is_argument=True,
            is_table=True,
        ),
    ] = (),
    out: flags.Out,
    edges: Annotated[
        tuple[str, ...],
        _files(
            "In place of EDGES, once for each relation. Each type has its own ids.",
            "HEAD:RELATION:TAIL=FILE",
        ),
    ] = (),
    nodes: Annotated[
        tuple[Path, ...],
        _files("A table of `node`, `type` and maybe a readable `name`.", "[TYPE=]FILE"),
    ] = (),
    valid: Annotated[
        tuple[Path, ...], _files("The validation edges, also as HEAD:RELATION:TAIL=FILE.")
    ] = (),
    test: Annotated[tuple[Path, ...], _files("The test edges, given like --valid.")] = (),
    features: Annotated[
        tuple[Path, ...],
        _files("A table of `node` and numbers, NPY or LIBSVM rows, or a MODEL.", "FILE|MODEL"),
    ] = (),
    labels: Annotated[
        tuple[Path, ...], _files("A table of `node`, `label` and maybe `split`.")
    ] = (),
    options: PartitionOptions,
    run: Annotated[Run, only("memory threads temp_dir force")],
) -> None:
    """Read edge lists into a GRAPH.

    Two columns are head and tail, and three are head, relation and tail. Names are text.

    \b
    Examples:
      gemb partition triples.tsv.gz --holdout 0.05 --out graph
      gemb partition log.csv --bipartite --columns head=user,tail=item --memory 4G --out graph
      gemb partition triples.tsv --nodes nodes.tsv --out graph
      gemb partition --edges user:rates:film=ratings.csv --edges film:has:genre=genres.tsv \\
          --min-weight 4 --holdout 0.05 --split-by time --out graph
    """
    from stages.partition import stage

    sources: stage.Given = {
        "train": paths,
        "edges": edges,
        "valid": valid,
        "test": test,
        "nodes": nodes,
        "features": features,
        "labels": labels,
    }
    # Under --strict the error has the warnings in it.
    progress = Progress() if options.strict and run.quiet else None
    run(partial(stage.partition, sources, out, options), progress=progress)

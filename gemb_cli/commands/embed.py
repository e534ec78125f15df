from pathlib import Path
from typing import Annotated

import typer

from gemb_cli import flags
from gemb_cli.console import open_job, show


def embed(
    model: flags.ModelArgument,
    to: Annotated[
        Path,
        typer.Option(metavar="FILE", help="Ends in .parquet, .npy, .tsv or .vec, as for `export`."),
    ],
    edges: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="The new nodes' edges. Also HEAD:RELATION:TAIL=FILE, repeated."
        ),
    ] = None,
    features: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="For GraphSAGE: the nodes' features, as in training."),
    ] = None,
    graph: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For GraphSAGE: the GRAPH to embed, or that --edges join."
        ),
    ] = None,
    classes: Annotated[
        bool,
        typer.Option("--classes", help="For GraphSAGE: write classes, as .parquet, .tsv or .csv."),
    ] = False,
    relation: Annotated[
        str | None,
        typer.Option(metavar="R", callback=flags.utf8, help="For edges with no relation column."),
    ] = None,
    min_weight: Annotated[
        float | None,
        typer.Option(metavar="X", help="Use no edge of a lower weight. Default: as in training."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of --edges: table, networkx, adjlist, mtx or ntriples."),
    ] = None,
    columns: flags.Columns = None,
    header: flags.Header = None,
    delimiter: flags.Delimiter = None,
    comments: flags.Comments = None,
    quotes: flags.Quotes = None,
    skip_lines: flags.SkipLines = 0,
    memory: flags.Memory = None,
    threads: flags.Threads = None,
    temp_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where GraphSAGE spills. Default: TMPDIR.")
    ] = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Give new nodes vectors, without training again.

    Each node of --edges that the model lacks gets a vector from its edges to nodes that the model
    has. With no such edge it gets zeros, and `trained` is false. The model does not change.

    A GraphSAGE model embeds every node of --graph, or of --edges and --features. With both --graph
    and --edges it embeds the new nodes, among their neighbours in the graph.

    \b
    Examples:
      gemb embed model --edges new-users.csv --to new.parquet
      gemb embed sage --edges new.tsv --features new.parquet --graph graph --to new.npy
      gemb embed sage --graph other-graph --classes --to classes.csv
    """
    from stages.core.tables.dialect import TextFormat
    from stages.embed import stage
    from stages.embed.options import EmbedOptions

    text = TextFormat(delimiter, header, comments, quotes, skip_lines, format)
    options = EmbedOptions(
        tuple(edges or ()),
        tuple(features or ()),
        graph,
        classes,
        relation,
        min_weight,
        columns,
        text,
    )
    with open_job(quiet, threads, memory, temp_dir=temp_dir) as job:
        summary = stage.embed(model, to, options, job)
    show(summary, json, quiet)

from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import Run, ToFormat, only
from stages.core.runtime.options import Option
from stages.embed.options import EmbedOptions


def embed(
    *,
    model: flags.ModelArgument,
    to: Annotated[
        Path,
        Option(
            "The file to write: .parquet, .npy, .tsv, .jsonl, .vec or -, as for `export`.", "FILE"
        ),
    ],
    to_format: ToFormat = "tsv",
    options: EmbedOptions,
    run: Annotated[Run, only("memory threads temp_dir")],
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
    from stages.embed import stage

    run.writing(to, to_format, partial(stage.embed, model, options=options))

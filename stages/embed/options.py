"""The options of `gemb embed`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from stages.core.graph.options import NewMinWeight
from stages.core.runtime.options import Option, Options, without
from stages.core.tables.options import FEATURE_COLUMNS, Columns, TextFormat
from stages.families.common.new_nodes.options import NewTimeFormat


@dataclass(frozen=True)
class EmbedOptions(Options):
    edges: Annotated[
        tuple[str | Path, ...],
        Option("The new nodes' edges, also as HEAD:RELATION:TAIL=FILE.", "FILE", is_table=True),
    ] = ()
    features: Annotated[
        tuple[Path, ...],
        Option("For sage and label: the nodes' features, as in training.", "FILE", is_table=True),
    ] = ()
    graph: Annotated[
        Path | None, Option("For sage and label: the GRAPH to embed, or that --edges join.", "DIR")
    ] = None
    classes: Annotated[bool, Option("For GraphSAGE: write classes, as .parquet, .tsv or .csv.")] = (
        False
    )
    relation: Annotated[
        str | None, Option("The relation of edges that do not name one.", "R"), without("edges")
    ] = None
    min_weight: Annotated[NewMinWeight, without("edges")] = None
    time_format: Annotated[NewTimeFormat, without("edges")] = None
    columns: Annotated[Columns, without("edges")] = None
    feature_columns: Annotated[str | None, FEATURE_COLUMNS, without("features")] = None
    text: Annotated[TextFormat, without("edges", "features")] = field(default_factory=TextFormat)

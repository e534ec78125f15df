"""The options of `gemb predict`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from stages.core.fitting.options import IndexBase
from stages.core.graph.options import SPLITS, NewMinWeight
from stages.core.runtime.options import Idle, Option, Options, beside, without
from stages.core.tables.options import (
    FEATURE_COLUMNS,
    LABEL_COLUMNS,
    Columns,
    DataFormat,
    TextFormat,
)
from stages.families.common.new_nodes.options import NewTimeFormat

DEFAULT_TOP = 10
# The splits of the graph that each value of `--exclude` leaves out of the answers.
EXCLUDED_SPLITS = {"none": (), "train": SPLITS[:1], "train,valid": SPLITS[:2], "all": SPLITS}
_FILES = ("queries", "edges", "exclude_edges", "with_edges", "only", "block", "data")
_NO_FILE = Idle(
    "without a file to read",
    lambda values: not any(getattr(values, name) for name in _FILES),
)


def _file(text: str) -> Option:
    return Option(text, "FILE", is_table=True)


@dataclass(frozen=True)
class PredictOptions(Options):
    near: Annotated[tuple[str, ...], Option("Find the nodes most like this one.", "NODE")] = ()
    head: Annotated[tuple[str, ...], Option("Find likely tails for this head.", "NODE")] = ()
    tail: Annotated[tuple[str, ...], Option("Find likely heads for this tail.", "NODE")] = ()
    queries: Annotated[
        Path | None, _file("A table of `node`, of `head,relation` or of `tail,relation`.")
    ] = None
    edges: Annotated[Path | None, _file("Score each of these edges, as a tail for its head.")] = (
        None
    )
    all: Annotated[bool, Option("Answer for every head, or every node of --type.")] = False
    neighbours: Annotated[bool, Option("With --all: find each node's nearest nodes.")] = False
    relation: Annotated[
        str | None, Option("The relation to ask about, if the node could have several.", "R")
    ] = None
    type: Annotated[
        str | None, Option("The type of the answers, or with --all of the nodes asked about.", "T")
    ] = None
    side: Annotated[
        str | None,
        Option("The side of the neighbours in a bipartite graph.", choices=("head", "tail")),
    ] = None
    top: Annotated[
        int | None,
        Option(f"The answers to each query. Default: {DEFAULT_TOP}.", "K", low=1, high=100_000),
    ] = None
    explain: Annotated[
        int | None, Option("Give so many reasons for each answer of a ranker.", "N", low=1, high=20)
    ] = None
    exclude: Annotated[
        str | None,
        Option("The graph's splits to leave out. Default: all.", choices=EXCLUDED_SPLITS),
        beside("repeats"),
    ] = None
    repeats: Annotated[bool, Option("Offer a user's own items again.")] = False
    exclude_edges: Annotated[tuple[Path, ...], _file("Leave out these edges too.")] = ()
    only: Annotated[Path | None, _file("Take the answers from this table of nodes.")] = None
    block: Annotated[Path | None, _file("Never answer with a node of this table.")] = None
    node_columns: Annotated[
        str | None,
        Option("The columns of --only and --block, like node=sku.", "SPEC"),
        without("only", "block"),
    ] = None
    fallback: Annotated[bool, Option("Answer an unknown head as a user with no edges.")] = False
    with_edges: Annotated[
        Path | None, _file("Later edges: of new nodes, of sessions, or of users to refresh.")
    ] = None
    time_format: Annotated[NewTimeFormat, without("with_edges")] = None
    min_weight: Annotated[NewMinWeight, without("with_edges")] = None
    trained_only: Annotated[bool, Option("Leave out untrained nodes, as is always done.")] = False
    approximate: Annotated[bool, Option("Search an index, for many queries. It needs faiss.")] = (
        False
    )
    index: Annotated[
        Path | None,
        Option("Where to keep that index. Default: MODEL/indexes.", "DIR"),
        without("approximate"),
    ] = None
    columns: Columns = None
    text: Annotated[TextFormat, _NO_FILE] = field(default_factory=TextFormat)
    feature_columns: Annotated[str | None, FEATURE_COLUMNS, without("data")] = None
    label_columns: Annotated[str | None, LABEL_COLUMNS, without("data")] = None
    classes: Annotated[bool, Option("Give each node's class, by a MODEL trained on labels.")] = (
        False
    )
    unlabelled: Annotated[bool, Option("Predict only for nodes or rows with no label.")] = False
    index_base: Annotated[IndexBase, without("data")] = None

    @property
    def asked(self) -> dict[str, object]:
        return self.given("near head tail queries edges all")

    @property
    def files(self) -> list[Path]:
        paths = (
            self.queries,
            self.edges,
            *self.exclude_edges,
            self.with_edges,
            self.only,
            self.block,
        )
        return [path for path in paths if path]

    @property
    def data_format(self) -> DataFormat:
        return DataFormat(self.text, self.feature_columns, self.label_columns)

"""The options of `gemb predict`."""

from dataclasses import dataclass, field
from pathlib import Path

from stages.core.graph.graph import SPLITS
from stages.core.graph.node_types import SIDES
from stages.core.runtime.options import Options, one_of, within
from stages.core.tables.dialect import TextFormat

DEFAULT_TOP = 10
# The splits of the graph that each value of `--exclude` leaves out of the answers.
EXCLUDED_SPLITS = {"none": (), "train": SPLITS[:1], "train,valid": SPLITS[:2], "all": SPLITS}


@dataclass(frozen=True)
class PredictOptions(Options):
    near: tuple[str, ...] = ()
    head: tuple[str, ...] = ()
    tail: tuple[str, ...] = ()
    queries: Path | None = None
    edges: Path | None = None
    all: bool = False
    neighbours: bool = False
    relation: str | None = None
    type: str | None = None
    side: str | None = one_of(None, SIDES.names)
    top: int | None = within(None, 1, 100_000)
    exclude: str | None = one_of(None, EXCLUDED_SPLITS)
    exclude_edges: tuple[Path, ...] = ()
    with_edges: Path | None = None
    min_weight: float | None = within(None, 0)
    # It is always so, and the flag only says it.
    trained_only: bool = False
    approximate: bool = False
    index: Path | None = None
    columns: str | None = None
    text: TextFormat = field(default_factory=TextFormat)
    classes: bool = False
    unlabelled: bool = False
    index_base: int | None = None
    # No flag sets this: the answers to a single name then also say what was asked.
    name_each_query: bool = False

    def given(self, names: str) -> dict[str, object]:
        """Those of the options, listed between spaces, that were set."""
        values = {name: getattr(self, name) for name in names.split()}
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and value != ()
        }

    @property
    def asked(self) -> dict[str, object]:
        return self.given("near head tail queries edges all")

    @property
    def files(self) -> list[Path]:
        paths = self.queries, self.edges, *self.exclude_edges, self.with_edges
        return [path for path in paths if path]

    @property
    def side_file_layout(self) -> tuple[str | None, TextFormat]:
        """How to read `--exclude-edges` and `--with-edges`: by flags that no other file takes."""
        columns = None if self.edges else self.columns
        return columns, TextFormat() if self.edges or self.queries else self.text

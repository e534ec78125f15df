"""The options of `gemb embed`."""

from dataclasses import dataclass, field
from pathlib import Path

from stages.core.runtime.options import Options, within
from stages.core.tables.dialect import TextFormat


@dataclass(frozen=True)
class EmbedOptions(Options):
    """Each of `edges` is FILE or HEAD:RELATION:TAIL=FILE."""

    edges: tuple[str | Path, ...] = ()
    features: tuple[Path, ...] = ()
    graph: Path | None = None
    classes: bool = False
    relation: str | None = None
    min_weight: float | None = within(None, 0)
    columns: str | None = None
    text: TextFormat = field(default_factory=TextFormat)

"""The options of `gemb evaluate`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from stages.core.fitting.options import IndexBase
from stages.core.runtime.options import Option, Options, without
from stages.core.scores.options import RankingOptions
from stages.core.tables.options import DataFormat


@dataclass(frozen=True)
class EvaluateOptions(Options):
    ranking: RankingOptions = field(default_factory=RankingOptions)
    per_relation: Annotated[bool, Option("Print the metrics by relation and direction.")] = False
    per_class: Annotated[bool, Option("Print each class's precision, recall and F1.")] = False
    index_base: Annotated[IndexBase, without("data")] = None
    data_format: Annotated[DataFormat, without("data")] = field(default_factory=DataFormat)
    floors: Annotated[
        tuple[str, ...], Option("Exit with 3 if the metric is lower.", "METRIC=X", name="min")
    ] = ()
    baseline: Annotated[
        Path | None,
        Option("Exit with 3 if the result is much worse than this earlier --out.", "REPORT"),
    ] = None
    metric: Annotated[
        str | None,
        Option("The metric for --baseline. Default: mrr, accuracy or r2.", "NAME"),
        without("baseline"),
    ] = None
    max_drop: Annotated[
        float | None,
        Option("The share of the baseline that may be lost. Default: 0.05.", "X", low=0, high=1),
        without("baseline"),
    ] = None

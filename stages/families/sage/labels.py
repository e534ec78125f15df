"""The labels that a run learns and validates by. They come in one file, whatever the transport."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stages.core.graph.options import SPLITS
from stages.core.graph.target import Known, Target
from stages.core.runtime.errors import InputError
from stages.core.runtime.message import Message
from stages.core.sampling.requests import MOST_VALID_SEEDS, Description
from stages.core.scores.label_validation import Judge
from stages.families.sage.options import SageOptions


@dataclass(frozen=True)
class Labels:
    """There is a `judge` if the sampler has validation batches."""

    target: Target
    splits: dict[str, Known]
    judge: Judge | None

    @classmethod
    def read(cls, path: Path, description: Description, options: SageOptions) -> "Labels":
        target = Target.of_training(path, "the graph", options.kind)
        splits = {split: target.read(path, split, "the graph") for split in SPLITS[:2]}
        if not description.valid_seeds:
            return cls(target, splits, None)
        values = splits["valid"].at_most(MOST_VALID_SEEDS).values
        return cls(target, splits, Judge.of(target, options.metric, splits["train"].values, values))

    def values(self, batch: Message, split: str) -> np.ndarray:
        """Those of a batch's seeds."""
        known, seeds = self.splits[split], batch.arrays["nodes"][: batch.arrays["counts"][0]]
        return known.values[known.nodes.searchsorted(seeds)]

    def truth(self, batch: Message) -> np.ndarray:
        return self.target.rows(self.values(batch, "train"))


def check_validation(description: Description, options: SageOptions) -> None:
    if (options.validate or options.patience) and not description.valid_seeds:
        raise InputError(
            f"{'--patience' if options.patience else '--validate'} needs validation labels for "
            "--model sage: give `gemb partition` --labels with the split `valid`, or with "
            "--holdout-labels 0.2"
        )

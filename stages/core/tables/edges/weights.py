"""The weights of a block of edges."""

import numpy as np

from stages.core.tables.block import Block

_TO_SKIP = ", or leave the column out with --columns weight=_ (by position: head,tail,_)"


def read_weights(block: Block) -> np.ndarray | None:
    if "weight" not in block:
        return None
    if (weights := block.numbers("weight", remedy=_TO_SKIP)).ndim > 1:
        raise block.error(0, f"the weight is a list: give one number{_TO_SKIP}")
    return weights


def below_least(weights: np.ndarray | None, rows: int, least: float | None) -> np.ndarray:
    """Which rows are below `--min-weight`. A row with no weight never is."""
    if weights is None or least is None:
        return np.zeros(rows, bool)
    return weights < np.float32(min(least, float(np.finfo(np.float32).max)))


def refuse_negative(block: Block, weights: np.ndarray) -> None:
    if weights.min(initial=0) < 0:
        row = int(weights.argmin())
        raise block.error(row, f"the weight is {weights[row]}, below 0: mend it{_TO_SKIP}")

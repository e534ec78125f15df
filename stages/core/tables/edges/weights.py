"""The weights of a block of edges."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stages.core.runtime.errors import clip, clip_all
from stages.core.tables.block import Block

_TO_SKIP = ", or leave the column out with --columns weight=_ (by position: head,tail,_)"


def read_weights(block: Block) -> np.ndarray | None:
    if "weight" not in block:
        return None
    if (weights := block.numbers("weight", remedy=_TO_SKIP)).ndim > 1:
        raise block.error(0, f"the weight is a list: give one number{_TO_SKIP}")
    return weights


def weigh_events(block: Block, events: Mapping[str, float]) -> Block:
    """The rows whose event counts, with its weight in its place, times any weight of their own."""
    encoded = block.names("event").dictionary_encode()
    listed = [events.get(name.strip().lower(), np.nan) for name in encoded.dictionary.to_pylist()]
    weights = np.array(listed, np.float32)[encoded.indices.to_numpy()]
    if (is_unknown := np.isnan(weights)).any():
        row = int(is_unknown.argmax())
        raise block.error(
            row,
            f"the event {clip(block['event'][row])} is none of {clip_all(events, 20)}: give it a "
            "weight in the --event-weights of `gemb partition`, or 0 to leave it out",
        )
    columns = {role: column for role, column in block.columns.items() if role != "event"}
    block, weights = replace(block, columns=columns).filter(weights > 0), weights[weights > 0]
    own = read_weights(block)
    return block.with_columns({"weight": pa.array(weights if own is None else weights * own)})


def below_least(weights: np.ndarray | None, rows: int, least: float | None) -> np.ndarray:
    """Which rows are below `--min-weight`. A row with no weight never is."""
    if weights is None or least is None:
        return np.zeros(rows, bool)
    return weights < np.float32(min(least, float(np.finfo(np.float32).max)))


def refuse_negative(block: Block, weights: np.ndarray) -> None:
    if weights.min(initial=0) < 0:
        row = int(weights.argmin())
        raise block.error(row, f"the weight is {weights[row]}, below 0: mend it{_TO_SKIP}")

"""Rows of DATA as a reader gives them, and the merging of a row for each label into one."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stages.core.runtime.arrays import between
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.share import Share
from stages.core.storage.hashing import hash_names, mix
from stages.core.tables.classes import label_lists


class Examples(NamedTuple):
    """`labels` are text, lists of text, or float64. `keys` are the columns that name rows."""

    features: Matrix
    labels: pa.Array | None
    keys: dict[str, pa.Array]

    def take(self, rows: np.ndarray) -> "Examples":
        labels = None if self.labels is None else self.labels.take(rows)
        keys = {name: column.take(rows) for name, column in self.keys.items()}
        return Examples(self.features.take(rows), labels, keys)

    def key_hashes(self) -> np.ndarray:
        hashes = np.zeros(len(self.features), np.uint64)
        for column in self.keys.values():
            hashes = mix(hashes) + hash_names(column.cast(pa.string()).fill_null(""), 0)
        return hashes


def merged(read: Callable[[], Iterator[Examples]], share: Share) -> Iterator[Examples]:
    """Dense rows that repeat a name and its features, as one row with all of their labels.

    They need not be adjacent, so `read` is called twice, and all labels are held in memory.
    """
    hashes, lists = zip(*((_row_hashes(each), each.labels) for each in read()), strict=True)
    _, firsts, groups = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
    given = pa.concat_arrays(lists)
    owners = groups[given.value_parent_indices().to_numpy()]
    order = owners.argsort(kind="stable")
    labels = label_lists(given.flatten().take(order), owners[order], len(firsts))
    kept, start = np.sort(firsts)[share.round_robin(0, len(firsts))], 0
    for examples in read():
        stop = start + len(examples.features)
        if len(rows := kept[between(kept, start, stop)]):
            yield examples.take(rows - start)._replace(labels=labels.take(groups[rows]))
        start = stop


def _row_hashes(examples: Examples) -> np.ndarray:
    bits = examples.features.dense_rows(np.arange(len(examples.features))).view(np.uint64)
    salts = mix(np.arange(bits.shape[1], dtype=np.uint64))
    return mix(bits ^ salts).sum(axis=1, dtype=np.uint64) + examples.key_hashes()

"""The names that a user may have meant."""

import heapq
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.jit import kernel
from stages.core.storage.hashing import string_buffers

_OFFERS = 3
_MOST_BYTES = 200


@kernel
def _edit_distances(word: np.ndarray, starts: np.ndarray, data: np.ndarray, far: int) -> np.ndarray:
    """Each text's edits from `word`, or `far` if it is at least that. A swap is one edit."""
    out = np.full(len(starts) - 1, far)
    table = np.empty((len(word) + far + 1, len(word) + 1), np.int64)
    for i in range(len(table)):
        table[i, 0] = i
    for j in range(len(word) + 1):
        table[0, j] = j
    for row in range(len(out)):
        text = data[starts[row] : starts[row + 1]]
        if abs(len(text) - len(word)) >= far:
            continue
        for i in range(1, len(text) + 1):
            least = i
            for j in range(1, len(word) + 1):
                edits = min(table[i - 1, j], table[i, j - 1]) + 1
                edits = min(edits, table[i - 1, j - 1] + (text[i - 1] != word[j - 1]))
                if i > 1 and j > 1 and text[i - 1] == word[j - 2] and text[i - 2] == word[j - 1]:
                    edits = min(edits, table[i - 2, j - 2] + 1)
                table[i, j] = edits
                least = min(least, edits)
            if least >= far:
                break
        else:
            out[row] = min(far, table[len(text), len(word)])
    return out


def near_spellings(name: str, batches: Iterable[pa.Array]) -> list[str]:
    """A few names that differ in case or by a slip or two, or that contain `name`, best first."""
    lowered = pc.utf8_lower(pa.array([name.strip()]))
    word = string_buffers(lowered)[1]
    if not 0 < len(word) <= _MOST_BYTES:
        return []
    far = 1 if len(word) < 3 else 2 if len(word) < 6 else 3
    best: list[tuple[float, int, str]] = []
    for batch in batches:
        names = batch.drop_null()
        texts = pc.utf8_lower(names)
        edits = _edit_distances(word, *string_buffers(texts), far).astype(np.float64)
        if len(word) >= 3:
            longer = pc.match_substring(texts, lowered[0].as_py()).to_numpy(False)
            edits[longer] = edits[longer].clip(max=1.5)
        rows, lengths = np.flatnonzero(edits < far), pc.binary_length(names).to_numpy()
        rows = rows[np.lexsort((lengths[rows], edits[rows]))[:_OFFERS]]
        found = [(edits[row], lengths[row], names[row].as_py()) for row in rows]
        best = heapq.nsmallest(_OFFERS, {*best, *found})
    return [text for _, _, text in best]

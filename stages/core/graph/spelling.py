"""The names that a user may have meant."""

import heapq
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import clip

_OFFERS = 3
_LONGEST = 200
# A name that contains the word ranks between those with one edit and those with two.
_CONTAINS = 1.5


def spelling_advice(
    name: str, batches: Iterable[pa.Array], otherwise: str = "check spelling and case"
) -> str:
    spellings = [clip(each, _LONGEST) for each in near_spellings(name, batches)]
    return f"did you mean {' or '.join(spellings)}?" if spellings else otherwise


def near_spellings(name: str, batches: Iterable[pa.Array]) -> list[str]:
    """A few names that differ in case or by a slip or two, or that contain `name`, best first."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    word = pc.utf8_lower(name.strip()).as_py()
    if not 0 < len(word) <= _LONGEST:
        return []
    most = 0 if len(word) < 3 else 1 if len(word) < 6 else 2
    best: list[tuple[float, int, str]] = []
    for batch in batches:
        names = batch.drop_null()
        texts = pc.utf8_lower(names)
        edits = process.cdist(
            [word], texts.to_pylist(), scorer=OSA.distance, score_cutoff=most, dtype=np.float32
        )[0]
        if most:
            contains = pc.match_substring(texts, word).to_numpy(False)
            edits[contains] = edits[contains].clip(max=_CONTAINS)
        rows, lengths = np.flatnonzero(edits < most + 1), pc.binary_length(names).to_numpy()
        rows = rows[np.lexsort((lengths[rows], edits[rows]))[:_OFFERS]]
        found = [(edits[row], lengths[row], names[row].as_py()) for row in rows]
        best = heapq.nsmallest(_OFFERS, {*best, *found})
    return [text for _, _, text in best]

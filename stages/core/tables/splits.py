"""The words for train, valid and test, in a column or in the names of files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stages.core.runtime.errors import clip
from stages.core.tables.block import Block
from stages.core.tables.paths import below, folder_keys
from stages.core.tables.words import words_of

OTHER_SPLIT = -1
_WORDS = ("train(?:ing)?", "e?val(?:id(?:ation)?)?|dev", "test(?:ing)?|h[oe]ldout")


def split_number(word: str) -> int:
    """A word's place among train, valid and test, however it is capitalised or punctuated."""
    letters = re.sub(r"[\W_]|set$", "", word.lower())
    return next(
        (at for at, words in enumerate(_WORDS) if re.fullmatch(words, letters)), OTHER_SPLIT
    )


def split_numbers(block: Block) -> np.ndarray:
    """Each row's split. A word that is nearly a split's is refused, since its row would be lost."""
    from rapidfuzz.distance import OSA

    encoded = block.text("split").dictionary_encode()
    words, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    numbers = np.array(list(map(split_number, words)), np.int8)
    for at in np.flatnonzero(numbers == OTHER_SPLIT):
        word = words[at].lower()
        for meant in ("train", "valid", "test"):
            if word.startswith(meant) or (word[:1] == meant[0] and OSA.distance(word, meant) < 2):
                row = int((indices == at).argmax())
                raise block.error(row, f"the split is {clip(words[at])}: write {meant}, if it is")
    return numbers[indices]


def file_keys(
    files: list[Path], given: Sequence[Path], by_names: bool = True
) -> list[dict[str, str]]:
    """The columns that each file's place gives: Hive's keys, and a split that its name tells.

    Among files that are named for several splits, one that is named for none has an empty split.
    """
    keys = [folder_keys(file, given) for file in files]
    if len(files) < 2 or not by_names or any("split" in map(str.lower, each) for each in keys):
        return keys
    words = [_split_in(below(file, given)) for file in files]
    # Alone, `dev` is as likely the name of a team or a stage.
    is_held_out = (split_number(word) > 0 and word != "dev" for word in words)
    if len(set(words)) < 2 or not (any(is_held_out) or {0, 1} <= set(map(split_number, words))):
        return keys
    return [each | {"split": word} for each, word in zip(keys, words, strict=True)]


def _split_in(path: Path) -> str:
    """A file of false edges, like `test_negatives.txt`, is of no split."""
    if re.search("(?i)neg|false", path.name):
        return ""
    for part in reversed(path.parts):
        words = [word for word in words_of(part) if split_number(word) >= 0]
        if words and "=" not in part:
            return min(words, key=split_number)
    return ""

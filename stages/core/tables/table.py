"""A source as columns, whatever its format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from stages.core.runtime.share import WHOLE, Share
from stages.core.tables.block import Block

SAMPLE_ROWS = 2000


@dataclass(eq=False)
class Table:
    """An open table, to be read once.

    `titles` are empty for columns that have none, and `sample` has each column's first values.
    """

    source: str
    titles: list[str]
    sample: list[list[str]]
    has_header: bool = True
    # The roles that the format itself gives.
    roles: dict[str, int] = field(default_factory=dict)
    # The values of the columns that folders give, which come last.
    keys: dict[int, str] = field(default_factory=dict)
    # The count of the first columns that are a pandas index.
    index_levels: int = 0
    # The comments at the top.
    preface: str = ""
    # What was passed over, under the keys of `partition`'s summary.
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def width(self) -> int:
        return len(self.titles)

    @property
    def has_hidden_index(self) -> bool:
        """Whether the first column is an index with no name, which its user may not think of."""
        return bool(self.index_levels) and not self.titles[0]

    def add_keys(self, keys: dict[str, str]) -> None:
        own = {title.lower() for title in self.titles}
        for title, value in keys.items():
            if title.lower() not in own:
                self.add_constant(title, value)

    def add_constant(self, title: str, value: str) -> int:
        self.keys[self.width] = value
        self.titles.append(title)
        self.sample.append([value] * max(1, len(self.sample[0])))
        return self.width - 1

    def blocks(self, columns: dict[str, int], share: Share = WHOLE) -> Iterator[Block]:
        stored = {role: index for role, index in columns.items() if index not in self.keys}
        for block in filter(len, self._read(stored, share)):
            given = {
                role: pa.repeat(self.keys[index], len(block))
                for role, index in columns.items()
                if index in self.keys
            }
            yield replace(block, columns=block.columns | given)

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        raise NotImplementedError

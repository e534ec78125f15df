"""A sparse matrix in the Matrix Market format. Its rows and columns are named from 1."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.share import Share
from stages.core.tables.block import Block
from stages.core.tables.edges.formats import FormatReader, bad_line, with_fields
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat

_BANNER = re.compile(r"(?i)\s*%+ ?MatrixMarket\s+matrix\b(.*)")


def is_mtx(file: TextFile) -> bool:
    return bool(_BANNER.match(file.top))


class MatrixReader(FormatReader):
    def __init__(self, file: TextFile, asked: TextFormat) -> None:
        super().__init__(file, asked)
        self.is_symmetric, has_values = self._read_banner(_BANNER.match(file.top))
        sizes = "".join(file.plain_lines[:1])
        if not re.fullmatch(r"\s*(?:[0-9]{1,18}\b\s*){3}", sizes):
            raise InputError(
                f"{self.source}: {clip(sizes)} stands where the counts of rows, columns and "
                "entries belong: write the matrix again"
            )
        *self._shape, self._declared = map(int, sizes.split())
        self.is_rectangular = self._shape[0] != self._shape[1]
        # Whether to give each entry of a symmetric matrix both ways, for a directed graph.
        self.mirrors = False
        self._lines = 0
        if has_values:
            self.add_column("weight", "weight")

    def _read_banner(self, banner: re.Match[str] | None) -> tuple[bool, bool]:
        words = " ".join(banner[1].lower().split()) if banner else ""
        values = "pattern|(?:unsigned-)?integer|real|double"
        kind = re.fullmatch(f"coordinate ({values}) (general|symmetric)", words)
        if kind:
            return kind[2] == "symmetric", kind[1] != "pattern"
        if not banner:
            raise InputError(
                f"{self.source} does not start with the banner %%MatrixMarket: add it, or read "
                "the file with --format table"
            )
        if words.startswith("array"):
            raise InputError(
                f"{self.source} is a dense Matrix Market array: write it sparse, as "
                "scipy.io.mmwrite does with scipy.sparse.coo_array(matrix)"
            )
        raise InputError(
            f"{self.source} is a Matrix Market file of the kind {clip(words)}: write it as "
            "`coordinate`, then `pattern`, `integer` or `real`, then `general` or `symmetric`"
        )

    def _read(self, columns: dict[str, int], share: Share) -> Iterator[Block]:
        yield from super()._read(columns, share)
        if (entries := self._lines - 1) != self._declared:
            raise InputError(
                f"{self.source} declares {self._declared} entries and has {entries}: it is cut "
                "short or was edited, so copy it again or mend the count"
            )

    def _parse(self, lines: Block, columns: dict[str, int]) -> Iterator[Block]:
        # The first line of all holds the sizes.
        earlier, self._lines = self._lines, self._lines + len(lines)
        lines = lines if earlier else lines.filter(np.arange(len(lines)) > 0)
        split = pc.ascii_split_whitespace(lines["line"])
        if (wrong := split.value_lengths().to_numpy() != (width := len(self.roles))).any():
            raise bad_line(lines, wrong, f"{width} numbers, as the banner says: mend it")
        fields = [pc.list_element(split, index) for index in range(width)]
        fields[:2] = [self._indices(lines, fields[axis], self._shape[axis]) for axis in (0, 1)]
        yield with_fields(lines, fields, columns)
        if self.mirrors:
            fields[:2] = fields[1], fields[0]
            mirrored = with_fields(lines, fields, columns)
            yield mirrored.filter(pc.not_equal(fields[0], fields[1]).to_numpy(False))

    @staticmethod
    def _indices(lines: Block, texts: pa.Array, size: int) -> pa.Array:
        digits = pc.and_(pc.ascii_is_decimal(texts), pc.less(pc.binary_length(texts), 19))
        indices = pc.if_else(digits, texts, "0").cast(pa.int64())
        if (wrong := (indices.to_numpy() < 1) | (indices.to_numpy() > size)).any():
            raise bad_line(
                lines, wrong, f"within the matrix, which counts from 1 to {size}: mend it"
            )
        return indices

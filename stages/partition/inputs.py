"""The edge files of a run, opened in turn, and what their names and headers say of the graph."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from stages.core.graph.node_types import PLAIN, SIDES, NodeTypes
from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.runtime.job import Progress
from stages.core.tables.columns import Expected
from stages.core.tables.dialect import MARKS
from stages.core.tables.edges.file import EdgeFile, open_edges
from stages.core.tables.edges.mtx import MatrixReader
from stages.core.tables.faults import NoRowsError
from stages.core.tables.lines import SAMPLE_LINES
from stages.core.tables.paths import below, folder_keys
from stages.core.tables.text import TextTable
from stages.core.tables.words import name_two_kinds, role_of
from stages.partition.options import PartitionOptions
from stages.partition.sources import EdgeSource, Sources

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(?:val|valid|validation|dev|test|testing)(?![a-z])")
_TRAIN = re.compile(r"(?i)(?<![a-z])train(?:ing)?(?![a-z])")
_COMMENT = re.compile(r"(?m)^ *[#%]+(?: |MatrixMarket|[A-Za-z]+ ).*")
_NOT = r"(?<!not )(?<!non-)(?<!not a )(?<!not an )"
# The second sign of each is how KONECT's files begin.
_SAYS_BIPARTITE = re.compile(rf"(?i){_NOT}\b(?:bipartite|two-mode)\b|^% *bip\b")
_SAYS_UNDIRECTED = re.compile(rf"(?i){_NOT}\bundirected\b|^% *sym\b|MatrixMarket.*\bsymmetric")


class EdgeInputs:
    """`options` gains what the first file settles: a matrix's symmetry, or its two sides."""

    def __init__(
        self, sources: Sources, options: PartitionOptions, block_bytes: int, progress: Progress
    ) -> None:
        self.sources = sources
        self._block_bytes, self._progress = block_bytes, progress
        self.options = self._asked = options
        self._said: set[str] = set()
        self._opened = ((source, file) for source in sources.edges for file in self._open(source))
        self._first: tuple[EdgeSource, EdgeFile] | None = next(self._opened)
        # Of several relations, the first cannot speak for the others.
        if isinstance(matrix := self._first[1].reader, MatrixReader) and not sources.edge_types:
            bipartite = options.bipartite or (matrix.is_rectangular and not sources.nodes)
            undirected = options.undirected or (matrix.is_symmetric and not bipartite)
            self.options = replace(options, bipartite=bipartite, undirected=undirected)
        for source in sources.edges:
            if source.split == "train":
                _check_folders(source.given, source.files, progress)

    @property
    def name_spaces(self) -> NodeTypes:
        """The types that the edges alone tell. Those of `--nodes` share one name space."""
        return self.sources.node_types or (SIDES if self.options.bipartite else PLAIN)

    def __iter__(self) -> Iterator[tuple[EdgeSource, EdgeFile]]:
        """Each file that has rows. For one call."""
        opened, self._first = self._first, None
        while opened:
            self._check(*opened)
            yield opened
            opened = next(self._opened, None)

    def _open(self, source: EdgeSource) -> Iterator[EdgeFile]:
        empty: NoRowsError | None = None
        headers, single_rows, found = [], [], False
        options, paths = self._asked, source.files
        types = source.edge_type.ends if source.edge_type else None
        expected = Expected(types, weight=options.min_weight is not None, time=options.by_time)
        for path in paths:
            try:
                with source.advising():
                    file = open_edges(
                        path,
                        options.text,
                        source.columns,
                        self._progress,
                        folder_keys(path, source.given),
                        self._block_bytes,
                        expected,
                        own_layout=len(self.sources.edge_types) > 1,
                    )
            except NoRowsError as error:
                empty = empty or error
                continue
            table = file.reader
            if table.header and table.header not in headers:
                headers.append(table.header)
            # With no rows below it, a header is known only by the other parts'.
            if file.text and not table.header and file.text.top.count("\n") == 1 < len(paths):
                single_rows.append(file)
            else:
                found = True
                yield file
        rest = [file for file in single_rows if file.reader.sample[0] not in headers]
        if empty and not found and not rest:
            raise empty
        yield from rest

    def _check(self, source: EdgeSource, file: EdgeFile) -> None:
        options, split = self.options, source.split
        if isinstance(matrix := file.reader, MatrixReader):
            self._check_matrix(source, matrix)
        elif file.text:
            comments = _COMMENT.findall(file.text.opening)[:100]
            for flag, sign in (("bipartite", _SAYS_BIPARTITE), ("undirected", _SAYS_UNDIRECTED)):
                if comment := next(filter(sign.search, comments), None):
                    self._says(flag, f"{file.source} has the comment {clip(comment)}")
        header, sample = file.table.header, file.table.sample
        # Beside relations, one name may well be at both ends. Numbers count each kind apart.
        numbered = all(row[file.columns["head"]].isdecimal() for row in sample)
        may_merge = numbered or "relation" not in file.columns
        if may_merge and file.end_titles and name_two_kinds(*file.end_titles):
            self._says("bipartite", f"{file.source} has the columns {clip_all(file.end_titles)}")
        for index, column in enumerate(zip(*sample[:200], strict=True)):
            values = {value.lower() for value in column}
            name = header[index].lower() if header else ""
            if values == {"undirected"} or (name, values) == ("directed", {"false"}):
                self._says("undirected", f"a column of {file.source} calls its edges undirected")
            if role_of(name) == "split" and split == "train" and values != {"train"}:
                self._progress.warn(
                    "the `split` column of the edges is not read, so all of them train: put the "
                    "held-out rows in files of their own, and give those as --valid and --test"
                )
        unsure = isinstance(file.reader, TextTable) and options.text.comments is None
        marked = [row[0].startswith(MARKS) for row in sample] if unsure else []
        if len(marked) > SAMPLE_LINES and all(marked[:SAMPLE_LINES]) and not all(marked):
            self._progress.warn(
                f"{file.source} starts with thousands of lines like {clip(sample[0][0])}, which "
                "were read as edges: give --comments to skip them, or --no-comments to confirm"
            )

    def _check_matrix(self, source: EdgeSource, matrix: MatrixReader) -> None:
        options, edge_type = self.options, source.edge_type
        two_types = len(set(self.name_spaces.of_ends(edge_type))) == 2
        if matrix.is_rectangular and not two_types:
            flag = "two types with --edges" if self.sources.is_typed else "--bipartite"
            raise InputError(
                f"{matrix.source} is not square, so its rows and columns are different nodes: "
                f"give {flag}"
            )
        matrix.mirrors = matrix.is_symmetric and (two_types or not options.undirected)
        implied = options.undirected and not self._asked.undirected
        if implied and source.split == "train" and not matrix.is_symmetric:
            self._progress.warn(
                f"{matrix.source} is not symmetric, and was read as undirected like the first "
                "matrix: give --undirected to confirm that, or give this file first"
            )

    def _says(self, flag: str, evidence: str) -> None:
        # A bipartite graph's edges have no direction to lose.
        settled = self.name_spaces.are_sides or getattr(self.options, flag)
        settled |= flag == "bipartite" and self.sources.is_typed
        # Of several relations only one may be undirected, and the flag is for all.
        settled |= len(self.sources.edge_types) > 1
        if not settled and flag not in self._said:
            self._said.add(flag)
            meaning = "a head and a tail of one name were read as one node"
            if flag == "undirected":
                meaning = "each edge was read as holding one way"
            self._progress.warn(f"{evidence}, but {meaning}: give --{flag}")


def _check_folders(given: list[Path], files: list[Path], progress: Progress) -> None:
    """Warn if the training files are named like all the splits of a data set."""
    names = [str(below(file, given)) for file in files]
    held_out = [name for name in names if _HELD_OUT.search(name)]
    others = [name for name in names if not _HELD_OUT.search(name)]
    if held_out and any(map(_TRAIN.search, others)):
        progress.warn(
            f"the edges of {clip_all(held_out, 3)} train too: to hold them out, give the training "
            "edges alone, and the others as --valid and --test"
        )

"""RDF as N-Triples or N-Quads. A name keeps its angle brackets."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from stages.core.tables.block import Block
from stages.core.tables.edges.formats import FormatReader, fields_of, with_fields
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat

_IRI = "<[^<>]*>"
_NODE = rf'{_IRI}|_:[^\s<"]*[^\s<".]'
_LITERAL = rf'"(?:[^"\\]|\\.)*"(?:@[A-Za-z0-9-]+|\^\^{_IRI})?'
_STATEMENT = (
    rf"^(?P<head>{_NODE})\s*(?P<relation>{_IRI})\s*(?P<tail>{_NODE}|{_LITERAL})"
    rf"\s*(?:(?:{_NODE})\s*)?\.\s*(?:#.*)?$"
)
_EXPECTED = "a statement of N-Triples, like <a> <p> <b> and a full stop: mend it"
_ESCAPE = re.compile(
    r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|\\U(00(?:0[1-9a-fA-F]|10)[0-9a-fA-F]{4})"
)


def is_ntriples(file: TextFile) -> bool:
    lines = pa.array([line.strip() for line in file.plain_lines[:20]], pa.string())
    return 2 * pc.match_substring_regex(lines, _STATEMENT).true_count > len(lines)


def _unescaped(names: pa.Array) -> pa.Array:
    """Writers differ on whether they escape a letter beyond ASCII."""
    escaped = pc.match_substring(names, "\\")
    plain = [
        _ESCAPE.sub(lambda code: chr(int(code[1] or code[2], 16)), name)
        for name in names.filter(escaped).to_pylist()
    ]
    return pc.replace_with_mask(names, escaped, pa.array(plain)) if plain else names


class TripleReader(FormatReader):
    """A literal is a value and no node, so statements that end in one are counted and left out."""

    def __init__(self, file: TextFile, asked: TextFormat) -> None:
        super().__init__(file, asked)
        self.titles, self.sample = ["subject", "predicate", "object"], [[], [], []]
        self.roles = {"head": 0, "relation": 1, "tail": 2}
        self.counts["literals_left_out"] = 0

    def _parse(self, lines: Block, columns: dict[str, int]) -> Iterator[Block]:
        fields = fields_of(lines, _STATEMENT, _EXPECTED)
        literal = pc.starts_with(fields[2], '"').to_numpy(False)
        self.counts["literals_left_out"] += int(literal.sum())
        names = [_unescaped(field.filter(~literal)) for field in fields]
        yield with_fields(lines.filter(~literal), names, columns)

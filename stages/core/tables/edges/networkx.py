"""What networkx's `write_edgelist` writes: two names, and a dict of attributes or a weight."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stages.core.runtime.errors import InputError
from stages.core.tables.block import Block, matching
from stages.core.tables.edges.formats import FormatReader, bad_line, fields_of
from stages.core.tables.lines import TextFile
from stages.core.tables.options import TextFormat
from stages.core.tables.words import role_of

# A dict is taken apart by patterns and never evaluated. Its values may nest a few levels.
_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PLAIN = r"""[^'"(){}\[\],]"""
_GROUP = rf"[({{\[](?:{_STRING}|{_PLAIN}|,)*[)}}\]]"
for _ in range(3):
    _GROUP = rf"[({{\[](?:{_STRING}|{_PLAIN}|,|{_GROUP})*[)}}\]]"
_VALUE = rf"(?:{_STRING}|{_PLAIN}|{_GROUP})+"
_DICT_START = r"""\{(?:\}$|['"][^'"]*['"]:|\d+: )"""
_DATA = r"\{.*\}|[-+.\d][-+.\deE]*"
_EXPECTED = (
    "two names and a dict or a weight: if a name holds the separator, write the file again with "
    "delimiter='\\t'"
)


def is_networkx(file: TextFile) -> bool:
    lines = file.plain_lines
    ending = re.compile(rf"[\s,;|]{_DICT_START}")
    return bool(lines) and all(
        line.rstrip()[-1] == "}" and ending.search(line.rstrip()) for line in lines
    )


def _attribute(dicts: pa.Array, key: str) -> pa.Array:
    """As text, or null where a dict lacks it."""
    pattern = rf"""^\{{(?:{_VALUE}, *)*?['"]{re.escape(key)}['"]: *(?P<value>{_VALUE})[,}}]"""
    encoded = dicts.dictionary_encode()
    (values,) = pc.extract_regex(encoded.dictionary, pattern).flatten()
    # NumPy's numbers are written like np.float64(0.5).
    values = pc.replace_substring_regex(values, r"^np\.\w+\((.*)\)$", r"\1")
    return pc.replace_substring_regex(values, r"""^['"](.*)['"]$""", r"\1").take(encoded.indices)


class NetworkxReader(FormatReader):
    """Its columns are head, tail, weight, and the other attributes that the first lines have."""

    def __init__(self, file: TextFile, asked: TextFormat) -> None:
        super().__init__(file, asked)
        lines = [line.strip() for line in file.plain_lines[:200]]
        before_dict = re.search(rf"([\s,;|]) *{_DICT_START}", lines[0]) if lines else None
        usual = next((each for each in "\t ,;|" if each in "".join(lines[:1])), " ")
        separator = asked.separator or (before_dict[1] if before_dict else usual)
        gap, name = f" *{re.escape(separator)} *", f"[^{re.escape(separator)}]*?"
        if separator == " ":
            gap, name = r"[ \t]+", r"[^ \t]+"
        ends, data = f"(?P<head>{name}){gap}(?P<tail>{name})", f"{gap}(?P<data>{_DATA})"
        self._pattern, self._like_a_row = f"^{ends}(?:{data})?$", f"^{ends}{data}$"

        self.add_column("weight", "weight")
        for key in dict.fromkeys(re.findall(r"""[{ ,]['"]([^'"]+)['"]:""", "\n".join(lines))):
            if key != "weight":
                everywhere = len(key) > 1 and all(f"{key!r}:" in line for line in lines)
                is_relation = everywhere and role_of(key) == "relation"
                is_relation &= "relation" not in self.roles
                self.add_column(key, "relation" if is_relation else None)

    def _comments(self, lines: Block) -> np.ndarray:
        return self._comments_unless(lines, self._like_a_row)

    def _parse(self, lines: Block, columns: dict[str, int]) -> Iterator[Block]:
        heads, tails, data = fields_of(lines, self._pattern, _EXPECTED)
        if (lone := matching(tails, f"^{_DICT_START}")).any():
            raise InputError(
                f"{lines.where(int(lone.argmax()))}: one name and a dict, as in a multiline "
                "adjacency list: write the graph with write_edgelist"
            )
        if not (sound := matching(data, rf"^(?:[^{{]*|\{{(?:{_VALUE},?)*\}})$")).all():
            raise bad_line(lines, ~sound, _EXPECTED)

        def column(index: int) -> pa.Array:
            if index < 2:
                return (heads, tails)[index]
            values = _attribute(data, self.titles[index])
            return pc.if_else(matching(data, "^[^{]"), data, values) if index == 2 else values

        own = {role: column(index) for role, index in columns.items()}
        # An edge with no weight has 1, and a block of such edges has no weights.
        if (weights := own.pop("weight", None)) and weights.null_count < len(weights):
            own["weight"] = weights.fill_null("1")
        yield replace(lines, columns=own)

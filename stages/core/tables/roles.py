"""From a table's columns to their roles: by a SPEC, by titles and values, or by a question."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stages.core.runtime.errors import InputError, clip, clip_all
from stages.core.tables.faults import LayoutError
from stages.core.tables.splits import OTHER_SPLIT, split_number
from stages.core.tables.table import Table
from stages.core.tables.words import is_id, letters_of, role_of

Test = Callable[[str], object]
_NO_COLUMN = "_"


@dataclass(frozen=True)
class Spec:
    """A flag like `--columns`, and the `text` that it was given, if any.

    The text lists a role or `_` for each column, or has items like ROLE=TITLE. Where `feature` is
    a role, a title alone is one.
    """

    flag: str
    roles: tuple[str, ...]
    example: str
    text: str | None = None

    def __post_init__(self) -> None:
        given = self.places or [role for role, _ in self.pairs]
        single = [role for role in given if role not in (_NO_COLUMN, "feature")]
        if not set(given) <= {*self.roles, _NO_COLUMN} or len(set(single)) < len(single):
            raise InputError(
                f"{self.flag} {clip(self.text)} may give each of {', '.join(self.roles)} once: "
                f"write it like {self.example}, or list each column's role, with _ to skip one"
            )

    @property
    def places(self) -> list[str]:
        """Each column's role, if they are given by position."""
        parts = [part.strip().lower() for part in (self.text or "").split(",") if self.text]
        are_titles = "feature" in self.roles and not set(parts) <= {*self.roles, _NO_COLUMN}
        return [] if are_titles or "=" in (self.text or "") else parts

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Roles and their titles, if they are given by name."""
        parts = self.text.split(",") if self.text and not self.places else []
        pairs = (part.partition("=")[::2] if "=" in part else ("feature", part) for part in parts)
        return [(re.sub("^features$", "feature", r.strip().lower()), t.strip()) for r, t in pairs]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(title.lower() for _, title in self.pairs) - {_NO_COLUMN}

    def gives(self, role: str) -> bool:
        return role in self.places or dict(self.pairs).get(role, _NO_COLUMN) != _NO_COLUMN

    def fits(self, table: Table) -> bool:
        return bool(self.names) and self.names <= {title.lower() for title in table.titles}


class Roles:
    """The columns of one table as they get their roles. `features` are those that a SPEC lists."""

    def __init__(self, table: Table, spec: Spec) -> None:
        self.table, self.spec = table, spec
        self.found: dict[str, int] = {}
        self.features: list[int] = []
        # The columns that are not to be read, and the roles that no column is to have.
        self.skipped: set[int] = set()
        self.declined = {role for role, title in spec.pairs if title == _NO_COLUMN}
        given = list(zip(spec.places, self._counted(), strict=True)) if spec.places else []
        given += [(role, self._titled(title)) for role, title in spec.pairs if title != _NO_COLUMN]
        for role, index in given:
            if index not in self.free and index not in self.margins:
                raise InputError(
                    f"{spec.flag} gives {clip(table.titles[index])} two roles: keep one"
                )
            if role == "feature":
                self.features.append(index)
            elif role == _NO_COLUMN:
                self.skipped.add(index)
            else:
                self.found[role] = index

    @property
    def margins(self) -> list[int]:
        """A spreadsheet's empty columns, and an index that has no name, while they have no role."""
        table, margins = self.table, list[int]()
        for index, title in enumerate(table.titles):
            is_first = index == len(margins)
            if table.has_header:
                word = letters_of(title)
                is_blank = not title or re.fullmatch(r"unnamed\d+", word)
                if is_blank or (is_first and word in ("index", "idx", "row", "")):
                    margins.append(index)
            elif not title and not any(table.sample[index]):
                margins.append(index)
        return [index for index in margins if index not in self.found.values()]

    @property
    def free(self) -> list[int]:
        """The columns that have no role yet."""
        taken = {*self.found.values(), *self.features, *self.skipped, *self.margins}
        return [index for index in range(self.table.width) if index not in taken]

    def title(self, role: str) -> str:
        return self.table.titles[self.found[role]] if role in self.found else ""

    def having(self, test: Test) -> list[int]:
        titles = self.table.titles
        return [index for index in self.free if titles[index] and test(titles[index])]

    def take(self, role: str, *tests: Test, or_none: bool = False) -> bool:
        """Give `role` to the column whose title passes the earliest test.

        Of several, an id goes before a name, and a file's own column before a folder's key.
        Any that then remain raise a question or, with `or_none`, leave the role open.
        """
        if role in self.found or role in self.declined:
            return role in self.found
        for found in filter(None, map(self.having, tests)):
            found = [index for index in found if index not in self.table.keys] or found
            found = [index for index in found if is_id(self.table.titles[index])] or found
            if len(found) == 1:
                self.found[role] = found[0]
                return True
            if or_none:
                return False
            titles = clip_all(self.table.titles[index] for index in found)
            raise self.doubt(f"each of {titles} could be the {role}")
        return False

    def take_by_word(self, role: str, or_none: bool = False) -> bool:
        """By the role's own name, or else by a word for it."""
        tests = (lambda title: letters_of(title) == role, lambda title: role_of(title) == role)
        return self.take(role, *tests, or_none=or_none)

    def take_split(self, among: Sequence[int]) -> None:
        """A column is the split by its title or, `among` some, by holding such words."""
        table = self.table
        if not self.take_by_word("split") and "split" not in self.declined:
            for index in among:
                values = set(table.sample[index])
                numbers = set(map(split_number, values)) if len(values) < 10 else set()
                is_split = OTHER_SPLIT not in numbers or (len(numbers) > 2 and 0 in numbers)
                if is_split and numbers and role_of(table.titles[index]) not in self.spec.roles:
                    self.found["split"] = index
        if table.keys.get(self.found.get("split", -1)) == "":
            raise LayoutError(
                f"{table.source} is named for no split, among files that are",
                f"rename it, leave it out, or give {self.spec.flag} split=_ to read all as one",
            )

    def doubt(self, cause: str, example: str | None = None) -> LayoutError:
        """A question that lists the columns. It offers no reading that could be wrong."""
        table = self.table
        kind, shown = "the columns", [title for title in table.titles if title]
        if not table.has_header:
            kind, shown = "no header, and rows like", [column[0] for column in table.sample]
            example = None if "NAME" in (example or "") else example
            example = example or "a role or _ for each column, between commas"
        elif not example:
            example = f"{self.spec.example} or the like"
        return LayoutError(
            f"{table.source} has {kind} {clip_all(shown, 30)}, and {cause}",
            f"give {self.spec.flag} {example} (the roles are {', '.join(self.spec.roles)})",
        )

    def _counted(self) -> list[int]:
        """The columns that a list of roles stands for. It need not count those that no file has."""
        table, count = self.table, len(self.spec.places)
        own = list(range(table.has_hidden_index, table.width - len(table.keys)))
        index, keys = [0] * table.has_hidden_index, list(table.keys)
        for columns in (own, own + keys, index + own, index + own + keys):
            if len(columns) == count:
                return columns
        raise LayoutError(
            f"{self.spec.flag} lists {count} column(s), and {table.source} has {len(own)}",
            "give --delimiter" if len(own) == 1 else "list each one, with _ for those to skip",
        )

    def _titled(self, name: str) -> int:
        found = [at for at, title in enumerate(self.table.titles) if title.lower() == name.lower()]
        if len(found) != 1:
            raise self.doubt(f"{self.spec.flag} needs just one that is named {clip(name)}")
        return found[0]

"""What a keyword may be given, and the text that the command's flag gets for it."""

import numbers
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias, TypeVar
from uuid import UUID

from gemb.errors import InputError

if TYPE_CHECKING:
    from gemb._declared import Keywords


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Frame(Protocol):
    """Not every library's stubs declare the method above."""

    @property
    def columns(self) -> Any: ...


class Matrix(Protocol):
    """An array, a tensor or a sparse matrix."""

    @property
    def shape(self) -> Any: ...


Each = TypeVar("Each")
Location: TypeAlias = str | os.PathLike[str]
# A graph, a mapping and a list of rows can all be iterated over.
Table: TypeAlias = Location | ArrowStream | Frame | Matrix | Iterable[Any]
Name: TypeAlias = str | SupportsIndex | UUID | tuple[Any, ...]
Spec: TypeAlias = str | Sequence[str | int] | Mapping[str, Name]
# For a flag that may be repeated. A mapping's items are given as KEY=VALUE.
Repeated: TypeAlias = Each | Iterable[Each] | Mapping[str, Any]
Result: TypeAlias = dict[str, Any]


def is_a(value: object, module: str, kind: str) -> bool:
    """A value can be a library's only if the caller has imported that library."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_sparse(value: object) -> bool:
    return is_a(value, "scipy.sparse", "sparray") or is_a(value, "scipy.sparse", "spmatrix")


def is_location(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_address(value: object) -> bool:
    return isinstance(value, str) and bool(re.match(r"[A-Za-z][\w+.-]*://", value))


def is_single(value: object) -> bool:
    """A table is one value, though it can be iterated over. A column of names is several."""
    is_table = any(hasattr(type(value), name) for name in ("columns", "schema"))
    is_scalar = isinstance(value, str | bytes) or not isinstance(value, Iterable)
    return is_table or is_scalar or getattr(value, "ndim", None) == 0


def _plain(value: Any) -> Any:
    """Python's own value for a scalar of Arrow, numpy or torch."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "as_py"):
        return value.as_py()
    return value.item() if getattr(value, "ndim", None) == 0 else value


def name_of(node: Any) -> str:
    """The text that stands for a node, in edges and in questions alike."""
    node = _plain(node)
    # pandas turns an integer into a float wherever its row has one.
    if isinstance(node, float) and node.is_integer() and abs(node) < 2**53:
        return str(int(node))
    if isinstance(node, bytes):
        return node.decode(errors="backslashreplace")
    if str(node) == object.__repr__(node):
        raise InputError(f"a {type(node).__name__} has no name as text: give text or a number")
    return str(node)


def local_path(keyword: str, location: Location) -> Path:
    if is_address(location):
        raise InputError(
            f"`{keyword}` cannot be an address: give a folder on a local or shared disk"
        )
    return Path(location)


def new_folder(temp_dir: Location | None) -> str:
    if temp_dir is not None:
        local_path("temp_dir", temp_dir).mkdir(parents=True, exist_ok=True)
    return tempfile.mkdtemp(prefix="gemb-", dir=temp_dir and Path(temp_dir).absolute())


class Texts(ExitStack):
    """Spells values for one call. A table becomes a file, which lasts as long as this."""

    def __init__(self, temp_dir: Location | None = None) -> None:
        super().__init__()
        self.temp_dir = temp_dir
        self._files: dict[str, str] = {}
        self._explanations: dict[tuple[str, str], str] = {}

    def with_files(self, keywords: "Keywords", given: dict[str, Any]) -> dict[str, Any]:
        """`given` with a path for each table, and with the flags that its tables imply."""
        tables = {
            keyword: flag.is_repeated
            for keyword, flag in keywords.items()
            if flag.option.is_table and given.get(keyword) is not None
        }
        if all(is_location(given[keyword]) for keyword in tables):
            return given
        from gemb._tables import as_files

        return as_files({keyword: given.get(keyword) for keyword in keywords}, tables, self)

    def spell(self, keyword: str, value: Any, is_repeated: bool) -> list[str]:
        """A text for each time that the flag is given."""
        return _each(keyword, value) if is_repeated else [_word(keyword, value)]

    def new_file(self, keyword: str, suffix: str) -> Path:
        folder = new_folder(self.temp_dir)
        self.callback(shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, re.sub(r"\W", "-", keyword)[:100] + suffix)
        self.call(path, f"the table `{keyword}`")
        return path

    def call(self, path: Path, words: str) -> None:
        self._files[str(path)] = words

    def explain(self, path: Path, sign: str, explanation: str) -> None:
        """An error that names both the file and `sign` gives way to `explanation`."""
        self._explanations[str(path), sign] = explanation

    def restore(self, message: str) -> str:
        """Call each table by its keyword, since the user has never seen its file."""
        for path, words in self._files.items():
            message = message.replace(path, words)
        return message

    def restore_error(self, message: str) -> str:
        for signs, explanation in self._explanations.items():
            if all(sign in message for sign in signs):
                return explanation
        return self.restore(message)


def _word(keyword: str, value: Any) -> str:
    value = _plain(value)
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real | UUID):
        return name_of(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping | list | tuple):
        return ",".join(_each(keyword, value))
    raise InputError(f"`{keyword}` cannot be a {type(value).__name__}: give text or a number")


def _each(keyword: str, value: Any) -> list[str]:
    # The nodes of a networkx graph are a set and a mapping at once.
    if isinstance(value, Mapping) and not isinstance(value, Set):
        return [f"{key}={_word(str(key), each)}" for key, each in value.items()]
    return [
        name_of(each) if isinstance(each, tuple) else _word(keyword, each)
        for each in ([value] if is_single(value) else value)
    ]

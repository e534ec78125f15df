"""What a keyword may be given, and the text that the command's flag gets for it."""

import numbers
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, SupportsIndex, TypeAlias, TypeVar

from gemb.errors import InputError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Frame(Protocol):
    """Not every library's stubs declare the method above."""

    @property
    def columns(self) -> Any: ...


Each = TypeVar("Each")
Location: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = Location | ArrowStream | Frame
Name: TypeAlias = str | SupportsIndex
Spec: TypeAlias = str | Sequence[str | int] | Mapping[str, str | int]
# For a flag that may be repeated. A mapping's items are given as KEY=VALUE.
Repeated: TypeAlias = Each | Iterable[Each] | Mapping[str, Any]
Result: TypeAlias = dict[str, Any]


def is_single(value: object) -> bool:
    """A table is one value, though it can be iterated over. A column of names is several."""
    is_table = any(hasattr(type(value), name) for name in ("columns", "schema"))
    return is_table or isinstance(value, str) or not isinstance(value, Iterable)


def new_folder(temp_dir: Location | None) -> str:
    if temp_dir is not None:
        Path(temp_dir).mkdir(parents=True, exist_ok=True)
    return tempfile.mkdtemp(prefix="gemb-", dir=temp_dir and Path(temp_dir).absolute())


class Texts(ExitStack):
    """Spells values for one call. A table becomes a Parquet file, which lasts as long as this."""

    def __init__(self, temp_dir: Location | None = None) -> None:
        super().__init__()
        self._temp_dir = temp_dir
        self._tables: dict[str, str] = {}

    def spell(
        self, keyword: str, value: Any, is_repeated: bool, is_table: bool = False
    ) -> list[str]:
        """A text for each time that the flag is given."""
        one = self._file if is_table else self._word
        return _each(keyword, value, one) if is_repeated else [one(keyword, value)]

    def restore(self, message: str) -> str:
        """Call each table by its keyword, since the user has never seen its file."""
        for path, keyword in self._tables.items():
            message = message.replace(path, f"the table `{keyword}`")
        return message

    def _word(self, keyword: str, value: Any) -> str:
        value = value.as_py() if hasattr(value, "as_py") else value
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        # pandas turns an integer into a float wherever its row has one.
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        if isinstance(value, numbers.Real):
            return str(value)
        if isinstance(value, Mapping | list | tuple):
            return ",".join(_each(keyword, value, self._word))
        raise InputError(f"`{keyword}` cannot be a {type(value).__name__}: give text or a number")

    def _file(self, keyword: str, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        if hasattr(value, "__arrow_c_stream__"):
            return self._write(keyword, value)
        raise InputError(
            f"`{keyword}` has a {type(value).__name__}, not a table: give a path, or a pandas, "
            "Polars or Arrow table"
        )

    def _write(self, keyword: str, value: Any) -> str:
        import pyarrow as pa
        import pyarrow.parquet as pq

        folder = new_folder(self._temp_dir)
        self.callback(shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, re.sub(r"\W", "-", keyword)[:100] + ".parquet")
        try:
            batches = pa.RecordBatchReader.from_stream(value)
            fields = [each.with_type(_without_views(each.type)) for each in batches.schema]
            schema = pa.schema(fields, batches.schema.metadata)
            with pq.ParquetWriter(path, schema, use_dictionary=False) as file:
                for batch in batches:
                    file.write_batch(batch.cast(schema))
        except (pa.ArrowException, ValueError) as error:
            cause = "; ".join(map(str, error.args))
            raise InputError(
                f"the table `{keyword}` cannot be read ({cause}): give a table whose columns each "
                "have one type, and a name of their own"
            ) from error
        self._tables[str(path)] = keyword
        return str(path)


def _each(keyword: str, value: Any, spell: Callable[[str, Any], str]) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={spell(str(key), each)}" for key, each in value.items()]
    return [spell(keyword, each) for each in ([value] if is_single(value) else value)]


def _without_views(kind: Any) -> Any:
    """Polars hands text over as views, which Parquet's writer takes only at the top level."""
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind

"""The paths that a user gives: the files that they lead to, and those files' bytes."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import pyarrow as pa

from stages.core.runtime.errors import InputError
from stages.core.storage.artifact import MANIFEST, digest_of, file_fingerprint
from stages.core.tables.foreign import refuse_url

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def user_path(text: str | Path) -> Path:
    """The path in a flag's value."""
    return text if isinstance(text, Path) else Path(text)


def source_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def open_bytes(path: Path) -> BinaryIO:
    """A file or a pipe, to be read from its start."""
    return sys.stdin.buffer if str(path) == "-" else path.open("rb")


def open_random(path: Path) -> pa.NativeFile:
    """A file, to be read at any place. It closes with its last reader."""
    # Arrow takes a path that is not UTF-8 only as bytes.
    return pa.OSFile(os.fsencode(path))


def read_fault(path: Path, place: str, error: OSError) -> InputError:
    """What to say of a read that failed at `place`, such as "after line 7"."""
    return InputError(
        f"{source_name(path)}, {place}: {error}: the file is cut short or damaged, so copy it again"
    )


def list_files(paths: Iterable[Path]) -> list[Path]:
    """Expand directories, less the hidden files and `_SUCCESS` markers that other tools leave."""
    files = []
    for path in paths:
        if str(path) != "-" and not path.exists():
            refuse_url(str(path))
            raise InputError(f"{path} does not exist: check the path")
        if not path.is_dir():
            files.append(path)
            continue
        if (path / MANIFEST).exists():
            raise InputError(f"{path} is a gemb artifact: give a text or Parquet file")
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file()
            and file.stat().st_size
            and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        ]
        refuse_logged_tables(path, found)
        if not found:
            raise InputError(f"{path} holds no data files: check the path")
        files += found
    return files


def fingerprint(files: list[Path]) -> list[list[object]] | None:
    """None if one of the files is a pipe."""
    prints = [file_fingerprint(file) for file in files]
    if None in prints:
        return None
    # Copies that one job wrote to several folders may share their name, size and time.
    return [
        [file.name, each, digest_of(str(file.resolve().parent))]
        for file, each in zip(files, prints, strict=True)
    ]


def refuse_logged_tables(given: Path, files: list[Path]) -> None:
    """Such a table keeps the files of deleted rows, and only its log tells which they are."""
    top = given.resolve()
    while "=" in top.name:
        top = top.parent
    inner = {given / each for file in files for each in file.relative_to(given).parents}
    for folder in (top, *sorted(inner)):
        for sign, name in _LOGS.items():
            if any(folder.glob(sign)):
                raise InputError(
                    f"{folder} is a table of {name}, whose files also hold deleted and replaced "
                    f"rows: read it with {name}'s own library, and write it as plain Parquet"
                )


def below(file: Path, given: Sequence[Path]) -> Path:
    """A file's path from where the `given` paths, which led to it, part ways."""
    return file.absolute().relative_to(_shared_folder(tuple(given), Path.cwd()))


@lru_cache(maxsize=4)
def _shared_folder(given: tuple[Path, ...], working_folder: Path) -> str:
    return os.path.commonpath([working_folder / path for path in given])


def folder_keys(file: Path, given: Sequence[Path]) -> dict[str, str]:
    """The keys in the names of the folders between the `given` paths and one of their files."""
    pairs = (name.partition("=") for name in below(file, given).parts[:-1])
    return {
        unquote(key): "" if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }

"""The paths that a user gives: the files that they lead to, and those files' bytes."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePath
from typing import BinaryIO, cast
from urllib.parse import unquote

import pyarrow as pa

from stages.core.runtime.downloads import REQUEST_BYTES, open_object
from stages.core.runtime.errors import InputError
from stages.core.runtime.locations import RemotePath
from stages.core.runtime.locations import user_path as user_path
from stages.core.storage.artifact import MANIFEST, digest_of, file_fingerprint
from stages.core.storage.disk import temporary_folder

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_LOOKUPS_AT_ONCE = 16


def source_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def open_bytes(path: Path) -> BinaryIO:
    """A file or a pipe, to be read from its start."""
    return sys.stdin.buffer if str(path) == "-" else path.open("rb")


def open_random(path: Path) -> pa.NativeFile:
    """A file, to be read at any place. It closes with its last reader."""
    if isinstance(path, RemotePath):
        # One request for a small object, in place of one for each column of each row group.
        if path.stat().st_size <= REQUEST_BYTES:
            return pa.BufferReader(path.read_bytes())
        return pa.PythonFile(open_object(path, in_order=False), "r")
    # Arrow takes a path that is not UTF-8 only as bytes.
    return pa.OSFile(os.fsencode(path))


@contextmanager
def local_copy(path: Path) -> Iterator[Path]:
    """A file that can be mapped into memory. An object is downloaded for the block."""
    if not isinstance(path, RemotePath):
        yield path
        return
    with temporary_folder() as folder:
        copy = Path(folder, path.name)
        with path.open() as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy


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
            raise InputError(f"{path} does not exist: check the path")
        if not path.is_dir():
            files.append(path)
            continue
        found = _objects_in(path) if isinstance(path, RemotePath) else _files_in(path)
        if not found:
            raise InputError(f"{path} holds no data files: check the path")
        files += found
    return files


def _files_in(folder: Path) -> list[Path]:
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} is a gemb artifact: give a text or Parquet file")
    found = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.stat().st_size and not _is_hidden(file.relative_to(folder))
    ]
    refuse_logged_tables(folder, found)
    return found


def _objects_in(prefix: RemotePath) -> list[Path]:
    objects = {each.relative_to(prefix): each for each in prefix.files()}
    if PurePath(MANIFEST) in objects:
        raise InputError(
            f"{prefix} is a gemb artifact, and artifacts stay on a local or shared disk: copy it "
            "there"
        )
    top = prefix
    while "=" in top.name:
        top = top.parent
    for sign, name in _LOGS.items():
        is_inside = any(each.match(sign) for key in objects for each in (key, *key.parents))
        if is_inside or (top != prefix and "*" not in sign and _is_seen(top / sign)):
            raise _logged_table(top, name)
    found = [each for key, each in objects.items() if each.info.size and not _is_hidden(key)]
    return cast(list[Path], found)


def _is_seen(path: RemotePath) -> bool:
    """The credentials may reach no further than the prefix that was given."""
    try:
        return path.exists()
    except InputError:
        return False


def _is_hidden(path: PurePath) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def lies_in(out: Path, folder: Path) -> bool:
    """Whether a local path is in a folder of inputs."""
    is_local = not isinstance(folder, RemotePath)
    return is_local and folder.is_dir() and out.resolve().is_relative_to(folder.resolve())


def fingerprint(files: list[Path]) -> list[list[object]] | None:
    """None if one of the files is a pipe."""
    # An object's version takes a request.
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        is_remote = any(isinstance(file, RemotePath) for file in files)
        prints = list((pool.map if is_remote else map)(file_fingerprint, files))
    if None in prints:
        return None
    # Copies that one job wrote to several folders may share their name, size and time.
    return [
        [file.name, each, digest_of(str(_folder_of(file)))]
        for file, each in zip(files, prints, strict=True)
    ]


def _folder_of(file: Path) -> Path:
    return file.parent if isinstance(file, RemotePath) else file.resolve().parent


def refuse_logged_tables(given: Path, files: list[Path]) -> None:
    """Such a table keeps the files of deleted rows, and only its log tells which they are."""
    top = given.resolve()
    while "=" in top.name:
        top = top.parent
    inner = {given / each for file in files for each in file.relative_to(given).parents}
    for folder in (top, *sorted(inner)):
        for sign, name in _LOGS.items():
            if any(folder.glob(sign)):
                raise _logged_table(folder, name)


def _logged_table(folder: object, name: str) -> InputError:
    return InputError(
        f"{folder} is a table of {name}, whose files also hold deleted and replaced rows: read it "
        f"with {name}'s own library, and write it as plain Parquet"
    )


def below(file: Path, given: Sequence[Path]) -> Path:
    """A file's path from where the `given` paths, which led to it, part ways."""
    return _in_one_tree(file).absolute().relative_to(_shared_folder(tuple(given), Path.cwd()))


@lru_cache(maxsize=4)
def _shared_folder(given: tuple[Path, ...], working_folder: Path) -> str:
    return os.path.commonpath([working_folder / _in_one_tree(path) for path in given])


def _in_one_tree(path: Path) -> Path:
    """A bucket as a folder at the root, so that addresses and paths can be compared."""
    return Path(f"/{path.bucket.name}{path.key}") if isinstance(path, RemotePath) else path


def folder_keys(file: Path, given: Sequence[Path]) -> dict[str, str]:
    """The keys in the names of the folders between the `given` paths and one of their files."""
    pairs = (name.partition("=") for name in below(file, given).parts[:-1])
    return {
        unquote(key): "" if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }

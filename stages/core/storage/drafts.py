"""Writing a user's files: each is a draft beside its place, until it is whole."""

import glob
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import cast

from stages.core.runtime.errors import InputError
from stages.core.runtime.locations import RemotePath, StandardOutput
from stages.core.storage.artifact import (
    CHECKPOINT,
    LOCK,
    MANIFEST,
    is_artifact,
    set_aside,
    stored_names,
)
from stages.core.storage.disk import sync, temporary_folder, try_lock
from stages.core.storage.uploads import upload

# Letters of a name that its draft keeps, so that the draft's name is never too long.
_NAME_LETTERS = 50


def check_not_input(to: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that is an input, under any name, or is one of a folder of tables.

    An artifact's own files need no such call, since `replace_files` never replaces them.
    """
    if not to or isinstance(to, StandardOutput):
        return
    for each in filter(None, inputs):
        if _replaces(to, Path("/dev/stdin") if str(each) == "-" else each):
            raise InputError(f"{to} would replace the input {each}: write to another file")


def _replaces(to: Path, path: Path) -> bool:
    if isinstance(to, RemotePath) and isinstance(path, RemotePath):
        return (
            to.bucket.name == path.bucket.name and to.key.is_relative_to(path.key) and to.is_file()
        )
    if isinstance(to, RemotePath) or isinstance(path, RemotePath) or not to.is_file():
        return False
    among_tables = not is_artifact(path) and path.resolve() in to.resolve().parents
    return path.exists() and (among_tables or path.samefile(to))


@contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which becomes `path` only if the block succeeds."""
    with replace_files([path]) as (draft,):
        yield draft


@contextmanager
def replace_files(paths: Sequence[Path], stale: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Yield a draft for each path. The first is the main file, and the others describe it.

    `stale` files described the old main file, and go with it. No two renames are atomic together,
    so the main file leaves first and comes back last: it never stands beside another's companions.
    A link is followed. A pipe or a device is its own draft. An object's draft is a local file.
    """
    if isinstance(paths[0], StandardOutput):
        yield list(paths)
        return
    if isinstance(paths[0], RemotePath):
        with temporary_folder() as folder:
            drafts = [Path(folder, str(number)) for number in range(len(paths))]
            yield drafts
            upload(drafts, cast(list[RemotePath], paths), cast(list[RemotePath], stale))
        return
    with ExitStack() as stack:
        drafts = [stack.enter_context(_draft(path)) for path in paths]
        yield drafts
        pairs = zip(drafts, paths, strict=True)
        moves = [(draft, path.resolve()) for draft, path in pairs if draft != path]
        for draft, target in moves:
            _copy_access(target, draft)
            sync(draft)
        if (len(paths) > 1 or stale) and paths[0].is_file():
            _delete(paths[0].resolve())
        for path in stale:
            _delete(path)
        for draft, target in reversed(moves):
            draft.replace(target)
            sync(target.parent)


def clear_drafts(path: Path) -> None:
    """Delete what killed runs left for `path`. A live run holds a lock on its draft."""
    if isinstance(path, RemotePath):
        return
    target = path.resolve()
    for draft in target.parent.glob(f".{glob.escape(target.name[:_NAME_LETTERS])}*.draft"):
        with suppress(OSError), draft.open("rb") as stream:
            if _is_draft_of(draft, target) and try_lock(stream.fileno(), shared=True):
                draft.unlink()


def _is_draft_of(draft: Path, target: Path) -> bool:
    name, _, number = draft.stem[1:].rpartition(".")
    return number.isdecimal() and name in (target.name, target.name[:_NAME_LETTERS])


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    try:
        kind = path.stat().st_mode
    except FileNotFoundError:
        kind = None
    if kind and stat.S_ISDIR(kind):
        raise InputError(f"{path} is a directory: give the name of a file")
    if kind and not stat.S_ISREG(kind):
        yield path
        return
    target = path.resolve()
    _check_not_stored(target, path)
    target.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(target)
    draft = target.with_name(f".{target.name[:_NAME_LETTERS]}.{secrets.randbits(40)}.draft")
    try:
        # The draft of a private file is private from the start.
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if kind else 0o666)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        try_lock(descriptor)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
        os.close(descriptor)


def _check_not_stored(target: Path, shown: Path) -> None:
    folder = target.parent
    is_ours = is_artifact(folder) and ((folder / LOCK).exists() or stored_names(folder))
    if is_ours and target.name in {MANIFEST, CHECKPOINT, *set_aside(folder), *stored_names(folder)}:
        raise InputError(f"{shown} is part of a gemb artifact: write to another file")


def _copy_access(target: Path, draft: Path) -> None:
    """Give the draft the owner and mode of `target`, as far as user and file system allow."""
    with suppress(FileNotFoundError):
        status = target.stat()
        for owner in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(draft, owner, status.st_gid)
        with suppress(OSError):
            draft.chmod(stat.S_IMODE(status.st_mode))


def _delete(path: Path) -> None:
    path.unlink(missing_ok=True)
    sync(path.parent)

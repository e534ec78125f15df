"""Syncs and locks, which some network file systems lack, and deleting with care."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

UNSUPPORTED = (errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOLCK)
# A user may well have a folder with a name like ours, but not with this file in it.
_MARK = ".gemb-temporary"


def sync(path: Path) -> bool:
    """False for a folder that its file system cannot sync."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno in UNSUPPORTED and path.is_dir():
            return False
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        os.close(descriptor)
    return True


def try_lock(descriptor: int, shared: bool = False) -> bool | None:
    """False if another holds the lock, and None if the file system has no locks."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno in UNSUPPORTED:
            return None
        raise
    return True


def delete_files(folder: Path, names: Iterable[str]) -> None:
    """Delete these files of a folder, and then the folder if it is empty. Links all stay."""
    if folder.is_symlink():
        return
    for path in (folder / name for name in names):
        if path.is_file() and not path.is_symlink():
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


def clear_temporary_folders() -> None:
    """Delete the temporary folders that killed runs have left."""
    for old in Path(tempfile.gettempdir()).glob("gemb-run-*"):
        with suppress(OSError), _opened_folder(old) as descriptor:
            is_ours = os.fstat(descriptor).st_uid == os.getuid() and (old / _MARK).exists()
            if is_ours and try_lock(descriptor):
                shutil.rmtree(old)


@contextmanager
def temporary_folder() -> Iterator[str]:
    """A folder under TMPDIR, which is locked for as long as this process lives."""
    new = Path(tempfile.mkdtemp(prefix="gemb-new-"))
    with _opened_folder(new) as descriptor:
        try_lock(descriptor)
        (new / _MARK).touch()
        # Only now may another run look at it.
        folder = new.rename(new.with_name(new.name.replace("new", "run", 1)))
        try:
            yield str(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            # At the end, since a killed run's children may still write there as this one starts.
            clear_temporary_folders()


@contextmanager
def _opened_folder(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

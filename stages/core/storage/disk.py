"""Syncs and locks, which some network file systems lack."""

import errno
import fcntl
import os
from pathlib import Path

UNSUPPORTED = (errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOLCK)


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

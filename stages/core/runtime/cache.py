"""A folder for libraries' caches that only this user can write."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def private_folder() -> str:
    """numba caches pickles, and cron's home may be read-only."""
    home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache")
    for folder in (Path(home, "gemb"), Path(tempfile.gettempdir(), f"gemb-cache-{os.getuid()}")):
        with suppress(OSError, RuntimeError):
            folder = folder.expanduser()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            private = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o022
            if private and status.st_uid == os.getuid() and os.access(folder, os.W_OK):
                return str(folder)
    return tempfile.mkdtemp(prefix="gemb-cache-")

"""The standard streams, which may be closed, full, or unable to spell a name."""

import io
import os
import sys
from typing import Any

from stages.core.runtime.errors import GembError


class _Lossy(io.FileIO):
    """Progress that nobody can read must not end the work."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def set_up_streams() -> None:
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:
            # Otherwise the next file to be opened would get its number, and its messages.
            os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    sys.stdout = sys.stdout or os.fdopen(1, "w", closefd=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr is sys.__stderr__:
        raw, encoding = _Lossy(2, "w", closefd=False), sys.stdout.encoding
        sys.stderr = io.TextIOWrapper(raw, encoding, "backslashreplace", line_buffering=True)


def write_out(text: str, end: str = "\n") -> None:
    """A result that could not be written is a failure of the run."""
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        # Python would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise GembError(f"standard output cannot be written: {error.strerror}") from error

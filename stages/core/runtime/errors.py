"""Failures that the command line shows as one line, each with its exit code."""

import errno
import os
import signal
from collections.abc import Iterable
from typing import Any

_BAD_PATH = (
    errno.ENOENT,
    errno.EACCES,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.EEXIST,
    errno.EROFS,
    errno.ENAMETOOLONG,
    errno.ELOOP,
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class GembError(Exception):
    """The run failed for a reason that the message names."""

    exit_code = 1


class InputError(GembError):
    """Bad usage or bad input."""

    exit_code = 2


class UnsuitedError(InputError):
    """The settings of a model do not suit its graph, each other or `--memory`."""


class GateError(GembError):
    """A result is past a limit that the user set. `summary` has all that was measured."""

    exit_code = 3

    def __init__(self, message: str, summary: dict[str, Any]) -> None:
        super().__init__(message)
        self.summary = summary


class LockedError(GembError):
    """Another run holds the output."""

    exit_code = 75


class StoppedError(GembError):
    """A signal ended the run."""

    def __init__(self, signal_number: int, message: str | None = None) -> None:
        super().__init__(message or f"stopped by {signal.Signals(signal_number).name}")
        self.exit_code = 128 + signal_number


def explain(error: GembError | OSError | MemoryError) -> GembError:
    """What to tell the user of a failure that the system reported."""
    if isinstance(error, GembError):
        return error
    if isinstance(error, MemoryError):
        return GembError("out of memory: give a lower --memory, within what is free")
    where = f"{error.filename}: " if error.filename else ""
    cause = where + (os.strerror(error.errno) if error.errno else str(error))
    if error.errno in _NO_ROOM:
        return GembError(f"{cause}: make room on the disk, and run the same command again")
    if error.errno in _BAD_PATH:
        return InputError(f"{cause}: check the path and its permissions")
    if error.errno in (errno.ENOSYS, errno.EOPNOTSUPP) and error.filename:
        return GembError(f"{cause}: give a path on another file system")
    return GembError(cause)


def with_exit_code(message: str, exit_code: int) -> GembError:
    """An error that another process met."""
    error = GembError(message)
    error.exit_code = exit_code
    return error


def visible(text: str) -> str:
    """Text that is safe for a terminal: a control character is spelt out, and so cannot act."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def clip(text: object, limit: int = 60) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    value = str(text)
    return repr(value if len(value) <= limit else value[:limit] + "...")


def clip_all(values: Iterable[object], limit: int = 6) -> str:
    shown = [clip(value) for value in values]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")

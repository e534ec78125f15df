"""Failures that the command line shows as one line, each with its exit code."""

from collections.abc import Iterable


class GembError(Exception):
    """The run failed for a reason that the message names."""

    exit_code = 1


class InputError(GembError):
    """Bad usage or bad input."""

    exit_code = 2


class GateError(GembError):
    """A metric is below the floor that `--min` set."""

    exit_code = 3


class LockedError(GembError):
    """Another run holds the output."""

    exit_code = 75


class StoppedError(GembError):
    """A signal ended the run."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def clip(text: object, limit: int = 60) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    value = str(text)
    return repr(value if len(value) <= limit else value[:limit] + "...")


def clip_all(values: Iterable[object], limit: int = 6) -> str:
    shown = [clip(value) for value in values]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")

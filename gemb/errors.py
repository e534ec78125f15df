"""What the Python interface raises. Each message is the command's own."""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any


class GembError(Exception):
    """The work failed, for the reason that the message gives."""

    exit_code = 1


class InputError(GembError, ValueError):
    """Bad usage or bad input."""

    exit_code = 2


class GateError(GembError):
    """A metric fell short of `min` or `baseline`. `result` has all that was measured."""

    exit_code = 3
    result: dict[str, Any]


class LockedError(GembError):
    """Another run holds `out`."""

    exit_code = 75


class GembWarning(UserWarning):
    """The result may be other than you meant."""


def error_of(message: str, exit_code: int) -> GembError:
    kinds = {kind.exit_code: kind for kind in (InputError, GateError, LockedError)}
    error = kinds.get(exit_code, GembError)(message)
    error.exit_code = exit_code
    return error


def warn_caller(messages: Iterable[str]) -> None:
    """Warn at the user's line that called gemb, however deep in gemb this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, GembWarning, stacklevel=level)

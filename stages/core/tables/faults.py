"""Faults in a table that its reader's caller may treat apart."""

from collections.abc import Iterator
from contextlib import contextmanager

from stages.core.runtime.errors import InputError


class NoRowsError(InputError):
    """The file is empty, or holds only a header or comments. Among other parts that is no fault."""


class LayoutError(InputError):
    """A flag would settle it. Only edge and query files have flags, so there is a second way."""

    def __init__(self, cause: str, by_flag: str, by_hand: str) -> None:
        super().__init__(f"{cause}: {by_hand}")
        self.cause, self.by_flag = cause, by_flag


@contextmanager
def offering_flags() -> Iterator[None]:
    """In this block the command's text flags apply to the file, so errors may offer them."""
    try:
        yield
    except LayoutError as error:
        raise InputError(f"{error.cause}: {error.by_flag}") from error

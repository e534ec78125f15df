"""Faults in a table that its reader's caller may treat apart."""

from collections.abc import Iterator
from contextlib import contextmanager

from stages.core.runtime.errors import InputError


class NoRowsError(InputError):
    """The file is empty, or holds only a header or comments. Among other parts that is no fault."""


class LayoutError(InputError):
    """The file can be read in two ways, and the remedy is a flag that chooses one."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}: {remedy}")
        self.cause = cause


@contextmanager
def without_flags() -> Iterator[None]:
    """For a file that no flag of the command describes, so that no error may offer one."""
    try:
        yield
    except LayoutError as error:
        remedy = "save it as Parquet, or as CSV in UTF-8 with a header of the usual names"
        raise InputError(f"{error.cause}: {remedy}") from error

"""Errors that a user can put right. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class HiergraphError(ValueError):
    """A mistake in the input or the settings. The message names the cause and the fix."""


class DamagedPartError(HiergraphError):
    """A part of a store is missing or is not what was written."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Blame any failure inside on the named file: decoders raise all kinds of exception."""
    try:
        yield
    except Exception as error:
        raise HiergraphError(f"Cannot read {name}: {str(error) or type(error).__name__}") from error

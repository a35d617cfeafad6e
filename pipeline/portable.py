"""The few things that Windows does differently."""

import io
import os
import shlex
import sys
import time
from pathlib import Path

_IS_WINDOWS = os.name == "nt"
_WAITS = (0.01, 0.05, 0.2, 0.5, 1.0, 3.0)


def replace(new: Path, old: Path) -> None:
    """Rename `new` over `old`. Windows refuses while a reader or a scanner has either open."""
    for wait in _WAITS if _IS_WINDOWS else ():
        try:
            new.replace(old)
        except PermissionError:
            time.sleep(wait)
        else:
            return
    new.replace(old)


def quoted(argument: object) -> str:
    """One argument of a command that a message suggests, as the user's shell takes it."""
    text = str(argument)
    if not _IS_WINDOWS:
        return shlex.quote(text)
    plain = text.replace("\\", "/")
    return text if shlex.quote(plain) == plain else '"' + text.replace('"', '""') + '"'


def print_any_text() -> None:
    """Let no name stop the output. Windows would write a pipe or a file in its local code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_free = _IS_WINDOWS and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if is_free else None, errors="backslashreplace")

"""Start-up time: on a small input, a command's imports take longer than its work."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the collector from walking the libraries' objects, and Higra from loading pyplot."""
    sys.modules.setdefault("matplotlib.pyplot", cast(Any, None))  # optional there, and unused here
    _end_quietly()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@cache
def _end_quietly() -> None:
    """Triton reports frozen objects as leaks, after all of Python's own exit handlers."""

    def close_stderr() -> None:
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)

    atexit.register(close_stderr)

"""Start-up time: on a small input, a command's imports take longer than its work."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the collector from walking the libraries' objects, and Higra from loading pyplot."""
    sys.modules.setdefault("matplotlib.pyplot", cast(Any, None))  # optional there, and unused here
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

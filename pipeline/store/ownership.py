"""Who owns an output folder, for stores and runs alike.

A folder is ours once it holds a record that we wrote. That lets us write there and no more: a
file is deleted only by its own name, and a folder only when it is empty.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.locks import Confirm

_LITTER = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"})
"""What systems leave in a folder unasked, as macOS also does names that start with `._`."""


@contextmanager
def claim(
    folder: Location,
    kind: str,
    lock: str,
    is_ours: Callable[[], bool],
    leftovers: Collection[str] = (),
) -> Iterator[Confirm]:
    """Hold the lock on a folder that is ours, empty or new. Any other is refused.

    `lock` is a path within the folder. Neither it nor the `leftovers`, which a killed writer may
    have left before its first record, prove anything. If the folder has not become ours by the
    end, the lock goes, and so do the folders that were made for it.

    Gives a function that raises an error if the lock has been lost.
    """
    others = set(folder.children()) - _LITTER - {lock.partition("/")[0], *leftovers}
    if any(not name.startswith("._") for name in others) and not is_ours():
        raise HiergraphError(
            f"{folder} already exists and is not a hiergraph {kind}, so it is left alone. "
            "Choose a new or empty folder for --out."
        )
    path = Path((folder / lock).address)
    made = list(takewhile(lambda above: not above.exists(), path.parents)) * folder.is_local
    is_abandoned = False
    try:
        with (folder / lock).lock(folder) as confirm:
            try:
                yield confirm
            finally:
                with suppress(OSError, HiergraphError):
                    if is_abandoned := folder.is_local and not is_ours():
                        path.unlink()  # Windows refuses, and deletes it on release
    finally:
        with suppress(OSError):
            for above in made if is_abandoned else ():
                above.rmdir()

"""A build's temporary files. Each is noted before it is written, and later deleted by that name."""

import json
import re
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from hiergraph.pipeline.store.layout import BUILD
from hiergraph.pipeline.store.location import Location

_NAME = re.compile(r"scratch-[0-9a-f]{16}")


@contextmanager
def scratch_folder(store: Location) -> Iterator[Path]:
    """A folder that is not yet made: inside a local store, since every worker can see that."""
    parent = Path(store.address, BUILD) if store.is_local else Path(tempfile.gettempdir())
    if store.is_local:  # we hold its lock, so any other is a killed build's
        for name in filter(_NAME.fullmatch, Location(parent).children()):
            _clear(parent / name)
    folder = parent / f"scratch-{secrets.token_hex(8)}"
    try:
        yield folder
    finally:
        _clear(folder)


@contextmanager
def noting(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Gives a function that notes a name within the folder, and returns its path."""
    folder.mkdir(parents=True, exist_ok=True)
    with _ledger(folder).open("a", encoding="ascii", buffering=1) as ledger:

        def note(name: str) -> Path:
            ledger.write(json.dumps(str(name)) + "\n")
            return folder / name

        yield note


def _ledger(folder: Path) -> Path:
    return folder / f".{folder.name}"


def _clear(folder: Path) -> None:
    if not _ledger(folder).is_file():
        return
    names: dict[PurePosixPath, set[str]] = {}
    for line in _ledger(folder).read_bytes().splitlines():
        with suppress(ValueError):  # a kill may have cut the last line
            name = PurePosixPath(json.loads(line))
            for entry in (name, *name.parents):
                names.setdefault(entry.parent, set()).add(entry.name)
    for within in sorted(names, reverse=True):
        # An archive chooses the names, and may hold links.
        if (folder / within).resolve().is_relative_to(folder.resolve()):
            for path in (folder / within / name for name in names[within] - {"", ".."}):
                with suppress(OSError):
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    Location(folder).delete([_ledger(folder).name])

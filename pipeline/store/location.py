"""An output's place: a local folder or an fsspec URL.

Every operation takes a name literally. fsspec's `rm` and `cat` would expand `s[1]` as a pattern.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

import fsspec

from hiergraph.pipeline import portable
from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.locks import Confirm, file_lock, lease

PARTIAL = ".partial"
"""What a local file's name ends in while it is being written."""
_ABSENT = (FileNotFoundError, NotADirectoryError)
_REQUESTS_AT_ONCE = 16

Result = TypeVar("Result")


class Location:
    """Holds no connection, so it can be pickled, and used again after a fork."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        text = os.fspath(address)
        if text.startswith("file://"):
            text = fsspec.url_to_fs(text)[1]
        self.is_local = "://" not in text
        self.address = os.path.abspath(os.path.expanduser(text)) if self.is_local else text
        self.address = self.address.rstrip("/") or "/"

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.address}/{name}")

    def children(self) -> list[str]:
        """The names in this folder. None, if it does not exist; a file lists itself."""
        files, path = self._files()
        with self._reaching("open"), suppress(FileNotFoundError):
            entries = files.ls(path, detail=False)
            # A bucket's console makes a folder as an empty object of that name.
            return [e.rstrip("/").rpartition("/")[2] for e in entries if e != f"{path}/"]
        return []

    def find(self) -> list[str]:
        """The files at any depth, as paths within this folder."""
        files, path = self._files()
        with self._reaching("open"):
            return [found[len(path) + 1 :] for found in files.find(path)]

    def read(self, names: Collection[str]) -> list[bytes | None]:
        """Each file's content, or None if there is no such file. Any other failure is an error."""
        files, path = self._files()

        def read_one(name: str) -> bytes | None:
            with suppress(*_ABSENT):
                return files.cat_file(f"{path}/{name}")
            return None

        with self._reaching("read"):
            return self._each(read_one, names)

    def write(self, contents: Mapping[str, bytes | memoryview]) -> None:
        """Each file appears whole or not at all."""
        files, path = self._files()

        def write_one(name: str) -> None:
            if not self.is_local:
                files.pipe_file(f"{path}/{name}", bytes(contents[name]))
                return
            partial = Path(path, name + PARTIAL)
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(contents[name])
            portable.replace(partial, Path(path, name))

        with self._reaching("write to"):
            self._each(write_one, contents)

    def delete(self, names: Collection[str]) -> None:
        """These files, then the folders that they leave empty, this one included."""
        files, path = self._files()

        def delete_one(name: str) -> None:
            with suppress(*_ABSENT):
                files.rm_file(f"{path}/{name}")

        with self._reaching("delete from"):
            self._each(delete_one, names)
        if self.is_local:
            for folder in sorted({p for n in names for p in PurePosixPath(n).parents})[::-1]:
                with suppress(OSError):
                    Path(path, folder).rmdir()

    def lock(self, output: object) -> AbstractContextManager[Confirm]:
        """Hold this file as the lock on `output`."""
        if self.is_local:
            return file_lock(Path(self.address), output)
        return lease(*self._files(), output)

    def _files(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self.is_local:
            return fsspec.filesystem("file"), Path(self.address).as_posix()
        try:
            files, path = fsspec.url_to_fs(self.address)
        except (ImportError, ValueError) as error:
            raise HiergraphError(f"Cannot open {self}: {error}") from error
        files.invalidate_cache()
        return files, path

    def _each(self, action: Callable[[str], Result], names: Collection[str]) -> list[Result]:
        """Requests to a bucket go together, so that many cost one round trip."""
        if self.is_local or len(names) < 2:
            return list(map(action, names))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(action, names))

    @contextmanager
    def _reaching(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each backend has its own kinds
            raise HiergraphError(
                f"Cannot {verb} {self}: {str(error) or type(error).__name__}\n"
                "Finished work is kept: put this right and run the command again."
            ) from error

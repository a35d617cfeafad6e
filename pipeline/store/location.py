"""A store's place: a local folder or an fsspec URL."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import fsspec

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.locks import file_lock, lease

if TYPE_CHECKING:
    import zarr


class Location:
    """Holds no connection, so it can be pickled, and used again after a fork."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        text = os.fspath(address).removeprefix("file://")
        self.is_local = "://" not in text
        self.address = os.path.abspath(os.path.expanduser(text)) if self.is_local else text
        self.address = self.address.rstrip("/") or "/"

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.address}/{name}")

    def _files(self) -> tuple[fsspec.AbstractFileSystem, str]:
        if self.is_local:
            return fsspec.filesystem("file"), self.address
        try:
            files, path = fsspec.url_to_fs(self.address)
        except (ImportError, ValueError) as error:
            raise HiergraphError(f"Cannot open {self}: {error}") from error
        files.invalidate_cache()
        return files, path

    def children(self) -> list[str]:
        """The names in this folder. None, if it does not exist."""
        files, path = self._files()
        try:
            return [entry.rstrip("/").rpartition("/")[2] for entry in files.ls(path, detail=False)]
        except FileNotFoundError:
            return []
        except Exception as error:  # each backend has its own kinds
            raise HiergraphError(f"Cannot open {self}: {error}") from error

    def remove(self) -> None:
        files, path = self._files()
        if files.exists(path):
            files.rm(path, recursive=True)

    def lock(self, output: object) -> AbstractContextManager[None]:
        """Hold this file as the lock on `output`."""
        if self.is_local:
            return file_lock(Path(self.address), output)
        return lease(*self._files(), output)

    def _for_zarr(self) -> Any:
        return Path(self.address) if self.is_local else self.address

    def group(self, mode: Literal["r", "a", "w"]) -> "zarr.Group":
        import zarr  # slow to import, and `predict` never needs it

        return zarr.open_group(self._for_zarr(), mode=mode, zarr_format=3, use_consolidated=False)

    def array(self) -> "zarr.Array":
        import zarr

        return zarr.open_array(self._for_zarr(), mode="r", zarr_format=3)

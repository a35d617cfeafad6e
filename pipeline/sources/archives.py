"""Unpacking zip and tar archives."""

import shutil
import tarfile
import zipfile
from pathlib import Path

from hiergraph.pipeline.errors import reading


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into `folder`, and nowhere else. A damaged or cut-off archive is an error."""
    folder.mkdir(parents=True, exist_ok=True)
    with reading(archive):
        if archive.suffix.lower() in (".zip", ".npz"):
            _unzip(archive, folder)
        elif tarfile.is_tarfile(archive):
            _untar(archive, folder)
        else:
            raise ValueError("it is not a folder, or a whole zip, tar or npz archive")


def _unzip(archive: Path, folder: Path) -> None:
    try:  # macOS and Linux write UTF-8 names without saying so
        opened = zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        opened = zipfile.ZipFile(archive)
    with opened:
        size = sum(member.file_size for member in opened.infolist())
        if size > shutil.disk_usage(folder).free:
            raise ValueError(f"unpacking needs {size / 1e9:,.1f} GB, more than is free")
        for member in opened.infolist():
            member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
            opened.extract(member, folder)


def _untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
        # tarfile stops quietly at a cut header, and before the compression's checksum.
        stream = opened.fileobj
        assert stream is not None
        stream.seek(opened.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it is cut off")
        while stream.read(1 << 20):
            pass

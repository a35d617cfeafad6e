"""Unpacking zip and tar archives.

`tarfile` can extract safely only from Python 3.11.4 on, and Debian 12 has 3.11.2. So members are
written here, as plain files with neither owner nor mode, and links are made only after them all.
"""

import os
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.messages import say

_DISK_BLOCK = 4096
_LONGEST_CHAIN_OF_LINKS = 40


def unpack(archive: Path, folder: Path, note: Callable[[str], object] | None = None) -> None:
    """Unpack into `folder`, and nowhere else. A damaged or cut-off archive is an error.

    `note` is told the name within `folder` of each file, link and folder before it is made.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with reading(archive):
        if archive.suffix.lower() in (".zip", ".npz"):
            _unzip(archive, _Destination(folder, note))
        elif tarfile.is_tarfile(archive):
            _untar(archive, _Destination(folder, note))
        else:
            raise ValueError("it is not a folder, or a whole zip, tar or npz archive")


class _Destination:
    def __init__(self, folder: Path, note: Callable[[str], object] | None) -> None:
        self.folder, self.note = folder.resolve(), note
        self.written: set[str] = set()

    def check_room(self, sizes: Iterable[int]) -> None:
        """Refuse as soon as the sizes add up to more than is free."""
        free, needed = shutil.disk_usage(self.folder).free, 0
        for size in sizes:
            needed += max(size, _DISK_BLOCK)
            if needed > free:
                raise ValueError(
                    f"unpacking needs at least {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB "
                    f"is free in {self.folder}. Choose an --out on a larger disk, or unpack it "
                    "on one and pass the folder"
                )

    def place(self, name: str) -> Path:
        """Where a member goes. Windows programs separate its folders with backslashes."""
        steps = [step for step in re.split(r"[/\\]", name) if step not in ("", ".")]
        if ".." in steps:
            raise ValueError(f"its member {name!r} would lie outside it")
        if os.name == "nt":
            steps = [re.sub(r'[:<>|"?*]|[. ]$', "_", step) for step in steps]
        return self.folder.joinpath(*steps)

    def write(self, name: str, content: IO[bytes]) -> None:
        path = self.place(name)
        if path.exists() and str(path) not in self.written:
            raise ValueError(
                f"this disk cannot tell its member {name!r} from another, as where names differ "
                "only in letter case. Rename one of them"
            )
        self.written.add(str(path))
        self._prepare(path)
        with content, path.open("wb") as file:
            shutil.copyfileobj(content, file)

    def link(self, member: tarfile.TarInfo) -> bool:
        """Make a link if its target is there yet. It names the real path, which stays inside."""
        path = self.place(member.name)
        target = path.parent / member.linkname if member.issym() else self.place(member.linkname)
        if not (target := target.resolve()).is_relative_to(self.folder):
            raise ValueError(
                f"its member {member.name!r} links to {member.linkname!r}, outside it. "
                "Pack it again with `tar --dereference`"
            )
        if not target.exists():
            return False
        if not path.exists():
            self._prepare(path)
            if target.is_dir():
                path.symlink_to(os.path.relpath(target, path.parent.resolve()), True)
            else:
                _share(target, path)
        return True

    def make_folder(self, path: Path) -> None:
        if not path.is_dir():
            self._prepare(path)
            path.mkdir()

    def _prepare(self, path: Path) -> None:
        self.make_folder(path.parent)
        if self.note:
            self.note(path.relative_to(self.folder).as_posix())


def _share(original: Path, copy: Path) -> None:
    try:
        os.link(original, copy)
    except OSError:  # not every file system has hard links
        shutil.copyfile(original, copy)


def _unzip(archive: Path, destination: _Destination) -> None:
    try:  # macOS and Linux write UTF-8 names without saying so
        opened = zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        opened = zipfile.ZipFile(archive)
    with opened:
        destination.check_room([sum(member.file_size for member in opened.infolist())])
        for member in opened.infolist():
            name = re.sub(r"^(\.\./)+", "", member.filename)  # as `zip -r pets.zip ../pets` writes
            if name.endswith(("/", "\\")) or not name:
                destination.make_folder(destination.place(name))
            else:
                destination.write(name, opened.open(member))


def _untar(archive: Path, destination: _Destination) -> None:
    destination.check_room([archive.stat().st_size])
    with tarfile.open(archive) as opened:
        destination.check_room(member.size for member in opened)
        _check_end(opened)
        for member in opened:
            if member.isdir():
                destination.make_folder(destination.place(member.name))
            elif member.isfile() and (content := opened.extractfile(member)):
                destination.write(member.name, content)
        links = [member for member in opened if member.issym() or member.islnk()]
    for _ in range(_LONGEST_CHAIN_OF_LINKS):
        links = [member for member in links if not destination.link(member)]
    if links:
        say(f"{archive} has {len(links):,} links that lead nowhere, such as {links[0].name!r}.")


def _check_end(opened: tarfile.TarFile) -> None:
    """tarfile stops quietly at a cut header, and before the compression's checksum."""
    stream = opened.fileobj
    assert stream is not None
    stream.seek(opened.offset)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise ValueError("it is cut off")
    while stream.read(1 << 20):
        pass

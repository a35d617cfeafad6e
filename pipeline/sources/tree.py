"""The sample files under a folder, as a tree whose shape can be questioned."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from hiergraph.pipeline.messages import say
from hiergraph.pipeline.sources.samples import some_of
from hiergraph.pipeline.sources.words import SPLIT_WORDS, is_plain, split_folders
from hiergraph.pipeline.store.layout import BUILD

Route = tuple[str, ...]
# File servers and desktops keep thumbnails, snapshots and deleted files in these.
_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "@eaDir", "@Recycle", "#recycle", "#snapshot", "$RECYCLE.BIN", "lost+found"}
    | {"System Volume Information"}
)


def is_hidden(name: str) -> bool:
    """A store's own temporary files are hidden too, since it may lie inside its source."""
    return name.startswith(".") or name == BUILD or name in _SYSTEM_FOLDERS


def find_files(
    folder: Path, suffixes: Collection[str], ancestors: frozenset[Path] = frozenset()
) -> Iterator[Route]:
    """Every visible file with one of the suffixes, in order. Links are followed, loops are not."""
    if (real := folder.resolve()) in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            for route in find_files(Path(entry), suffixes, ancestors | {real}):
                yield (entry.name, *route)
        elif os.path.splitext(entry.name)[1].lower() in suffixes:
            yield (entry.name,)


def shared_depth(files: Collection[Route]) -> int:
    """How many folders lie around every one of the files."""
    pairs = zip(min(files)[:-1], max(files)[:-1], strict=False)
    return len(list(takewhile(lambda names: names[0] == names[1], pairs)))


def is_stray(count: int, total: int) -> bool:
    """Whether so many files, out of the total, are too few to say anything about the layout."""
    return count <= max(total // 10, 1) and count < total - count


def say_ignored(routes: list[Route], why: str) -> None:
    if routes:
        files = f"{len(routes):,} file" + "s" * (len(routes) > 1)
        say(f"Ignoring {files} {why}: {some_of(['/'.join(route) for route in routes])}.")


@dataclass
class Folder:
    """Only folders with a sample somewhere under them are in the tree."""

    route: Route = ()
    loose: int = 0
    """The files that lie directly in it."""
    total: int = 0
    children: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[Route]) -> "Folder":
        top = cls()
        for route, count in Counter(file[:-1] for file in files).items():
            folder = top
            folder.total += count
            for depth, name in enumerate(route, 1):
                folder = folder.children.setdefault(name, cls(route[:depth]))
                folder.total += count
            folder.loose = count
        return top

    def __str__(self) -> str:
        return "/".join(self.route)

    @property
    def name(self) -> str:
        return self.route[-1] if self.route else ""

    @property
    def is_flat(self) -> bool:
        """Whether most of its files lie directly in it."""
        return 2 * self.loose > self.total

    def walk(self) -> Iterator["Folder"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def wrapped(self) -> "Folder | None":
        """The one subfolder that holds everything but strays, if there is one."""
        main = max(self.children.values(), key=lambda child: child.total, default=None)
        if main is None or not is_stray(self.total - main.total, self.total):
            return None
        return main if len(self.children) == 1 or is_plain(main.name) else None

    def inside_wrappers(self) -> "Folder":
        """Step into a folder of folders that stands alone, such as an archive's top level."""
        main = max(self.children.values(), key=lambda child: child.total, default=None)
        if main is None or main.is_flat or main.name.casefold() in SPLIT_WORDS:
            return self
        beside = self.total - self.loose - main.total
        if beside > 1 or (beside and (main.total < 3 or main.name in split_folders(self.children))):
            return self
        return main.inside_wrappers()


def groups_within(neighbours: Collection[Folder]) -> dict[Route, str]:
    """For each folder under these class folders, the subfolder that its files share a split with.

    A lone subfolder is only a wrapper, unless it has a name of its own and stands where another
    class has several: then it is a class's one patient. The same name in two classes is one group.
    """
    groups = {folder.route: "" for top in neighbours for folder in top.walk()}
    inner = {top.route: _unwrapped(top) for top in neighbours}
    depths = {len(f.route) - len(top) for top, f in inner.items() if len(f.children) > 1}
    for top in neighbours:
        folder = inner[top.route]
        members = list(folder.children.values())
        if not members:
            lone = [f for f in top.walk() if f.route == folder.route[: len(f.route)]][1:]
            members = [
                f
                for depth, f in enumerate(lone)
                if depth in depths and not is_plain(f.name) and f.name != top.name
            ][:1]
        for member in members:
            groups.update((below.route, member.name) for below in member.walk())
    return groups


def _unwrapped(folder: Folder) -> Folder:
    return _unwrapped(inner) if (inner := folder.wrapped()) else folder

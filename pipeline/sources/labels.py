"""Labels from a table with the columns file and label, and perhaps split and group."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.sources.options import SourceOptions
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, printable, some_of
from hiergraph.pipeline.sources.tree import Folder, Route, groups_within, say_ignored
from hiergraph.pipeline.sources.words import GROUP_WORDS, split_folders, split_named

_COLUMNS = ("file", "label", "split", "group")
_CONTROL = re.compile(r"[\x00-\x1f]")
_GROUP_COLUMN = re.compile(f"({'|'.join(sorted(GROUP_WORDS))})[-_ ]?(id|no|number)?")
_GROUP_FOLDER = re.compile(_GROUP_COLUMN.pattern + r"[-_ ]?\d", re.IGNORECASE)
# What R, pandas, databases and spreadsheets write for a value that is missing.
_MISSING = re.compile(r"NA|<NA>|#?N/A|NaN|nan|NULL|#(REF|VALUE|DIV/0|NUM)!|#NAME\?")
_MARKUP = re.compile(r"</?[a-z]+>|&nbsp;|^\*\*(?=\w)|(?<=\w)\*\*$")
_HEADER_WITHIN = 50
_MOST_LISTED = 20


class _Row(NamedTuple):
    line: int
    file: str
    label: str
    split: str
    group: str


def open_labelled(root: Path, found: list[Route], options: SourceOptions) -> Samples:
    path = Path(options.labels or "").expanduser()
    top = Folder.of(found).inside_wrappers()
    rows, skipped = _match_rows(path, _Finder(root, found, top, path), options)
    say_ignored([route for route in found if route not in rows], f"with no row in {path}")
    routes = [route for route in found if route in rows]
    labels = [rows[route].label for route in routes]
    _check_spellings(path, "label", labels)
    classes = sorted(set(labels))
    number = {name: label for label, name in enumerate(classes)}

    if any(row.split for row in rows.values()):
        splits = [split_named(rows[route].split) or TRAIN for route in routes]
    else:
        splits = _splits_of_folders(routes)
    if any(row.group for row in rows.values()):
        groups = [rows[route].group for route in routes]
        _check_spellings(path, "group", groups)
        if options.groups and options.split != "stratified":
            _check_groups(path, groups, splits)
    else:
        within = groups_within([f for f in top.walk() if f.name in number])
        groups = [within.get(route[:-1]) or _origin(route, number) for route in routes]
    if TRAIN not in splits:
        raise HiergraphError(f"{path} has no rows of training samples.")

    depth = len(top.route) * all(route[: len(top.route)] == top.route for route in routes)
    return Samples(
        root.joinpath(*top.route[:depth]),
        ["/".join(route[depth:]) for route in routes],
        classes,
        make_table(np.array([number[label] for label in labels])[:, None], splits),
        file_splits=splits,
        file_groups=groups,
        skipped=skipped,
    )


def _read_rows(path: Path, groups: bool) -> Iterator[_Row]:
    with reading(path):
        try:
            lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"it is not UTF-8 ({error}). Save it as CSV UTF-8") from None
        start, delimiter, header = _find_header(lines)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        named_rows = []
        for record in reader:
            line, cells = start + 1 + reader.line_num, [_tidy(cell) for cell in record]
            if any(cells[len(header) :]):
                raise ValueError(f"line {line} has more cells than the header has columns")
            if any(cells) and [cell.casefold() for cell in cells] != header:
                named_rows.append((line, dict(zip(header, cells, strict=False))))
        columns = dict(zip(_COLUMNS, _COLUMNS, strict=True))
        for column, others in _stand_ins(
            header, [named for _, named in named_rows], groups
        ).items():
            if len(others) > 1:
                raise ValueError(f"{some_of(others)} could each be the {column}. Call one {column}")
            if others:
                columns[column] = others[0]
                say(f"Taking the column {others[0]!r} of {path} as {column}.")
    for line, named in named_rows:
        yield _Row(line, *(named.get(name, "") for name in columns.values()))


def _stand_ins(header: list[str], rows: list[dict[str, str]], groups: bool) -> dict[str, list[str]]:
    """Columns that give splits or groups under another name. To pass over them would leak."""
    others = [name for name in header if name and name not in _COLUMNS]

    def holds_splits(name: str) -> bool:
        splits = {split_named(value) for value in {row.get(name, "") for row in rows} if value}
        return None not in splits and TRAIN in splits and len(splits) > 1

    splits = [name for name in others if "split" not in header and holds_splits(name)]
    origins = [n for n in others if "group" not in header and _GROUP_COLUMN.fullmatch(n)]
    return {"split": splits, "group": origins if groups else []}


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line with file and label among its cells. A title may stand above it."""
    for start, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [_tidy(cell).casefold() for cell in cells]
            if "file" in header and "label" in header:
                if repeated := [column for column in _COLUMNS if header.count(column) > 1]:
                    raise ValueError(f"it has two columns called {repeated[0]}")
                # Passing over `groups` or `split_` in silence would let the splits leak.
                for column in set(_COLUMNS[2:]) - set(header):
                    if near := [name for name in header if name.startswith(column)]:
                        raise ValueError(f"its column {near[0]} must be called {column}, or not so")
                return start, delimiter, header
    first = next((line.strip() for line in lines if line.strip()), "")
    raise ValueError(
        f"it needs a header with the columns file and label, but starts {first[:80]!r}"
    )


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


class _Finder:
    """The files that a cell may mean: by their path, or else by their name, suffix or none."""

    def __init__(self, root: Path, found: list[Route], top: Folder, table: Path) -> None:
        self._root, self._beside = os.path.join(root, ""), os.path.abspath(table.parent)
        self._exact = {_tidy("/".join(route)): route for route in found}
        self._wrappers, self._loose = len(top.route), dict[str, set[Route]]()

    def __call__(self, cell: str) -> list[Route]:
        name = cell.replace("\\", "/")
        if name in self._exact:
            return [self._exact[name]]
        for base in (self._root, self._beside, os.path.dirname(self._root[:-1])):
            within = os.path.normpath(os.path.join(base, name)).removeprefix(self._root)
            if route := self._exact.get(within.replace(os.sep, "/")):
                return [route]
        if not self._loose:
            for route in self._exact.values():
                for spelling in ("/".join(route[n:]) for n in {0, self._wrappers, -1}):
                    for key in (spelling, os.path.splitext(spelling)[0]):
                        self._loose.setdefault(_tidy(key).casefold(), set()).add(route)
        return list(self._loose.get(name.removeprefix("./").casefold(), ()))


def _match_rows(
    path: Path, find: _Finder, options: SourceOptions
) -> tuple[dict[Route, _Row], dict[str, str]]:
    """Each file's row, and the rows that --skip-bad passes over."""
    rows: dict[Route, _Row] = {}
    skipped, repeats, problems = {}, [], []
    for row in _read_rows(path, options.groups):
        routes, problem = find(row.file), None
        if not (row.file and row.label):
            problem = f"{row.file} has no label" if row.file else "it names no file"
        elif _MISSING.fullmatch(row.label):
            problem = f"{row.label} marks a missing label. If it is a class, spell it out"
        elif _CONTROL.search(row.label + row.group):
            problem = f"its label {row.label!r} or its group has a control character in it"
        elif row.split and split_named(row.split) is None:
            problem = f"the split {row.split!r} is not train, val or test"
        elif len(routes) > 1:
            problem = f"{row.file} could be {some_of(sorted('/'.join(r) for r in routes[:5]))}"
        elif not routes and options.skip_bad:
            skipped[row.file] = f"line {row.line} of {printable(path.name)} names no such file"
        elif not routes:
            problem = f"{row.file} is not among the source's samples"
        elif (first := rows.setdefault(routes[0], row)) is not row:
            if (first.label, split_named(first.split), first.group) == (
                *(row.label, split_named(row.split), row.group),
            ):
                repeats.append(f"{row.file} (line {row.line})")
            else:
                problem = f"{row.file} conflicts with line {first.line}"
        if problem:
            problems.append(f"\n  line {row.line}: {problem}")
            if len(problems) == _MOST_LISTED:
                break
    if problems or not rows:
        listed = "".join(problems) or " none names a file of the source."
        raise HiergraphError(
            f"Some rows of {path} cannot be used:{listed}\nMend or remove them. "
            "--skip-bad passes over the rows of missing files."
        )
    if repeats:
        say(f"{path} repeats {len(repeats):,} rows, which count once: {some_of(repeats)}.")
    return rows, skipped


def _check_spellings(path: Path, column: str, values: list[str]) -> None:
    """`Cat` and `cat`, or `1` and `1.0`, are more likely one slip than two things."""
    seen: dict[str, str] = {}
    for value in sorted(set(values)):
        bare = _MARKUP.sub("", unicodedata.normalize("NFKC", value))
        plain = " ".join(bare.casefold().split()).removesuffix(".0").removesuffix(".")
        is_letter = len(value) == 1 and value.isalpha()  # handwriting has a class for each case
        if not is_letter and (first := seen.setdefault(plain, value)) != value:
            raise HiergraphError(
                f"{path} has the {column}s {first!r} and {value!r}. If they are one {column}, "
                "spell them alike; if not, make them differ more."
            )


def _check_groups(path: Path, groups: list[str], splits: list[int]) -> None:
    first: dict[str, int] = {}
    torn = {
        g for g, split in zip(groups, splits, strict=True) if first.setdefault(g, split) != split
    }
    if torn - {""}:
        raise HiergraphError(
            f"In {path}, the groups {some_of(sorted(torn - {''}))} are each in several splits. "
            "Put each in one, draw the splits afresh with --split stratified, or pass --no-groups."
        )


def _origin(route: Route, classes: Container[str]) -> str:
    """The folder above a file that is named like `patient_07`, unless it is a class."""
    named = (name for name in route[:-1] if _GROUP_FOLDER.match(name) and name not in classes)
    return next(named, "")


def _splits_of_folders(routes: list[Route]) -> list[int]:
    """Where the table gives no splits, the user's split folders still hold."""
    named = split_folders({name for route in routes for name in route[:-1]})
    if len(set(named.values())) < 2:
        return [TRAIN] * len(routes)
    return [next((named[n] for n in route[:-1] if n in named), TRAIN) for route in routes]

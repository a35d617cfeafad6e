"""Point clouds as text: a line for each point, with or without a header and more columns."""

import csv
import re
from contextlib import suppress
from itertools import islice

import numpy as np

from hiergraph.pipeline.limits import check_mesh_size
from hiergraph.pipeline.shapes.cells import Cells, count_numbers, looks_numeric
from hiergraph.pipeline.shapes.headers import UNITS, find_columns
from hiergraph.pipeline.shapes.shape import Shape, from_columns

_HEAD_LINES = 200
# A spreadsheet's error, such as #DIV/0!, starts no comment, and nor does a tag such as `tree #3`.
_COMMENT = re.compile(
    r"^\s*+(?:#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|##+[,;])|//).*|\s(?:#|//)(?:\s.*|[^,;|\t#/]*$)"
)
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")
_COUNTERS = ("", "id", "index", "no", "point", "unnamed: 0")
_SUMMARIES = ("total", "sum", "mean", "average")
_NAME_THEM = "Add a header that names x, y and z"


def parse_table(content: bytes) -> Shape:
    """The columns that a header calls x, y and z, or else the first three that hold numbers."""
    check_mesh_size(content.count(b"\n"), 0)
    lines = [line.decode(errors="replace") for line in content.splitlines()]
    filled = (at for at, line in enumerate(lines) if re.search(r"\d", _COMMENT.sub("", line)))
    delimiter, typical = _typical_row([lines[at] for at in islice(filled, _HEAD_LINES)])
    first, names = _find_start(lines, delimiter, typical)
    cells = _read_cells(lines, first, delimiter, names)
    names = _align(names, cells, delimiter)
    named = find_columns(names)
    if not named.positions:
        return _from_unnamed(cells, names)
    normals, colours = (
        cells.numbers(columns, strict=False) if columns and max(columns) < cells.width else None
        for columns in named[1:]
    )
    return Shape(cells.numbers(named.positions), None, normals, colours)


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return ["".join(groups) for groups in _WORD.findall(line)]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return _stripped(cells)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip().strip("'") for cell in cells]


def _row(line: str, delimiter: str | None) -> list[str]:
    row = _split(_COMMENT.sub("", line), delimiter)
    return row if delimiter else _join_words(row)


def _typical_row(head: list[str]) -> tuple[str | None, list[str]]:
    """The delimiter that finds most rows of numbers, and the middle one. None means blanks."""
    head = head[len(head) // 2 :][:5] + head[-5:]
    found = {}
    for delimiter in (";", "|", "\t", None, ","):  # a comma may be within a number, so it is last
        rows = [_row(line, delimiter) for line in head]
        found[delimiter] = [row for row in rows if count_numbers(row) >= 3]
    if _numeric_share(found[","]) > _numeric_share(found[None]):
        del found[None]
    best = max(found, key=lambda delimiter: len(found[delimiter]))
    if not found[best]:
        raise ValueError("it has no line of three or more numbers")
    return best, found[best][0]


def _numeric_share(rows: list[list[str]]) -> float:
    return sum(count_numbers(row) / sum(map(bool, row)) for row in rows)


def _find_start(
    lines: list[str], delimiter: str | None, typical: list[str]
) -> tuple[int, list[str]]:
    """The first line of points, and the names that stand above it, below any title."""
    rows = []
    for line in lines:
        rows.append(row := _row(line, delimiter))
        if _numeric_columns(row) == _numeric_columns(typical) and not _is_numbering(row, typical):
            break
    headers = {
        at: _names(lines[at], delimiter)
        for at in range(len(rows) - 1)[:-_HEAD_LINES:-1]
        if re.search(r"\w", lines[at])
    }
    # A damaged first point must count as a point, or it would be passed over as a title.
    for at, names in headers.items():
        if find_columns(names).positions:
            below = range(at + 1, len(rows))
            return next(n for n in below if len(rows[n]) > 1 and count_numbers(rows[n])), names
    first = next((at for at, row in enumerate(rows) if _is_point(row, typical)), len(rows) - 1)
    names = next((names for at, names in headers.items() if at < first), [])
    return first, names if len(names) == len(typical) and sum(map(bool, names)) >= 3 else []


def _numeric_columns(row: list[str]) -> list[int]:
    return [at for at, cell in enumerate(row) if looks_numeric(cell)]


def _names(line: str, delimiter: str | None) -> list[str]:
    line = UNITS.sub("", re.sub(r"^\s*(#+|//|%) *(?=[^,;])([\w ]+: )?", "", line))
    # A header in a comment need not use the points' delimiter.
    return _split(line, next((d for d in (delimiter, ",", ";") if d and d in line), None))


def _is_point(row: list[str], typical: list[str]) -> bool:
    if _is_numbering(row, typical):
        return False
    numbers = _numeric_columns(row)
    is_alike = len(row) == len(typical) and len(set(numbers) & set(_numeric_columns(typical))) >= 2
    return is_alike or 2 <= len(numbers) == sum(map(bool, row))


def _is_numbering(row: list[str], typical: list[str]) -> bool:
    """A data frame of floats with no names of its own is saved under the header 0, 1, 2."""
    first = int(row[:1] == [""])
    are_floats = all(re.search(r"\d[.,e]", cell) for cell in typical[first:])
    return are_floats and row[first:] == [str(number) for number in range(len(typical) - first)]


def _read_cells(lines: list[str], first: int, delimiter: str | None, names: list[str]) -> Cells:
    with suppress(ValueError):  # nearly every table is plain numbers, which this reads far faster
        values = np.loadtxt(lines[first:], delimiter=delimiter, comments=None, ndmin=2)
        if np.isfinite(values).all():
            return Cells(values)
    if delimiter is None:
        rows = {at: _row(line, None) for at, line in enumerate(lines[first:], first + 1)}
    else:  # a quoted cell may hold line breaks
        bare = (_COMMENT.sub("", line) for line in lines[first:])
        reader = csv.reader(bare, delimiter=delimiter, skipinitialspace=True)
        rows = {}
        for row in reader:
            rows[first + reader.line_num] = _stripped(row)
    rows = {at: row for at, row in rows.items() if any(row) and row != names}
    while len(rows) > 1 and _is_footnote(next(reversed(rows.values()))):
        rows.popitem()
    return Cells.of_rows(rows)


def _join_words(row: list[str]) -> list[str]:
    """Between blanks, a tag such as `low shrub` would otherwise shift the columns after it."""
    joined = row[:1]
    for cell in row[1:]:
        if looks_numeric(cell) or looks_numeric(joined[-1]):
            joined.append(cell)
        else:
            joined[-1] += f" {cell}"
    return joined


def _is_footnote(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    is_remark = len(cells) < 3 and not any(map(looks_numeric, cells))
    return is_remark or cells[0].lower().rstrip(":") in _SUMMARIES


def _align(names: list[str], cells: Cells, delimiter: str | None) -> list[str]:
    """Which names stand over which columns, where there are more of the one than the other."""
    if len(names) == cells.width or not (positions := find_columns(names).positions):
        return names
    unnamed = cells.width - len(names)
    has_row_names = cells.counts_up(0) if cells.is_numeric(0) else 0 in positions
    if unnamed == 1 and has_row_names and names[0].lower() not in _COUNTERS:  # as R writes them
        return ["", *names]
    if unnamed > 1 and delimiter == "," and cells.are_whole_numbers():
        advice = "If it has commas inside its numbers, write decimals with a point"
    elif max(positions) < cells.width and (delimiter or max(positions) == 2):
        return names
    elif not delimiter and 0 < -unnamed <= min(positions):  # a name with a blank, as in `Point ID`
        return names[-unnamed:]
    else:
        advice = "Give each column one name"
    raise ValueError(
        f"its points have {cells.width} columns, and its header {len(names)}. {advice}"
    )


def _from_unnamed(cells: Cells, names: list[str]) -> Shape:
    lowered = [name.lower() for name in names]
    if {"x", "y"} <= set(lowered):
        raise ValueError(f"its header has no column z, only {', '.join(names)}")
    counters = {at for at, name in enumerate(lowered) if name in _COUNTERS}
    numeric = [at for at in range(cells.width) if cells.is_numeric(at) and at not in counters]
    if len(numeric) < 3 or numeric[2] != numeric[0] + 2:
        raise ValueError(f"it has an empty field or text among its coordinates. {_NAME_THEM}")
    if len(numeric) > 3 and cells.counts_up(numeric[0]):
        raise ValueError(f"its first column counts up, and may be x or a number. {_NAME_THEM}")
    positions = cells.numbers(numeric[:3])
    return from_columns(np.hstack([positions, cells.numbers(numeric[3:], strict=False)]))

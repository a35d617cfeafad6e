"""The cells of a table of points, and the numbers in them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

# Wider than what is read, so that a message can name a cell such as (1.5).
_NUMERIC = re.compile(
    r"[-+(\N{MINUS SIGN}]?(?:\.?\d[\d.,' \xa0\u202f]*(?<!,)(?:e[-+]?\d+)?[-)]?|nan|inf)",
    re.IGNORECASE,
)
_THOUSANDS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}' \xa0\u202f]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_SAMPLE_ROWS = 200


def looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell))


def count_numbers(row: list[str]) -> int:
    return sum(map(looks_numeric, row))


class Cells:
    def __init__(self, table: np.ndarray, lines: Sequence[int] = ()) -> None:
        """Rows x columns of numbers, or of text together with each row's line in the file."""
        self.table, self.lines = table, lines
        self.width: int = table.shape[1]
        self.is_text = table.dtype == object
        self.sample = table[:: len(table) // _SAMPLE_ROWS + 1]

    @classmethod
    def of_rows(cls, rows: dict[int, list[str]]) -> Self:
        """Rows may differ in the text that trails them, but not in how many numbers they hold."""
        width = Counter(map(len, rows.values())).most_common(1)[0][0]
        usual = count_numbers(next(row for row in rows.values() if len(row) == width))
        table = np.full((len(rows), width), "", object)
        for at, (line, row) in enumerate(rows.items()):
            if len(row) != width and (count := count_numbers(row)) != usual:
                raise ValueError(f"line {line} has {count} numbers, where others have {usual}")
            table[at, : len(row)] = row[:width]
        while not any(table[:, -1]):  # each line ends in a delimiter
            table = table[:, :-1]
        return cls(table, list(rows))

    def is_numeric(self, column: int) -> bool:
        cells = self.sample[:, column]
        return not self.is_text or 2 * count_numbers(cells.tolist()) >= len(cells)

    def counts_up(self, column: int) -> bool:
        """Whether it holds 0, 1, 2 and so on, or the same from 1."""
        values = self.numbers([column], strict=False)[:, 0]
        return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())

    def are_whole_numbers(self) -> bool:
        return not (self.numbers(list(range(self.width)), strict=False) % 1 > 0).any()

    def numbers(self, columns: list[int], strict: bool = True) -> np.ndarray:
        """Unless `strict`, whatever is not a number is NaN."""
        if not self.is_text:
            return self.table[:, columns]
        cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in self.table[:, columns].flat]
        values = _parse(cells, ".")
        if any("," in cell for cell in cells):
            with_commas = _parse(cells, ",")
            lead = np.isfinite(with_commas).sum() - np.isfinite(values).sum()
            if strict and lead == 0 and np.isfinite(values).all():
                at = next(at for at, cell in enumerate(cells) if "," in cell)
                raise ValueError(
                    f"line {self.lines[at // len(columns)]} has {cells[at]!r}, whose comma may "
                    "mark decimals or thousands; write decimals with a point, and no thousands mark"
                )
            values = with_commas if lead > 0 else values
        if strict and (wrong := np.flatnonzero(~np.isfinite(values))).size:
            line, cell = self.lines[wrong[0] // len(columns)], cells[wrong[0]]
            found = repr(cell[:24]) if cell else "an empty field"
            raise ValueError(f"line {line} has {found} where a finite number should be")
        return np.where(np.isfinite(values), values, np.nan).reshape(len(self.table), len(columns))


def _parse(cells: list[str], decimal_mark: str) -> np.ndarray:
    """NaN for a cell that is no number when written with this mark."""

    def number(cell: str) -> float:
        if _THOUSANDS[decimal_mark].fullmatch(cell):
            cell = re.sub(rf"[^-\d{decimal_mark}]", "", cell)
        if decimal_mark == ",":
            cell = "" if "." in cell else cell.replace(",", ".")
        try:
            return float(cell)
        except ValueError:
            return np.nan

    return np.array([number(cell) for cell in cells], np.float64)

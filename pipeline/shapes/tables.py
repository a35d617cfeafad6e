"""Point clouds as text: a line for each point, with or without more columns."""

import re

import numpy as np

from hiergraph.pipeline.shapes.numbers import read_numbers

_LOOKS_NUMERIC = re.compile(rb"(?:[-+(]|\xe2\x88\x92)?(?:\.?\d|nan$|inf$)", re.IGNORECASE)
_CELL_ERROR = re.compile(rb"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)")
_SEPARATORS = bytes.maketrans(b",;|\"'", b"     ")


def parse_table(text: bytes) -> np.ndarray:
    """N x 3: the columns that a header calls x, y and z, or else the first three."""
    # A spreadsheet's error, such as #DIV/0!, would otherwise start a comment.
    lines = _CELL_ERROR.sub(rb"\1", text.removeprefix(b"\xef\xbb\xbf")).splitlines()
    first = next((at for at, line in enumerate(lines) if _is_point(line)), None)
    if first is None:
        raise ValueError("it has no line of three or more numbers in UTF-8")
    body = b"\n" * first + b"\n".join(lines[first:])  # errors keep their line numbers
    data = re.sub(rb"#.*", b"", body)
    if b"," in data and re.search(rb"""[\d"][ \t;|]+[-+\d"]|"-?\d+,\d+\"""", data):
        raise ValueError("it has commas inside its numbers; write decimals with a point")
    if re.search(rb"[,;][ \t]*[,;][ \t]*[-+.\d]|^[ \t]*[,;][ \t]*[-+.\d]", data, re.MULTILINE):
        raise ValueError("it has an empty field among its numbers")
    values, boundaries = read_numbers(body.translate(_SEPARATORS))
    widths = np.diff(boundaries)
    if widths[0] < 3:
        raise ValueError(f"line {first + 1} has fewer than three numbers")
    if (odd := np.flatnonzero(widths != widths[0])).size:
        raise ValueError(f"point {odd[0] + 1} has {widths[odd[0]]} numbers, not {widths[0]}")
    header = next((line for line in reversed(lines[:first]) if _fields(line)), b"")
    return values.reshape(-1, widths[0])[:, _coordinate_columns(header, widths[0])]


def _fields(line: bytes) -> list[bytes]:
    return line.translate(_SEPARATORS).split()


def _is_point(line: bytes) -> bool:
    """A damaged first point must count too, or it would be passed over as a title."""
    fields = _fields(re.sub(rb"^\s*#.*|\s#.*", b"", line))
    numbers = sum(bool(_LOOKS_NUMERIC.match(field)) for field in fields)
    return numbers >= max(2, len(fields) / 2)


def _coordinate_columns(header: bytes, width: int) -> list[int]:
    names = [name.lower() for name in _fields(header.lstrip(b"#/ \t"))]
    if {b"x", b"y", b"z"} <= set(names) and len(names) in (width, width - 1):
        unnamed = width - len(names) if header[:1] in b',;\t"' else 0  # a data frame's index
        return [unnamed + names.index(name) for name in (b"x", b"y", b"z")]
    return [0, 1, 2]

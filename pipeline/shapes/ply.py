"""The Polygon File Format, as text or in binary of either byte order."""

import re
from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.limits import check_mesh_size
from hiergraph.pipeline.shapes.headers import find_columns
from hiergraph.pipeline.shapes.numbers import read_numbers
from hiergraph.pipeline.shapes.polygons import make_mesh
from hiergraph.pipeline.shapes.shape import Shape

_END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r|\Z)", re.IGNORECASE)
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_OLD_TYPES = {"char": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
_OLD_TYPES |= {"uchar": "u1", "ushort": "u2", "uint": "u4"}
_CUT_OFF = "it is cut off, or its header does not match what it holds"


class _Property(NamedTuple):
    name: str
    type: np.dtype
    length_type: np.dtype | None
    """Only a list has one."""


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


class _List(NamedTuple):
    items: np.ndarray
    lengths: np.ndarray


def parse_ply(content: bytes) -> Shape:
    end = _END_OF_HEADER.search(content)
    if not end or not content.lstrip()[:3].lower() == b"ply":
        raise ValueError("it has no whole PLY header")
    encoding, elements = _parse_header(content[: end.start()])
    rows = {element.name: element.rows for element in elements}
    check_mesh_size(rows.get("vertex", 0), rows.get("face", 0))
    body = _Body(content, end.end(), encoding)
    read = {element.name: body.read(element) for element in elements if element.rows}
    body.check_end()

    vertex, face = read.get("vertex", {}), read.get("face", {})
    vertices, normals, colours = _triples(vertex)
    if vertices is None:
        raise ValueError("it has no vertices with x, y and z")
    if "face" in read:
        corners, sizes = _corners(face)
    elif "tristrips" in read:
        corners, sizes = _unroll(_corners(read["tristrips"]))
    else:
        return Shape(vertices, None, normals, colours)
    return make_mesh(vertices, corners, sizes.cumsum() - sizes, sizes, colours, _triples(face)[2])


def _parse_header(header: bytes) -> tuple[str, list[_Element]]:
    encoding, elements = "", list[_Element]()

    def type_of(name: str) -> np.dtype:
        if name not in _OLD_TYPES and not re.fullmatch(r"u?int(8|16|32|64)|float(16|32|64)", name):
            raise ValueError(f"its header has the unknown type {name!r}")
        return np.dtype(_BYTE_ORDERS[encoding] + np.dtype(_OLD_TYPES.get(name, name)).str[1:])

    for line in header.splitlines():
        match words := line.decode(errors="replace").lower().split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, rows] if encoding and rows.isdecimal():
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", length, item, name] if elements:
                elements[-1].properties.append(_Property(name, type_of(item), type_of(length)))
            case ["property", item, *name_words] if elements and item != "list":
                elements[-1].properties.append(_Property(" ".join(name_words), type_of(item), None))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {' '.join(words)[:60]!r}")
    return encoding, elements


class _Body:
    """What follows the header, as a row of cells: numbers in text, and bytes in binary."""

    def __init__(self, content: bytes, start: int, encoding: str) -> None:
        self.is_text, self.is_big_endian = encoding == "ascii", encoding == "binary_big_endian"
        self.at = 0
        if self.is_text:
            self.cells = read_numbers(content, start, strict=False)[0]
        else:
            self.cells = np.frombuffer(content, np.uint8, offset=start)

    def read(self, element: _Element) -> dict[str, np.ndarray | _List]:
        """The next element's properties."""
        widths = [(self._width(p.length_type), self._width(p.type)) for p in element.properties]
        least = sum(length or item for length, item in widths)
        if not least or self.at + element.rows * least > len(self.cells):
            raise ValueError(_CUT_OFF)
        start, self.at = self.at, self.at + element.rows * least
        if not any(length for length, _ in widths):
            firsts = start + np.cumsum([0] + [item for _, item in widths])
            return {
                p.name: self._view(p.type)[first : self.at : least]
                for p, first in zip(element.properties, firsts, strict=False)
            }
        places, self.at = _walk(
            self.cells, start, element.rows, np.array(widths), self.is_big_endian
        )
        if self.at < 0:
            raise ValueError(_CUT_OFF)
        return {p.name: self._take(p, at) for p, at in zip(element.properties, places, strict=True)}

    def check_end(self) -> None:
        rest = self.cells[self.at :]
        if rest.size if self.is_text else rest.tobytes().strip(b"\0 \r\n"):
            raise ValueError("it holds more than its header promises")

    def _take(self, of: _Property, places: np.ndarray) -> np.ndarray | _List:
        if of.length_type is None:
            return self._view(of.type)[places]
        lengths, step = self._view(of.length_type)[places].astype(np.int64), self._width(of.type)
        if lengths.min() < 0 or (of.length_type.kind == "f" and not self.is_text):
            raise ValueError(_CUT_OFF)
        firsts = places + self._width(of.length_type) - step * (lengths.cumsum() - lengths)
        items = firsts.repeat(lengths) + step * np.arange(lengths.sum())
        return _List(self._view(of.type)[items], lengths)

    def _width(self, of: np.dtype | None) -> int:
        return 0 if of is None else 1 if self.is_text else of.itemsize

    def _view(self, of: np.dtype) -> np.ndarray:
        """The value of this type that starts at each cell."""
        if self.is_text:
            return self.cells
        return np.ndarray(max(len(self.cells) - of.itemsize + 1, 0), of, self.cells.data, 0, 1)


@kernel
def _walk(
    cells: np.ndarray, at: int, rows: int, widths: np.ndarray, is_big_endian: bool
) -> tuple[np.ndarray, int]:
    """Where each property of each row starts, and where the last ends, or -1 if it is cut off."""
    places = np.empty((len(widths), rows), np.int64)
    for row in range(rows):
        for column in range(len(widths)):
            places[column, row], digits = at, widths[column, 0]
            if at + digits > len(cells):
                return places, -1
            length = 0.0 if digits else 1.0
            for digit in range(digits):
                length = 256 * length + cells[at + (digit if is_big_endian else digits - 1 - digit)]
            end = at + digits + length * widths[column, 1]
            if not (length >= 0 and end <= len(cells) and length == np.floor(length)):
                return places, -1
            at = int(end)
    return places, at


def _triples(properties: dict[str, np.ndarray | _List]) -> list[np.ndarray | None]:
    """Positions, normals and colours."""
    scalars = {name: v for name, v in properties.items() if isinstance(v, np.ndarray)}
    columns = list(scalars.values())
    return [
        np.stack([columns[at] for at in found], axis=1) if found else None
        for found in find_columns(list(scalars))
    ]


def _corners(properties: dict[str, np.ndarray | _List]) -> _List:
    corners = properties.get("vertex_indices", properties.get("vertex_index"))
    if not isinstance(corners, _List):
        raise ValueError("its faces have no list called vertex_indices")
    return corners


def _unroll(strips: _List) -> _List:
    """Any three neighbours in a strip are a triangle, and -1 starts a new strip."""
    ends = np.append(strips.lengths.cumsum(), [len(strips.items)] * 2)
    corners = np.insert(strips.items.astype(np.float64), ends, -1)
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    triangles = triangles[(triangles != -1).all(axis=1)]
    return _List(triangles.ravel(), np.full(len(triangles), 3))

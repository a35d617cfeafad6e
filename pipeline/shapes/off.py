"""The Object File Format, as it is really written."""

import re
from contextlib import suppress

import numpy as np

from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.limits import check_mesh_size
from hiergraph.pipeline.shapes.numbers import columns_of, read_numbers
from hiergraph.pipeline.shapes.polygons import make_mesh
from hiergraph.pipeline.shapes.shape import Shape

# Many ModelNet40 files have the counts glued to the keyword.
_HEADER = re.compile(rb"(?:\s|#[^\r\n]*)*+(?:ST)?(C?N?|NC)OFF", re.IGNORECASE)
_COUNTS = re.compile(rb"(?:\s|#[^\r\n]*)*+(\d{1,18})\s+(\d{1,18})\b(?:[ \t]+(\d{1,18})\b)?")


def parse_off(text: bytes) -> Shape:
    if not (header := _HEADER.match(text)):
        raise ValueError("it does not start with OFF")
    if not (counts := _COUNTS.match(text, header.end())):
        raise ValueError("its header lacks the counts of vertices and faces")
    vertices, faces, edges = map(int, counts.groups(b"0"))
    if 6 * vertices + 2 * faces > len(text):
        raise ValueError(f"{_promise(vertices, faces)}, more than its {len(text):,} bytes can hold")
    check_mesh_size(vertices, faces)
    values, boundaries = read_numbers(text, counts.end())
    try:
        return _read_lines(values, boundaries, vertices, faces, edges, header[1].upper())
    except ValueError:
        if len(boundaries) - 1 == vertices + faces:
            raise
        # Without colours, line breaks mean nothing: take each number for a line of its own.
        with suppress(ValueError):
            loose = np.append(np.arange(vertices) * 3, np.arange(3 * vertices, len(values) + 1))
            return _read_lines(values, loose, vertices, faces, 0, b"")
        raise


def _read_lines(
    values: np.ndarray, boundaries: np.ndarray, vertices: int, faces: int, edges: int, has: bytes
) -> Shape:
    """A line for each vertex, then each face from the start of a line. Colours may end either."""
    lines = len(boundaries) - 1
    miscounted = (
        f"{_promise(vertices, faces)}, but {lines:,} lines follow; it is cut off or miscounted"
    )
    if lines < vertices + faces:
        raise ValueError(miscounted)
    widths = np.diff(boundaries[: vertices + 1])
    if (short := np.flatnonzero(widths < 3)).size:
        raise ValueError(f"vertex {short[0]} has fewer than 3 coordinates")
    starts, sizes, spare, used = _find_faces(values, boundaries, vertices, faces)
    if len(starts) < faces:
        raise ValueError(f"face {len(starts)} does not list the corners that it counts")
    if lines - used not in (0, edges):
        raise ValueError(miscounted)

    rows, first_colour = boundaries[:vertices], 6 if b"N" in has else 3
    is_coloured = b"C" in has and (widths >= first_colour + 3).all()
    colours = columns_of(values, rows, first_colour) if is_coloured else None
    face_colours = columns_of(values, starts + sizes) if (spare >= 3).all() else None
    return make_mesh(columns_of(values, rows), values, starts, sizes, colours, face_colours)


def _promise(vertices: int, faces: int) -> str:
    return f"its header promises {vertices:,} vertices and {faces:,} faces"


@kernel
def _find_faces(
    values: np.ndarray, boundaries: np.ndarray, line: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Each sound face's first corner, size and spare numbers, and the line after the last face."""
    found, face = np.empty((3, count), np.int64), 0
    while face < count and line < len(boundaries) - 1:
        start, size = boundaries[line] + 1, values[boundaries[line]]
        if not 0 <= size <= len(values) - start or size != np.floor(size):
            break
        while boundaries[line] < start + size:  # its corners may run over several lines
            line += 1
        found[0, face], found[1, face], found[2, face] = (
            start,
            size,
            boundaries[line] - start - size,
        )
        face += 1
    return found[0, :face], found[1, :face], found[2, :face], line

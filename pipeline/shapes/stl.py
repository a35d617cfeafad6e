"""STL, in binary or as text."""

import numpy as np

from hiergraph.pipeline.limits import check_mesh_size
from hiergraph.pipeline.shapes.numbers import columns_of, read_statements
from hiergraph.pipeline.shapes.polygons import make_mesh
from hiergraph.pipeline.shapes.shape import Shape

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def is_binary_stl(content: bytes) -> bool:
    """Binary files may start with "solid" too, but text would promise far more than it holds."""
    return _HEADER_BYTES + _promised_facets(content) * _FACET.itemsize <= len(content) and (
        b"\0" in content[80:1024] and content[:2] not in (b"\xff\xfe", b"\xfe\xff")
    )


def parse_binary_stl(content: bytes) -> Shape:
    count = _promised_facets(content)
    check_mesh_size(0, count)
    if len(content[_HEADER_BYTES + count * _FACET.itemsize :].strip(b"\0 \r\n")) >= _FACET.itemsize:
        raise ValueError(f"it holds more than the {count:,} faces that its header promises")
    corners = np.frombuffer(content, _FACET, count, _HEADER_BYTES)["corners"]
    return Shape(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))


def parse_text_stl(text: bytes) -> Shape:
    if b"endsolid" not in text[-1024:].lower().rpartition(b"endloop")[2]:
        raise ValueError("it is cut off, empty, or not STL")
    values, boundaries, kinds = read_statements(text, (b"vertex",), (b"endloop",))
    is_vertex = kinds == 0
    ends = np.append(0, is_vertex.cumsum()[~is_vertex])
    sizes = np.diff(ends)
    if (np.diff(boundaries)[is_vertex] != 3).any() or (sizes < 3).any():
        raise ValueError("a vertex has other than 3 numbers, or a facet fewer than 3 vertices")
    vertices = columns_of(values, boundaries[:-1][is_vertex])
    return make_mesh(vertices, np.arange(len(vertices)), ends[:-1], sizes)


def _promised_facets(content: bytes) -> int:
    return int.from_bytes(content[80:_HEADER_BYTES], "little")

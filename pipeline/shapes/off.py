"""The Object File Format, as it is really written."""

import re

import numpy as np

from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.limits import check_mesh_size
from hiergraph.pipeline.shapes.numbers import read_numbers
from hiergraph.pipeline.shapes.polygons import unfold_concave

# Many ModelNet40 files have the counts glued to the keyword.
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*+)*+(?:ST)?C?N?OFF", re.IGNORECASE)
_COUNTS = re.compile(rb"(?:\s|#[^\r\n]*+)*+(\d{1,18})[ \t]+(\d{1,18})\b(?:[ \t]+(\d{1,18})\b)?")


def parse_off(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (V x 3, float64) and triangles (T x 3). Colours and normals are ignored."""
    if not (header := _HEADER.match(text)):
        raise ValueError("it does not start with OFF")
    if not (counts := _COUNTS.match(text, header.end())):
        raise ValueError("its header lacks the counts of vertices and faces")
    vertex_count, face_count, edge_count = map(int, counts.groups(b"0"))
    promise = f"its header promises {vertex_count:,} vertices and {face_count:,} faces"
    if 6 * vertex_count + 2 * face_count > len(text):
        raise ValueError(f"{promise}, more than its {len(text):,} bytes can hold")
    check_mesh_size(vertex_count, face_count)

    values, boundaries = read_numbers(text, counts.end())
    lines = len(boundaries) - 1
    if lines - vertex_count - face_count not in (0, edge_count):
        raise ValueError(f"{promise}, but {lines:,} lines follow; it is cut off or miscounted")
    if (short := np.flatnonzero(np.diff(boundaries[: vertex_count + 1]) < 3)).size:
        raise ValueError(f"vertex {short[0]} has fewer than 3 coordinates")
    vertices = values[boundaries[:vertex_count, None] + np.arange(3)]

    faces = boundaries[vertex_count : vertex_count + face_count + 1]
    corners = values[faces[:-1]]
    if (
        short := np.flatnonzero((corners < 0) | (corners % 1 != 0) | (corners >= np.diff(faces)))
    ).size:
        raise ValueError(f"face {short[0]} does not list the corners that it counts")
    triangles = _fans(values, faces[:-1], int(np.maximum(corners - 2, 0).sum()))
    if (
        wrong := triangles[(triangles < 0) | (triangles >= vertex_count) | (triangles % 1 != 0)]
    ).size:
        raise ValueError(f"a face uses vertex {wrong[0]:g}, but there are {vertex_count:,}")
    polygons = np.maximum(corners - 2, 0).astype(np.int64)
    return vertices, unfold_concave(vertices, triangles.astype(np.int64), polygons)


@kernel
def _fans(values: np.ndarray, faces: np.ndarray, count: int) -> np.ndarray:
    """Each polygon as a fan of triangles round its first corner."""
    triangles = np.empty((count, 3))
    filled = 0
    for face in faces:
        for corner in range(face + 2, face + int(values[face])):
            triangles[filled] = values[face + 1], values[corner], values[corner + 1]
            filled += 1
    return triangles

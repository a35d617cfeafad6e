"""Wavefront OBJ: the polygons of all its groups, or a cloud if it has none."""

import numpy as np

from hiergraph.pipeline.limits import check_mesh_size
from hiergraph.pipeline.shapes.numbers import columns_of, read_statements
from hiergraph.pipeline.shapes.polygons import make_mesh
from hiergraph.pipeline.shapes.shape import Shape

_VERTEX, _FACE, _NORMAL, _SURFACE = range(4)


def parse_obj(text: bytes) -> Shape:
    values, boundaries, kinds = read_statements(text, (b"v", b"f"), (b"vn", b"surf"))
    starts, widths = boundaries[:-1], np.diff(boundaries)
    is_vertex, is_face, is_normal = kinds == _VERTEX, kinds == _FACE, kinds == _NORMAL
    check_mesh_size(int(is_vertex.sum()), int(is_face.sum()))
    if (kinds == _SURFACE).any():
        raise ValueError("it has free-form surfaces. Export it as polygons")
    if (widths[is_vertex | is_face] < 3).any():
        raise ValueError("a vertex or face has fewer than 3 numbers; it may be cut off")
    vertices = columns_of(values, starts[is_vertex])
    colours = columns_of(values, starts[is_vertex], 3) if (widths[is_vertex] >= 6).all() else None
    if not is_face.any():
        has_normals = is_normal.sum() == len(vertices) and (widths[is_normal] == 3).all()
        normals = columns_of(values, starts[is_normal]) if has_normals else None
        return Shape(vertices, None, normals, colours)

    # A negative index counts back from the last vertex before its face.
    if (relative := np.flatnonzero((values < 0) & is_face.repeat(widths))).size:
        seen = is_vertex.cumsum().repeat(widths)[relative]
        values[relative] += np.where(-values[relative] <= seen, seen + 1, 0)
    return make_mesh(vertices, values, starts[is_face], widths[is_face], colours, first_vertex=1)

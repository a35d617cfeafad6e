"""Polygons to triangles, for every format.

A polygon becomes a fan round its first corner. Where that fan folds back on itself, and so would
cover ground outside the face, the polygon's ears are clipped instead.
"""

import numpy as np

from hiergraph.pipeline.jit import helper, inlined, kernel
from hiergraph.pipeline.limits import MAX_CONCAVE_CORNERS, check_mesh_size
from hiergraph.pipeline.shapes.shape import Shape, checked, to_unit_scale

_ON_THE_LINE = 1e-12  # of a polygon's area


def make_mesh(
    vertices: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    colours: np.ndarray | None = None,
    face_colours: np.ndarray | None = None,
    first_vertex: int = 0,
) -> Shape:
    """Face f has the vertices `corners[starts[f]:][:sizes[f]]`, counted from `first_vertex`."""
    vertices = checked(Shape(vertices)).vertices
    counts = np.maximum(sizes - 2, 0)
    check_mesh_size(len(vertices), int(counts.sum()))
    corners = np.ascontiguousarray(corners, np.float64)
    triangles, wrong = _fans(
        corners, np.ascontiguousarray(starts), counts, first_vertex, len(vertices)
    )
    if wrong >= 0:
        raise ValueError(
            f"a face uses vertex {corners[wrong]:.15g}, but there are {len(vertices):,}"
        )
    if (counts > 1).any() and (face := _unfold(to_unit_scale(vertices)[0], triangles, counts)) >= 0:
        raise ValueError(f"concave face {face} has over {MAX_CONCAVE_CORNERS:,} corners")
    if face_colours is not None:
        face_colours = face_colours.repeat(counts, axis=0)
    return Shape(vertices, triangles, None, colours, face_colours)


@kernel
def _fans(
    corners: np.ndarray, starts: np.ndarray, counts: np.ndarray, first: int, vertices: int
) -> tuple[np.ndarray, int]:
    """The triangles, and the place of a corner that is no vertex, or -1."""
    triangles, filled = np.empty((counts.sum(), 3), np.int64), 0
    for face in range(len(starts)):
        start = starts[face]
        for second in range(start + 1, start + 1 + counts[face]):
            for column, at in enumerate((start, second, second + 1)):
                vertex = corners[at] - first
                if not 0 <= vertex < vertices or vertex != np.floor(vertex):
                    return triangles, at
                triangles[filled, column] = vertex
            filled += 1
    return triangles, -1


@kernel
def _unfold(vertices: np.ndarray, triangles: np.ndarray, counts: np.ndarray) -> int:
    """Cut the folded fans again, in place. Returns a face that is too large for that, or -1."""
    ring, flat = np.empty(counts.max() + 2, np.int64), np.empty((counts.max() + 2, 2))
    end = 0
    for face in range(len(counts)):
        end, size = end + counts[face], counts[face] + 2
        if size < 4:
            continue
        fan = triangles[end - counts[face] : end]
        ring[0], ring[1] = fan[0, 0], fan[0, 1]
        for corner in range(2, size):
            ring[corner] = fan[corner - 2, 2]
        tolerance = _flatten(vertices, ring[:size], flat)
        is_folded = False
        for corner in range(2, size):
            is_folded |= _turn(flat, 0, corner - 1, corner) < -tolerance
        if is_folded:
            if size > MAX_CONCAVE_CORNERS:
                return face
            _clip_ears(flat, ring[:size], tolerance, fan)
    return -1


@inlined
def _flatten(vertices: np.ndarray, ring: np.ndarray, flat: np.ndarray) -> float:
    """Fill `flat` with the polygon as seen, anticlockwise, along the axis that it faces most.

    Returns the size of a turn that rounding could have made.
    """
    best, largest = 0, 0.0
    for axis in range(3):
        _project(vertices, ring, axis, 1.0, flat)
        area = 0.0
        for corner in range(2, len(ring)):
            area += _turn(flat, 0, corner - 1, corner)
        if abs(area) > abs(largest):
            best, largest = axis, area
    _project(vertices, ring, best, np.sign(largest), flat)
    return _ON_THE_LINE * abs(largest)


@inlined
def _project(
    vertices: np.ndarray, ring: np.ndarray, axis: int, mirror: float, flat: np.ndarray
) -> None:
    for corner in range(len(ring)):
        flat[corner, 0] = vertices[ring[corner], (axis + 1) % 3] * mirror
        flat[corner, 1] = vertices[ring[corner], (axis + 2) % 3]


@inlined
def _turn(points: np.ndarray, a: int, b: int, c: int) -> float:
    """Positive where a, b, c run anticlockwise."""
    return (points[b, 0] - points[a, 0]) * (points[c, 1] - points[a, 1]) - (
        points[b, 1] - points[a, 1]
    ) * (points[c, 0] - points[a, 0])


@helper
def _clip_ears(flat: np.ndarray, ring: np.ndarray, tolerance: float, triangles: np.ndarray) -> None:
    """Triangulate an anticlockwise polygon by cutting off corners that hold no other."""
    following = np.empty(len(ring), np.int64)
    for corner in range(len(ring)):
        following[corner] = (corner + 1) % len(ring)
    a = refused = filled = 0
    while filled < len(triangles):
        b = following[a]
        c = following[b]
        is_ear = _is_ear(flat, following, a, tolerance)
        if is_ear or refused > len(ring):  # a polygon that crosses itself runs out of ears
            triangles[filled, 0], triangles[filled, 1], triangles[filled, 2] = (
                ring[a],
                ring[b],
                ring[c],
            )
            following[a], filled = c, filled + 1
            refused *= not is_ear
        else:
            refused += 1
        a = following[a]


@inlined
def _is_ear(flat: np.ndarray, following: np.ndarray, a: int, tolerance: float) -> bool:
    """Whether the corner after `a` can go. A corner may repeat, as along the cut to a hole."""
    b = following[a]
    c = following[b]
    turn = _turn(flat, a, b, c)
    if turn <= tolerance:
        return turn >= -tolerance  # it has no area
    other = following[c]
    while other != a:
        beside_ab, beside_bc = _turn(flat, a, b, other), _turn(flat, b, c, other)
        if min(beside_ab, beside_bc) > tolerance and _turn(flat, c, a, other) >= -tolerance:
            return False
        other = following[other]
    return True

"""Triangles for concave polygons, where a fan would cover ground that is outside the face."""

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.pipeline.limits import MAX_CONCAVE_CORNERS


def unfold_concave(vertices: np.ndarray, fans: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cut again each fan that folds back on itself. `sizes` counts each polygon's triangles."""
    if not (sizes > 1).any():
        return fans
    polygon = np.repeat(np.arange(len(sizes)), sizes)
    ends = np.cumsum(sizes)
    scaled = vertices / (np.abs(vertices).max() or 1)
    a, b, c = scaled[fans.T]
    normals = np.cross(b - a, c - a)
    facing = np.stack([np.bincount(polygon, axis, len(sizes)) for axis in normals.T], axis=1)
    for face in np.unique(polygon[(normals * facing[polygon]).sum(1) < 0]):
        fan = fans[ends[face] - sizes[face] : ends[face]]
        corners = np.concatenate([fan[0, :2], fan[:, 2]])
        if len(corners) > MAX_CONCAVE_CORNERS:
            raise ValueError(f"concave face {face} has over {MAX_CONCAVE_CORNERS:,} corners")
        axis = np.abs(facing[face]).argmax()
        flat = scaled[corners][:, [(axis + 1) % 3, (axis + 2) % 3]]
        fan[:] = corners[_clip_ears(flat * [np.sign(facing[face, axis]), 1])]
    return fans


@inlined
def _turn(points: np.ndarray, a: int, b: int, c: int) -> float:
    """Positive where a, b, c run anticlockwise."""
    return (points[b, 0] - points[a, 0]) * (points[c, 1] - points[a, 1]) - (
        points[b, 1] - points[a, 1]
    ) * (points[c, 0] - points[a, 0])


@kernel
def _clip_ears(points: np.ndarray) -> np.ndarray:
    """Triangulate an anticlockwise polygon by cutting off corners that hold no other."""
    ring = list(range(len(points)))
    triangles = np.empty((len(points) - 2, 3), np.int64)
    at = refused = 0
    while len(ring) > 2:
        at %= len(ring)
        a, b, c = ring[at - 1], ring[at], ring[(at + 1) % len(ring)]
        is_ear = _turn(points, a, b, c) >= 0
        for other in ring:
            inside = min(_turn(points, a, b, other), _turn(points, b, c, other)) > 0
            is_ear &= not (inside and _turn(points, c, a, other) >= 0)
        if is_ear or refused > len(ring):  # a polygon that crosses itself runs out of ears
            triangles[len(ring) - 3] = a, b, c
            ring.pop(at)
            refused *= not is_ear
        else:
            at, refused = at + 1, refused + 1
    return triangles

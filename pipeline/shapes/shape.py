"""A mesh or a cloud, as every reader gives it."""

from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    vertices: np.ndarray
    """V x 3, float64."""
    triangles: np.ndarray | None = None
    """T x 3, int64. None for a point cloud."""
    normals: np.ndarray | None = None
    """V x 3. Only a cloud's are read, since a mesh's follow from its faces."""
    colours: np.ndarray | None = None
    """V x 3, in 0 to 1, 0 to 255 or 0 to 65,535."""
    face_colours: np.ndarray | None = None
    """T x 3, likewise."""
    name: str = "the shape"
    """What a message calls it."""


def from_columns(table: np.ndarray) -> Shape:
    """A cloud from unnamed columns: x, y and z, then normals, colours or both in either order."""
    if table.ndim != 2 or table.shape[1] < 3 or not table.size or table.dtype.kind not in "fiu":
        raise ValueError(f"its points are {table.dtype} of shape {table.shape}, not N x 3 numbers")
    width = table.shape[1]
    triples = [table[:, start : start + 3] for start in (3, 6) if start + 3 <= width]
    normals = next((triple for triple in triples if _are_directions(triple)), None)
    # In other widths, an intensity or a label may stand on either side of the colours.
    spare = [triple for triple in triples if width in (6, 9) and (triple >= 0).all()]
    if width == 9:
        spare = [triple for triple in spare if normals is not None and triple is not normals]
    return Shape(table[:, :3], None, normals, spare[0] if spare else None)


def _are_directions(triples: np.ndarray) -> bool:
    """Of length 1, but for those that an estimator gave up on and left as 0 or NaN."""
    lengths = np.hypot.reduce(triples[:: len(triples) // 1000 + 1], axis=1, dtype=np.float64)
    known = lengths[lengths > 0]
    return bool(known.size and (np.abs(known - 1) < 0.02).all())


def checked(shape: Shape) -> Shape:
    """The shape in the types that the kernels take, with nothing that they would trip over."""
    vertices, triangles = np.array(shape.vertices, np.float64, order="C"), shape.triangles
    if not vertices.size:
        raise ValueError("it has no vertices")
    if not np.isfinite(vertices).all():
        raise ValueError("it has a coordinate that is NaN or infinite")
    if triangles is not None:
        if not triangles.size:
            raise ValueError("its faces have no area")
        triangles = np.ascontiguousarray(triangles, np.int64)
    return shape._replace(vertices=vertices, triangles=triangles)


def to_unit_scale(vertices: np.ndarray) -> tuple[np.ndarray, int]:
    """Vertices within -1 to 1, and the power of two that they were divided by.

    That changes no digit, and keeps the squares of huge coordinates finite.
    """
    exponent = int(np.frexp(np.abs(vertices).max())[1])
    return np.ldexp(vertices, -exponent), exponent

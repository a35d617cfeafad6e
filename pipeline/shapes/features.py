"""What a point carries beside its position."""

import numpy as np

from hiergraph.pipeline.shapes.sampling import Pool
from hiergraph.pipeline.shapes.shape import Shape


def with_vertex_colours(shape: Shape) -> Shape:
    """Where only faces are coloured, the same surface with three vertices for each triangle."""
    if shape.colours is not None or shape.face_colours is None or shape.triangles is None:
        return shape
    corners = shape.triangles.ravel()
    triangles = np.arange(len(corners)).reshape(-1, 3)
    return Shape(shape.vertices[corners], triangles, None, shape.face_colours.repeat(3, axis=0))


def own_attributes(shape: Shape, names: list[str]) -> dict[str, np.ndarray]:
    """Of the named features, those that the file itself must hold, each V x 3."""
    attributes = {}
    if "normals" in names and shape.triangles is None:
        attributes["normals"] = _own_normals(shape)
    if "colour" in names:
        attributes["colour"] = _own_colours(shape)
    return attributes


def point_features(shape: Shape, pool: Pool, names: list[str]) -> np.ndarray:
    """Points x 3 for each name: unit normals, colours in 0 to 1, sizes in the file's units."""
    found = {name: pool.take(values) for name, values in own_attributes(shape, names).items()}
    if "normals" in names and shape.triangles is not None:
        from hiergraph.pipeline.shapes.normals import outward_normals  # SciPy is slow to import

        found["normals"] = _unit(outward_normals(shape.vertices, shape.triangles)[pool.rows])
    if "size" in names:
        found["size"] = np.broadcast_to(_bounding_box(shape), (len(pool.rows), 3))
    return np.hstack([np.empty((len(pool.rows), 0)), *(found[name] for name in names)])


def _own_normals(shape: Shape) -> np.ndarray:
    if shape.normals is None or not (normals := _unit(shape.normals)).any():
        raise ValueError(
            "it has neither faces nor normals (columns nx, ny and nz, or three of length 1 after "
            "x, y and z). Add them, or leave normals out of --features"
        )
    return normals


def _unit(vectors: np.ndarray) -> np.ndarray:
    """A vector that has no direction becomes 0."""
    lengths = np.hypot.reduce(vectors, axis=1, dtype=np.float64, keepdims=True)
    is_known = np.isfinite(lengths) & (lengths > 0)
    return np.divide(vectors, lengths, out=np.zeros(vectors.shape), where=is_known)


def _own_colours(shape: Shape) -> np.ndarray:
    if shape.colours is None:
        raise ValueError(
            "it has no colours on its vertices or faces (in a table, columns red, green and blue; "
            "textures and materials are not read). Add them, or leave colour out of --features"
        )
    least, most = float(shape.colours.min()), float(shape.colours.max())
    if not 0 <= least <= most <= 65535:
        raise ValueError(f"its colours run from {least:g} to {most:g}, outside 0 to 65,535")
    is_fraction = most < 1.5 and shape.colours.dtype != np.uint8
    white = 1 if is_fraction else 255 if most < 256 else 65535
    return np.minimum(shape.colours.astype(np.float64) / white, 1)


def _bounding_box(shape: Shape) -> np.ndarray:
    """Its sides. Vertices that no face uses are no part of a mesh."""
    used = shape.vertices
    if shape.triangles is not None:
        used = used[np.flatnonzero(np.bincount(shape.triangles.ravel()))]
    if np.abs(used).max() > np.finfo(np.float32).max / 2:
        raise ValueError("it is too large for its size to be stored")
    return np.ptp(used, axis=0)

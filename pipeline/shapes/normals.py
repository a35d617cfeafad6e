"""Normals that point out of a mesh, however its faces are wound.

Published meshes often have faces wound both ways, or each face twice. So faces are joined into
sheets across the edges that just two of them share, the faces of a sheet are made to agree, and
the sheet is turned away from the mesh's centre. For a closed sheet that is its true outside,
wherever the centre lies, since its flux is three times its volume.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hiergraph.pipeline.shapes.shape import to_unit_scale

_EDGE_ON = 1e-4  # a flux this small, for the sheet's area and the mesh's size, is only rounding


def outward_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """T x 3, each as long as twice its triangle's area at unit scale."""
    vertices, _ = to_unit_scale(vertices)
    welded = _number_rows(vertices)[0][triangles]  # STL and textured meshes repeat their vertices
    face_of, firsts = _number_rows(np.sort(welded, axis=1))
    a, b, c = vertices[triangles[firsts].T]
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1)
    sheet, signs, is_closed = _sheets(welded[firsts])

    middles = (a + b + c) / 3
    middles -= np.average(middles, axis=0, weights=areas)
    flux = np.bincount(sheet, signs * (normals * middles).sum(axis=1))
    sheet_areas = np.bincount(sheet, areas)
    # A lone open sheet, such as terrain, has no outside. It keeps the winding of most of its area.
    is_lone = np.count_nonzero(sheet_areas) == 1 and not is_closed
    has_outside = (np.abs(flux) > _EDGE_ON * sheet_areas * np.abs(middles).max()) & (not is_lone)
    facing = np.where(has_outside, flux, np.bincount(sheet, signs * areas))
    return (normals * np.where(facing[sheet] < 0, -signs, signs)[:, None])[face_of]


def _number_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row that equal rows share, and the first row with each number.

    `np.unique(axis=0)` gives the same, several times more slowly.
    """
    order = np.lexsort(rows.T)
    is_new = np.append(True, np.diff(rows[order], axis=0).any(axis=1))
    numbers = np.empty(len(rows), np.int64)
    numbers[order] = is_new.cumsum() - 1
    return numbers, order[is_new]


def _sheets(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each face's sheet, the sign that makes it agree with it, and whether no edge is free."""
    count = len(triangles)
    start, end = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    edges = np.minimum(start, end) * (triangles.max() + 1) + np.maximum(start, end)
    real = np.flatnonzero((start != end).reshape(-1, 3).all(axis=1).repeat(3))
    order = real[np.argsort(edges[real])]
    _, firsts, sharers = np.unique(edges[order], return_index=True, return_counts=True)
    one, other = order[firsts[sharers == 2]], order[firsts[sharers == 2] + 1]

    # Face f has the sides f and f + count. Faces that agree run their edge in opposite ways.
    front, joined = one // 3, other // 3 + count * (start[one] == start[other])
    links = np.append(front, front + count), np.append(joined, (joined + count) % (2 * count))
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(2 * count, 2 * count))
    fronts, backs = connected_components(graph, directed=False)[1].reshape(2, count)
    return np.minimum(fronts, backs), np.where(fronts <= backs, 1, -1), bool((sharers > 1).all())

"""A shape to a pool of points in the unit sphere.

Every shape uses the same random numbers, so its points depend on its geometry alone, and not on
its name or its place in a source. Any leading part of a pool is a fair sample.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.shapes.shape import Shape, to_unit_scale


class Pool(NamedTuple):
    """Where on a shape its points lie. A small cloud gives fewer than were asked for."""

    rows: np.ndarray
    """Each point's triangle or, in a cloud, its vertex."""
    triangles: np.ndarray | None

    def take(self, values: np.ndarray) -> np.ndarray:
        """The vertices' values (V x 3) at the points."""
        if self.triangles is None:
            return values[self.rows]
        _, along_b, along_c = _random_numbers(len(self.rows))
        a, b, c = values[self.triangles[self.rows].T]
        return a + along_b[:, None] * (b - a) + along_c[:, None] * (c - a)


def sample_shape(shape: Shape, count: int) -> tuple[np.ndarray, Pool]:
    """Up to `count` x 3 positions of a `checked` shape, and where they were taken."""
    vertices, _ = to_unit_scale(shape.vertices)
    if shape.triangles is None:
        rows = np.random.RandomState(0).permutation(len(vertices))[:count]
    else:
        covered = np.cumsum(_double_areas(vertices, shape.triangles))
        if covered[-1] == 0:
            raise ValueError("its faces have no area")
        rows = np.searchsorted(covered, _random_numbers(count)[0] * covered[-1], side="right")
    pool = Pool(rows, shape.triangles)
    points = pool.take(vertices)
    points -= points.mean(axis=0)
    radius = np.sqrt((points**2).sum(axis=1).max())
    if radius == 0:
        raise ValueError("all of its points are in one place")
    return points / radius, pool


@cache
def _random_numbers(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where to pick a triangle, and a point in it: the far half of the square is folded back."""
    pick, *square = np.random.RandomState(0).random_sample((count, 3)).T
    along_b, along_c = np.where(square[0] + square[1] > 1, 1 - np.array(square), square)
    return pick, along_b, along_c


@kernel
def _double_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    areas = np.empty(len(triangles))
    for face in range(len(triangles)):
        a, b, c = triangles[face, 0], triangles[face, 1], triangles[face, 2]
        squared = 0.0
        for i, j in ((0, 1), (1, 2), (2, 0)):
            squared += (
                (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
                - (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            ) ** 2
        areas[face] = np.sqrt(squared)
    return areas

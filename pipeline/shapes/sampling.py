"""A shape to a pool of points in the unit sphere.

Every shape uses the same random numbers, so its points depend on its geometry alone, and not on
its name or its place in a source. Any leading part of a pool is a fair sample.
"""

from functools import cache

import numpy as np

from hiergraph.pipeline.jit import kernel


def sample_shape(
    vertices: np.ndarray, triangles: np.ndarray | None, count: int
) -> tuple[np.ndarray, int]:
    """`count` x 3 float32, and how many are distinct: a small cloud repeats to fill the pool."""
    if vertices.ndim != 2 or vertices.shape[1] < 3 or not vertices.size:
        raise ValueError(f"its points have shape {vertices.shape}, not N x 3")
    vertices = np.array(vertices[:, :3], np.float64, order="C")
    if not np.isfinite(vertices).all():
        raise ValueError("it has a coordinate that is NaN or infinite")
    # A power of two changes no digit, and keeps the squares of huge coordinates finite.
    vertices = np.ldexp(vertices, -np.frexp(np.abs(vertices).max())[1])
    if triangles is None:
        points = vertices[np.random.RandomState(0).permutation(len(vertices))[:count]]
    else:
        points = _sample_surface(vertices, triangles, count)
    points -= points.mean(axis=0)
    radius = np.sqrt((points**2).sum(axis=1).max())
    if radius == 0:
        raise ValueError("all of its points are in one place")
    return np.resize((points / radius).astype(np.float32), (count, 3)), len(points)


def _sample_surface(vertices: np.ndarray, triangles: np.ndarray, count: int) -> np.ndarray:
    if triangles.size and not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise ValueError(f"a face uses a vertex outside the {len(vertices):,} that there are")
    covered = np.cumsum(_double_areas(vertices, np.ascontiguousarray(triangles, np.int64)))
    if not covered.size or covered[-1] == 0:
        raise ValueError("its faces have no area")
    pick, along_b, along_c = _random_numbers(count)
    a, b, c = vertices[triangles[np.searchsorted(covered, pick * covered[-1], side="right")].T]
    return a + along_b[:, None] * (b - a) + along_c[:, None] * (c - a)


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

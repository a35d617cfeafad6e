"""Histograms of the gradient of lightness, at two scales."""

import numpy as np

from hiergraph.pipeline.images.features.planes import MARGIN
from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.jit import inlined, kernel

DIRECTIONS = 16
FINE, FINE_X, FINE_Y, COARSE, WIDTH = range(0, 5 * DIRECTIONS, DIRECTIONS)
"""Where each histogram starts. The second and third are the first, weighted by x and by y."""


@kernel
def gradient_votes(lab: np.ndarray, labels: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Each region's sums. A gradient's strength is shared between its two nearest directions.

    The coarse gradient is that of lightness summed over 3 x 3, taken two pixels either way.
    """
    height, width = labels.shape
    light, sums = lab[0], np.zeros((len(parent), WIDTH))
    strengths, positions = np.empty((2, width)), np.empty((2, width))
    for y in range(height):
        for x in range(width):
            row, column = y + MARGIN, x + MARGIN
            across = light[row, column + 1] - light[row, column - 1]
            down = light[row + 1, column] - light[row - 1, column]
            strengths[0, x], positions[0, x] = _polar(across, down)
        for x in range(width):
            across = _box(light, y + 2, x + 4) - _box(light, y + 2, x)
            down = _box(light, y + 4, x + 2) - _box(light, y, x + 2)
            strengths[1, x], positions[1, x] = _polar(across, down)
        for x in range(width):
            leaf, strength, position = labels[y, x], strengths[0, x], positions[0, x]
            for at, weight in ((FINE, 1), (FINE_X, x), (FINE_Y, y)):
                _vote(sums, leaf, at, weight * strength, position)
            _vote(sums, leaf, COARSE, 1 / 9 * strengths[1, x], positions[1, x])
    add_up(sums, parent)
    return sums


@inlined
def halved(sums: np.ndarray, node: int, way: int) -> tuple[float, float, float, float]:
    """One of 8 directions in each histogram: it takes half of each neighbour's votes."""
    before, own, after = (2 * way - 1) % DIRECTIONS, 2 * way, 2 * way + 1

    def share(at: int) -> float:
        return sums[node, at + own] + (sums[node, at + before] + sums[node, at + after]) / 2

    return share(FINE), share(FINE_X), share(FINE_Y), share(COARSE)


@inlined
def _box(light: np.ndarray, top: int, left: int) -> int:
    total = 0
    for y in range(3):
        for x in range(3):
            total += light[top + y, left + x]
    return total


@inlined
def _polar(across: int, down: int) -> tuple[np.floating, np.floating]:
    """A gradient's strength, and its angle in directions.

    The angle is measured round a diamond, which needs no arctangent and so is the same to the
    last bit on every platform.
    """
    dx, dy = np.float32(across), np.float32(down)
    strength = np.sqrt(dx * dx + dy * dy)
    quarters = 1.0 - dx / max(abs(dx) + abs(dy), np.float32(1))
    return strength, (quarters if down >= 0 else 4 - quarters) * (DIRECTIONS / 4)


@inlined
def _vote(sums: np.ndarray, leaf: int, at: int, strength: float, position: float) -> None:
    lower = int(position)
    sums[leaf, at + (lower & DIRECTIONS - 1)] += strength * (1 - (position - lower))
    sums[leaf, at + (lower + 1 & DIRECTIONS - 1)] += strength * (position - lower)

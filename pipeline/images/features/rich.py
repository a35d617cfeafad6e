"""Descriptors beyond the paper's. Each is a mean over a region's pixels, so it adds up the tree."""

import numpy as np

from hiergraph.pipeline.images.features.patterns import SAMPLES
from hiergraph.pipeline.images.hierarchy import add_up
from hiergraph.pipeline.jit import inlined, kernel

DIRECTIONS = 16
PATTERN_BINS = 6
# Where each group of sums starts. The features stand in the same places.
MEAN, SPREAD, SLOPE_X, SLOPE_Y, CONTRAST, CURVATURE, SHAPE = 0, 3, 6, 9, 12, 15, 18
GRADIENT = SHAPE + 3
PATTERN = GRADIENT + DIRECTIONS
AREA = PATTERN + PATTERN_BINS
WIDTH = AREA + 1
X, Y = WIDTH, WIDTH + 1


def rich_features(
    lab: np.ndarray, patterns: np.ndarray, superpixels: np.ndarray, parent: np.ndarray
) -> np.ndarray:
    """Lab moments, local contrast, filled-region shape, and gradient and pattern histograms."""
    sums = _pixel_sums(lab, patterns, superpixels, len(parent))
    add_up(sums, parent)
    return _central_moments(sums)


@kernel
def _pixel_sums(
    lab: np.ndarray, patterns: np.ndarray, superpixels: np.ndarray, nodes: int
) -> np.ndarray:
    height, width = superpixels.shape
    sums = np.zeros((nodes, WIDTH + 2))
    for y, x in np.ndindex(height, width):
        leaf = int(superpixels[y, x])
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        left, right = max(x - 1, 0), min(x + 1, width - 1)
        for channel in range(3):
            value = float(lab[y, x, channel])
            west, east = float(lab[y, left, channel]), float(lab[y, right, channel])
            north, south = float(lab[up, x, channel]), float(lab[down, x, channel])
            sums[leaf, MEAN + channel] += value
            sums[leaf, SPREAD + channel] += value * value
            sums[leaf, SLOPE_X + channel] += value * x
            sums[leaf, SLOPE_Y + channel] += value * y
            sums[leaf, CONTRAST + channel] += np.sqrt((east - west) ** 2 + (south - north) ** 2)
            if channel == 0:
                sums[leaf, CURVATURE] += abs(west + east - 2 * value)
                sums[leaf, CURVATURE + 1] += abs(north + south - 2 * value)
                sums[leaf, CURVATURE + 2] += max(4 * value - west - east - north - south, 0.0)
                strength, angle = polar(east - west, south - north)
                vote(sums, leaf, GRADIENT, DIRECTIONS, strength, angle)
        sums[leaf, SHAPE] += x * x
        sums[leaf, SHAPE + 1] += y * y
        sums[leaf, SHAPE + 2] += x * y
        sums[leaf, PATTERN + patterns[y, x] * (PATTERN_BINS - 1) // (SAMPLES + 1)] += 1
        sums[leaf, AREA] += 1
        sums[leaf, X] += x
        sums[leaf, Y] += y
    return sums


@inlined
def polar(across: float, down: float) -> tuple[float, float]:
    """A gradient's strength, and its angle in quarter turns.

    The angle is measured round a diamond, which needs no arctangent and so is the same to the
    last bit on every platform.
    """
    strength = np.sqrt(across**2 + down**2)
    quarters = 1 - across / (abs(across) + abs(down)) if strength else 0.0
    return strength, quarters if down >= 0 else 4 - quarters


@inlined
def vote(
    sums: np.ndarray, leaf: int, at: int, directions: int, strength: float, angle: float
) -> None:
    """Share a gradient between its two nearest directions, whose sums start at column `at`."""
    position = angle * (directions / 4)
    lower = int(position)
    sums[leaf, at + lower % directions] += strength * (1 - (position - lower))
    sums[leaf, at + (lower + 1) % directions] += strength * (position - lower)


@inlined
def spread(mean: float, mean_square: float) -> float:
    """A region's deviation along one axis. A pixel is a unit square, with a variance of 1/12."""
    return np.sqrt(mean_square - mean * mean + 1 / 12)


@kernel
def _central_moments(sums: np.ndarray) -> np.ndarray:
    out = np.empty((len(sums), WIDTH))
    for node in range(len(sums)):
        area, row = sums[node, AREA], out[node]
        for column in range(AREA):
            row[column] = sums[node, column] / area
        x, y = sums[node, X] / area, sums[node, Y] / area
        spread_x, spread_y = spread(x, row[SHAPE]), spread(y, row[SHAPE + 1])
        row[SHAPE], row[SHAPE + 1] = spread_x, spread_y
        row[SHAPE + 2] = (row[SHAPE + 2] - x * y) / (spread_x * spread_y)
        for channel in range(3):
            mean = row[MEAN + channel]
            row[SPREAD + channel] = np.sqrt(max(row[SPREAD + channel] - mean * mean, 0.0))
            row[SLOPE_X + channel] = (row[SLOPE_X + channel] - mean * x) / spread_x
            row[SLOPE_Y + channel] = (row[SLOPE_Y + channel] - mean * y) / spread_y
        row[MEAN + 1] -= 128
        row[MEAN + 2] -= 128
        row[AREA] = area
    return out

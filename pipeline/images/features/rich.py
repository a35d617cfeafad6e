"""Descriptors beyond the paper's. Each is a mean over a region's pixels, so it adds up the tree."""

import numpy as np

from hiergraph.pipeline.images.features.gradients import DIRECTIONS, FINE
from hiergraph.pipeline.images.features.patterns import SAMPLES
from hiergraph.pipeline.images.features.planes import MARGIN
from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.jit import helper, inlined, kernel

PATTERN_BINS = 6
# Where each group of sums starts. The features stand in the same places.
MEAN, SPREAD, SLOPE_X, SLOPE_Y, CONTRAST, CURVATURE, SHAPE = 0, 3, 6, 9, 12, 15, 18
GRADIENT = SHAPE + 3
PATTERN = GRADIENT + DIRECTIONS
AREA = PATTERN + PATTERN_BINS
WIDTH = AREA + 1
X, Y = WIDTH, WIDTH + 1


@kernel
def rich_features(
    lab: np.ndarray, patterns: np.ndarray, votes: np.ndarray, labels: np.ndarray, parent: np.ndarray
) -> np.ndarray:
    """Lab moments, local contrast, filled-region shape, and gradient and pattern histograms."""
    sums, contrasts = _pixel_sums(lab, patterns, labels, len(parent))
    add_up(sums, parent)
    add_up(contrasts, parent)
    out, means = np.empty((len(sums), WIDTH), np.float32), np.empty(Y + 1)
    for node in range(len(sums)):
        area = sums[node, AREA]
        for column in range(len(means)):
            means[column] = sums[node, column] / area
        for channel in range(3):
            means[CONTRAST + channel] = contrasts[node, channel] / area
        for way in range(DIRECTIONS):
            means[GRADIENT + way] = votes[node, FINE + way] / area
        _centre(means)
        for column in range(AREA):
            out[node, column] = means[column]
        out[node, AREA] = area
    return out


@helper
def _pixel_sums(
    lab: np.ndarray, patterns: np.ndarray, labels: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sums that are whole numbers, and the strengths of the gradients."""
    sums, contrasts = np.zeros((nodes, Y + 1), np.int64), np.zeros((nodes, 3))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            leaf, row, column = labels[y, x], y + MARGIN, x + MARGIN
            for channel in range(3):
                value = lab[channel, row, column]
                west, east = lab[channel, row, column - 1], lab[channel, row, column + 1]
                north, south = lab[channel, row - 1, column], lab[channel, row + 1, column]
                sums[leaf, MEAN + channel] += value
                sums[leaf, SPREAD + channel] += value * value
                sums[leaf, SLOPE_X + channel] += value * x
                sums[leaf, SLOPE_Y + channel] += value * y
                across, down = east - west, south - north
                contrasts[leaf, channel] += np.sqrt(across * across + down * down)
                if channel == 0:
                    sums[leaf, CURVATURE] += abs(west + east - 2 * value)
                    sums[leaf, CURVATURE + 1] += abs(north + south - 2 * value)
                    sums[leaf, CURVATURE + 2] += max(4 * value - west - east - north - south, 0)
            sums[leaf, SHAPE] += x * x
            sums[leaf, SHAPE + 1] += y * y
            sums[leaf, SHAPE + 2] += x * y
            sums[leaf, PATTERN + patterns[y, x] * (PATTERN_BINS - 1) // (SAMPLES + 1)] += 1
            sums[leaf, AREA] += 1
            sums[leaf, X] += x
            sums[leaf, Y] += y
    return sums, contrasts


@inlined
def spread(mean: float, mean_square: float) -> float:
    """A region's deviation along one axis. A pixel is a unit square, with a variance of 1/12."""
    return np.sqrt(mean_square - mean * mean + 1 / 12)


@inlined
def _centre(means: np.ndarray) -> None:
    """Turn raw moments into central ones."""
    x, y = means[X], means[Y]
    spread_x, spread_y = spread(x, means[SHAPE]), spread(y, means[SHAPE + 1])
    means[SHAPE], means[SHAPE + 1] = spread_x, spread_y
    means[SHAPE + 2] = (means[SHAPE + 2] - x * y) / (spread_x * spread_y)
    for channel in range(3):
        mean = means[MEAN + channel]
        means[SPREAD + channel] = np.sqrt(max(means[SPREAD + channel] - mean * mean, 0.0))
        means[SLOPE_X + channel] = (means[SLOPE_X + channel] - mean * x) / spread_x
        means[SLOPE_Y + channel] = (means[SLOPE_Y + channel] - mean * y) / spread_y
    means[MEAN + 1] -= 128
    means[MEAN + 2] -= 128

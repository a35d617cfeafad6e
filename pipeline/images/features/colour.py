"""Colour and position: pixel sums over each superpixel, added up the tree."""

import numpy as np

from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.jit import kernel

CUBE, ALTITUDE, X, Y, WIDTH = 3, 11, 12, 13, 14


@kernel
def colour_features(
    image: np.ndarray, labels: np.ndarray, parent: np.ndarray, altitudes: np.ndarray
) -> np.ndarray:
    """Mean RGB, pixel counts in the 2 x 2 x 2 colour cube, altitude, mean x and mean y."""
    sums = np.zeros((len(parent), WIDTH), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            leaf, red, green, blue = labels[y, x], image[y, x, 0], image[y, x, 1], image[y, x, 2]
            sums[leaf, 0] += red
            sums[leaf, 1] += green
            sums[leaf, 2] += blue
            sums[leaf, CUBE + 4 * (red >> 7) + 2 * (green >> 7) + (blue >> 7)] += 1
            sums[leaf, X] += x
            sums[leaf, Y] += y
    add_up(sums, parent)
    out = np.empty(sums.shape, np.float32)
    for node in range(len(parent)):
        area = 0
        for column in range(CUBE, ALTITUDE):
            out[node, column] = sums[node, column]
            area += sums[node, column]
        for column in (0, 1, 2, X, Y):
            out[node, column] = sums[node, column] / area
        out[node, ALTITUDE] = altitudes[node]
    return out

"""Colour and position: pixel sums over each superpixel, added up the tree."""

import numpy as np

from hiergraph.pipeline.images.hierarchy import add_up
from hiergraph.pipeline.jit import kernel


@kernel
def colour_features(
    image: np.ndarray, superpixels: np.ndarray, parent: np.ndarray, altitudes: np.ndarray
) -> np.ndarray:
    """Mean RGB, pixel counts in the 2 x 2 x 2 colour cube, altitude, mean x and mean y."""
    out = np.zeros((len(parent), 14))
    for y, x in np.ndindex(superpixels.shape):
        leaf = superpixels[y, x]
        octant = 0
        for channel in range(3):
            out[leaf, channel] += image[y, x, channel]
            octant = 2 * octant + (image[y, x, channel] >= 128)
        out[leaf, 3 + octant] += 1
        out[leaf, 12] += x
        out[leaf, 13] += y
    add_up(out, parent)
    for node in range(len(parent)):
        area = out[node, 3:11].sum()
        for column in (0, 1, 2, 12, 13):
            out[node, column] /= area
        out[node, 11] = altitudes[node]
    return out

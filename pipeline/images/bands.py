"""Region statistics of every band of an image."""

import numpy as np

from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.pipeline.jit import kernel

_STATISTICS = ("mean", "spread", "gradient")


def band_columns(bands: int) -> list[str]:
    return [f"band_{band + 1}_{statistic}" for statistic in _STATISTICS for band in range(bands)]


def band_features(bands: np.ndarray, tree: RegionTree) -> np.ndarray:
    """Regions x `band_columns`, from H x W x bands of float32."""
    sums = _leaf_sums(bands, tree.superpixels, len(tree.parent))
    add_up(sums, tree.parent)
    mean, square, gradient = np.hsplit(sums[:, :-1] / sums[:, -1:], 3)
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return np.hstack([mean, spread, gradient], dtype=np.float32)


def centroids(tree: RegionTree) -> np.ndarray:
    """Regions x 2: mean x and mean y."""
    places = np.dstack([*np.indices(tree.superpixels.shape, np.float32)[::-1]])
    return band_features(places, tree)[:, :2]


@kernel
def _leaf_sums(bands: np.ndarray, superpixels: np.ndarray, regions: int) -> np.ndarray:
    """Each band's values, their squares and their gradients, then the area."""
    height, width, count = bands.shape
    sums = np.zeros((regions, 3 * count + 1))
    for y, x in np.ndindex(height, width):
        leaf = superpixels[y, x]
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        left, right = max(x - 1, 0), min(x + 1, width - 1)
        for band in range(count):
            value = np.float64(bands[y, x, band])
            along_x = bands[y, right, band] - bands[y, left, band]
            along_y = bands[down, x, band] - bands[up, x, band]
            sums[leaf, band] += value
            sums[leaf, count + band] += value * value
            sums[leaf, 2 * count + band] += np.sqrt(along_x * along_x + along_y * along_y)
        sums[leaf, -1] += 1
    return sums

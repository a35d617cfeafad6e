"""Local binary patterns and Canny edges, inside and outside each region."""

import cv2
import numpy as np

from hiergraph.pipeline.images.hierarchy import add_up
from hiergraph.pipeline.jit import kernel

RADIUS = 3
SAMPLES = 24
_ANGLES = 2 * np.pi * np.arange(SAMPLES) / SAMPLES
_OFFSET_Y = np.round(-RADIUS * np.sin(_ANGLES), 5)
_OFFSET_X = np.round(RADIUS * np.cos(_ANGLES), 5)


def canny_edges(grey: np.ndarray) -> np.ndarray:
    """255 on the edges of the lightly blurred image, 0 elsewhere."""
    return cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 100, 200)


@kernel
def binary_patterns(grey: np.ndarray) -> np.ndarray:
    """scikit-image's `local_binary_pattern(grey, 24, 3, "uniform")`, a row at a time.

    On flat ground the comparison hangs on the last bit of the interpolation, so the weights are
    rounded just as they are there: from the absolute position, not from the offset.
    """
    height, width = grey.shape
    padded = np.zeros((height + 2 * RADIUS + 1, width + 2 * RADIUS + 1))
    for y, x in np.ndindex(height, width):
        padded[y + RADIUS, x + RADIUS] = grey[y, x]
    bits = np.zeros((height, width), np.int64)
    across = np.empty(width)
    for sample in range(SAMPLES):
        for x in range(width):
            across[x] = (x + _OFFSET_X[sample]) - np.floor(x + _OFFSET_X[sample])
        left = RADIUS + int(np.floor(_OFFSET_X[sample]))
        for y in range(height):
            down = (y + _OFFSET_Y[sample]) - np.floor(y + _OFFSET_Y[sample])
            top = y + RADIUS + int(np.floor(_OFFSET_Y[sample]))
            above, below = padded[top, left:], padded[top + 1, left:]
            for x in range(width):
                upper = (1 - across[x]) * above[x] + across[x] * above[x + 1]
                lower = (1 - across[x]) * below[x] + across[x] * below[x + 1]
                bits[y, x] |= ((1 - down) * upper + down * lower >= grey[y, x]) << sample
    patterns = np.empty((height, width), np.uint8)
    for y, x in np.ndindex(height, width):
        ring = int(bits[y, x])
        changes = _count_bits((ring ^ (ring >> 1)) & (2 ** (SAMPLES - 1) - 1))
        patterns[y, x] = _count_bits(ring) if changes <= 2 else SAMPLES + 1
    return patterns


@kernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@kernel
def pattern_features(
    patterns: np.ndarray, edges: np.ndarray, superpixels: np.ndarray, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pattern sum and mean, then edge sum and mean: inside each region, and outside it."""
    sums = np.zeros((len(parent), 3))
    for y, x in np.ndindex(superpixels.shape):
        sums[superpixels[y, x], 0] += patterns[y, x]
        sums[superpixels[y, x], 1] += edges[y, x]
        sums[superpixels[y, x], 2] += 1
    add_up(sums, parent)
    inside, outside = np.empty((len(parent), 4)), np.empty((len(parent), 4))
    for node, kind in np.ndindex(len(parent), 2):
        total, area = sums[node, kind], sums[node, 2]
        inside[node, 2 * kind] = total
        inside[node, 2 * kind + 1] = total / area
        outside[node, 2 * kind] = sums[-1, kind] - total
        outside[node, 2 * kind + 1] = (sums[-1, kind] - total) / max(sums[-1, 2] - area, 1.0)
    return inside, outside

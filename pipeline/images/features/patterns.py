"""Local binary patterns and Canny edges, inside and outside each region."""

import numpy as np

from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.jit import inlined, kernel

RADIUS = 3
SAMPLES = 24
_ANGLES = 2 * np.pi * np.arange(SAMPLES) / SAMPLES
_OFFSET_Y = np.round(-RADIUS * np.sin(_ANGLES), 5)
_OFFSET_X = np.round(RADIUS * np.cos(_ANGLES), 5)


@kernel
def binary_patterns(grey: np.ndarray) -> np.ndarray:
    """scikit-image's `local_binary_pattern(grey, 24, 3, "uniform")`, a row at a time.

    On flat ground the comparison hangs on the last bit of the interpolation, so the weights are
    rounded just as they are there: from the absolute position, not from the offset.
    """
    height, width = grey.shape
    padded = np.zeros((height + 2 * RADIUS + 1, width + 2 * RADIUS + 1))
    for y in range(height):
        for x in range(width):
            padded[y + RADIUS, x + RADIUS] = grey[y, x]
    across = np.empty((SAMPLES, width))
    for sample in range(SAMPLES):
        for x in range(width):
            across[sample, x] = (x + _OFFSET_X[sample]) - np.floor(x + _OFFSET_X[sample])
    patterns, rings = np.empty_like(grey), np.zeros(width, np.int64)
    for y in range(height):
        for sample in range(SAMPLES):
            down = (y + _OFFSET_Y[sample]) - np.floor(y + _OFFSET_Y[sample])
            top = np.uint32(y + RADIUS + np.floor(_OFFSET_Y[sample]))
            left = np.uint32(RADIUS + np.floor(_OFFSET_X[sample]))
            for x in range(width):
                share, at = across[sample, x], left + x
                upper = (1 - share) * padded[top, at] + share * padded[top, at + 1]
                lower = (1 - share) * padded[top + 1, at] + share * padded[top + 1, at + 1]
                is_set = (1 - down) * upper + down * lower >= padded[y + RADIUS, x + RADIUS]
                rings[x] |= is_set << sample
        for x in range(width):
            changes = _count_bits((rings[x] ^ (rings[x] >> 1)) & (2 ** (SAMPLES - 1) - 1))
            patterns[y, x] = _count_bits(rings[x]) if changes <= 2 else SAMPLES + 1
            rings[x] = 0
    return patterns


@inlined
def _count_bits(bits: int) -> int:
    """The compiler knows this loop for a single instruction."""
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@kernel
def pattern_features(
    patterns: np.ndarray, edges: np.ndarray, labels: np.ndarray, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pattern sum and mean, then edge sum and mean: inside each region, and outside it."""
    nodes = len(parent)
    sums = np.zeros((nodes, 3), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            leaf = labels[y, x]
            sums[leaf, 0] += patterns[y, x]
            sums[leaf, 1] += edges[y, x]
            sums[leaf, 2] += 1
    add_up(sums, parent)
    inside, outside = np.empty((nodes, 4), np.float32), np.empty((nodes, 4), np.float32)
    for node in range(nodes):
        for kind in range(2):
            total, area = sums[node, kind], sums[node, 2]
            inside[node, 2 * kind] = total
            inside[node, 2 * kind + 1] = total / area
            outside[node, 2 * kind] = sums[-1, kind] - total
            outside[node, 2 * kind + 1] = (sums[-1, kind] - total) / max(sums[-1, 2] - area, 1)
    return inside, outside

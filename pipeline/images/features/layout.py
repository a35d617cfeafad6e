"""What lies where inside a region: moments of lightness and of edges, and oriented contrasts."""

from math import comb

import cv2
import numpy as np

from hiergraph.pipeline.images.features.rich import polar, spread, vote
from hiergraph.pipeline.images.hierarchy import add_up
from hiergraph.pipeline.jit import inlined, kernel

DIRECTIONS = 8
POWERS = ((2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))
"""Of x and y, in the moments of lightness."""
_LINES = ((0, 1), (1, 1), (1, 0), (1, -1))  # steps down and across
_BINOMIALS = np.array([[comb(n, k) for k in range(4)] for n in range(4)], np.float64)
# Where each group of sums starts. The first three are features once divided by the area.
COARSE, COLOUR, LINE, EDGE, EDGE_X, EDGE_Y = range(0, 6 * DIRECTIONS, DIRECTIONS)
PLACE = EDGE_Y + DIRECTIONS  # 4 x 4 sums of x^i y^j
LIGHT = PLACE + 16  # the same, weighted by lightness
WIDTH = EDGE + 2 * DIRECTIONS + len(POWERS)


def layout_features(lab: np.ndarray, superpixels: np.ndarray, parent: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(lab, 2, 2, 2, 2, cv2.BORDER_REPLICATE).astype(np.float32)
    smooth = cv2.boxFilter(
        padded[..., 0], -1, (3, 3), normalize=False, borderType=cv2.BORDER_REPLICATE
    )
    sums = _pixel_sums(padded, smooth, superpixels, len(parent))
    add_up(sums, parent)
    return _about_centroids(sums)


@kernel
def _pixel_sums(
    lab: np.ndarray, smooth: np.ndarray, superpixels: np.ndarray, nodes: int
) -> np.ndarray:
    """`lab` and `smooth`, its lightness summed over 3 x 3, have a margin of two pixels."""
    sums = np.zeros((nodes, LIGHT + 16))
    for row, column in np.ndindex(superpixels.shape):
        leaf, y, x = int(superpixels[row, column]), row + 2, column + 2
        across, down = smooth[y, x + 2] - smooth[y, x - 2], smooth[y + 2, x] - smooth[y - 2, x]
        strength, angle = polar(across, down)
        vote(sums, leaf, COARSE, DIRECTIONS, 1 / 9 * strength, angle)
        for channel in range(1, 3):
            at = COLOUR + 4 * (channel - 1)
            _split(sums, leaf, at, lab[y, x + 1, channel] - lab[y, x - 1, channel])
            _split(sums, leaf, at + 2, lab[y + 1, x, channel] - lab[y - 1, x, channel])
        for line, (dy, dx) in enumerate(_LINES):
            sides = lab[y + dy, x + dx, 0] + lab[y - dy, x - dx, 0]
            _split(sums, leaf, LINE + 2 * line, 2 * lab[y, x, 0] - sides)
        across, down = lab[y, x + 1, 0] - lab[y, x - 1, 0], lab[y + 1, x, 0] - lab[y - 1, x, 0]
        strength, angle = polar(across, down)
        for at, weight in ((EDGE, 1), (EDGE_X, column), (EDGE_Y, row)):
            vote(sums, leaf, at, DIRECTIONS, weight * strength, angle)
        power_of_x = 1.0
        for i in range(4):
            power = power_of_x
            for j in range(4 - i):
                sums[leaf, PLACE + 4 * i + j] += power
                sums[leaf, LIGHT + 4 * i + j] += power * lab[y, x, 0]
                power *= row
            power_of_x *= column
    return sums


@inlined
def _split(sums: np.ndarray, leaf: int, at: int, contrast: float) -> None:
    """Rises and falls are summed apart, or they would cancel."""
    sums[leaf, at] += max(contrast, 0)
    sums[leaf, at + 1] += max(-contrast, 0)


@kernel
def _about_centroids(sums: np.ndarray) -> np.ndarray:
    """Places are measured from the region's centroid, in units of its spread."""
    out = np.empty((len(sums), WIDTH))
    for node in range(len(sums)):
        means = sums[node] / sums[node, PLACE]
        x, y = means[PLACE + 4], means[PLACE + 1]
        spread_x, spread_y = spread(x, means[PLACE + 8]), spread(y, means[PLACE + 2])
        for column in range(EDGE):
            out[node, column] = means[column]
        for way in range(DIRECTIONS):
            strength = means[EDGE + way]
            out[node, EDGE + way] = (means[EDGE_X + way] - strength * x) / spread_x
            out[node, EDGE_X + way] = (means[EDGE_Y + way] - strength * y) / spread_y
        for column, (p, q) in enumerate(POWERS):
            moment = 0.0
            for i in range(p + 1):
                for j in range(q + 1):
                    raw = means[LIGHT + 4 * i + j] - means[LIGHT] * means[PLACE + 4 * i + j]
                    shift = (-x) ** (p - i) * (-y) ** (q - j)
                    moment += _BINOMIALS[p, i] * _BINOMIALS[q, j] * shift * raw
            out[node, EDGE_Y + column] = moment / (spread_x**p * spread_y**q)
    return out

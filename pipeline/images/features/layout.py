"""What lies where inside a region: moments of lightness and of edges, and oriented contrasts."""

from math import comb

import numpy as np

from hiergraph.pipeline.images.features.gradients import halved
from hiergraph.pipeline.images.features.planes import MARGIN
from hiergraph.pipeline.images.features.rich import spread
from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.jit import helper, inlined, kernel

WAYS = 8
POWERS = ((2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))
"""Of x and y, in the moments of lightness."""
_LINES = ((0, 1), (1, 1), (1, 0), (1, -1))  # steps down and across
_BINOMIALS = np.array([[comb(n, k) for k in range(4)] for n in range(4)], np.float64)
COLOUR, LINE, HALVES = 0, 8, 16  # where each group of contrasts starts
PLACE, LIGHT, SUMS = 0, 16, 32  # 4 x 4 sums of x^i y^j, and the same times lightness
# Where each group of features starts, after the coarse gradient's.
CONTRASTS, OFFSET_X, OFFSET_Y, MOMENTS = 8, 24, 32, 40


@kernel
def layout_features(
    lab: np.ndarray, votes: np.ndarray, labels: np.ndarray, parent: np.ndarray
) -> np.ndarray:
    """Places are measured from the region's centroid, in units of its spread."""
    contrasts, sums = _contrasts(lab, labels, len(parent)), _moments(lab, labels, len(parent))
    add_up(contrasts, parent)
    add_up(sums, parent)
    out, means = np.empty((len(sums), MOMENTS + len(POWERS)), np.float32), np.empty(SUMS)
    for node in range(len(sums)):
        area = sums[node, PLACE]
        for column in range(SUMS):
            means[column] = sums[node, column] / area
        x, y = means[PLACE + 4], means[PLACE + 1]
        spread_x, spread_y = spread(x, means[PLACE + 8]), spread(y, means[PLACE + 2])
        for column in range(HALVES):
            out[node, CONTRASTS + column] = contrasts[node, column] / area
        for way in range(WAYS):
            strength, along_x, along_y, coarse = halved(votes, node, way)
            out[node, way] = coarse / area
            out[node, OFFSET_X + way] = (along_x - strength * x) / (area * spread_x)
            out[node, OFFSET_Y + way] = (along_y - strength * y) / (area * spread_y)
        shifts_x, shifts_y = _powers(-x), _powers(-y)
        for column, (p, q) in enumerate(POWERS):
            moment = 0.0
            for i in range(p + 1):
                for j in range(q + 1):
                    raw = means[LIGHT + 4 * i + j] - means[LIGHT] * means[PLACE + 4 * i + j]
                    shift = shifts_x[p - i] * shifts_y[q - j]
                    moment += _BINOMIALS[p, i] * _BINOMIALS[q, j] * shift * raw
            out[node, MOMENTS + column] = moment / (_powers(spread_x)[p] * _powers(spread_y)[q])
    return out


@helper
def _contrasts(lab: np.ndarray, labels: np.ndarray, nodes: int) -> np.ndarray:
    sums = np.zeros((nodes, HALVES), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            leaf, row, column = labels[y, x], y + MARGIN, x + MARGIN
            for channel in range(1, 3):
                across = lab[channel, row, column + 1] - lab[channel, row, column - 1]
                down = lab[channel, row + 1, column] - lab[channel, row - 1, column]
                _split(sums, leaf, COLOUR + 4 * (channel - 1), across)
                _split(sums, leaf, COLOUR + 4 * (channel - 1) + 2, down)
            for line in range(len(_LINES)):
                dy, dx = _LINES[line]
                sides = lab[0, row + dy, column + dx] + lab[0, row - dy, column - dx]
                _split(sums, leaf, LINE + 2 * line, 2 * lab[0, row, column] - sides)
    return sums


@helper
def _moments(lab: np.ndarray, labels: np.ndarray, nodes: int) -> np.ndarray:
    """Along a run of one label only x changes, so the powers of y are applied once a run."""
    height, width = labels.shape
    sums, run = np.zeros((nodes, SUMS)), np.zeros((2, 4), np.int64)
    for y in range(height):
        ys = _powers(float(y))
        for x in range(width):
            leaf, light, power = labels[y, x], lab[0, y + MARGIN, x + MARGIN], 1
            for i in range(4):
                run[0, i] += power
                run[1, i] += power * light
                power *= x
            if x + 1 == width or labels[y, x + 1] != leaf:
                for i in range(4):
                    for j in range(4 - i):
                        sums[leaf, PLACE + 4 * i + j] += run[0, i] * ys[j]
                        sums[leaf, LIGHT + 4 * i + j] += run[1, i] * ys[j]
                    run[0, i] = run[1, i] = 0
    return sums


@inlined
def _split(sums: np.ndarray, leaf: int, at: int, contrast: int) -> None:
    """Rises and falls are summed apart, or they would cancel."""
    sums[leaf, at] += max(contrast, 0)
    sums[leaf, at + 1] += max(-contrast, 0)


@inlined
def _powers(value: float) -> tuple[float, float, float, float]:
    return 1.0, value, value * value, value * value * value

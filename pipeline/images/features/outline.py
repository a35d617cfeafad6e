"""Each region's outline, measured as scikit-image's `regionprops` would measure it.

The outline is the region's pixels that have a 4-neighbour outside it or outside the image. A
pixel is on the outline of its superpixel's ancestors up to, but not including, the first that
holds all four neighbours.
"""

import numpy as np

from hiergraph.pipeline.images.features.shape import convex_area, moment_features
from hiergraph.pipeline.jit import kernel

RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))


def _ring_tables() -> tuple[np.ndarray, np.ndarray]:
    """A pixel's share of the perimeter and of the Euler number, by which neighbours are set."""
    ring = (np.arange(256)[:, None] >> np.arange(8)) & 1
    lengths = np.zeros(50)  # Benkrid and Crookes's weights, as in `skimage.measure.perimeter`
    lengths[[5, 7, 15, 17, 25, 27]] = 1
    lengths[[21, 33]] = np.sqrt(2)
    lengths[[13, 23]] = (1 + np.sqrt(2)) / 2
    perimeter = lengths[1 + 2 * ring[:, 1::2].sum(1) + 10 * ring[:, ::2].sum(1)]
    # Corners - sides + faces of the pixel squares, each counted by the first pixel that has it.
    north_west, north, north_east, *_, west = (1 - ring).T
    corners = north_west * north * west + north * north_east + west + 1
    sides = north + west + 2
    return perimeter, corners - sides + 1


_PERIMETER, _EULER = _ring_tables()


@kernel
def outline_features(
    image: np.ndarray, superpixels: np.ndarray, parent: np.ndarray, ancestors: np.ndarray
) -> np.ndarray:
    """The 22 measures of the outline, or of its longest piece where it has several."""
    height, width = superpixels.shape
    pixels, starts = _list_outlines(superpixels, parent, ancestors)
    marks = np.full((height + 2) * (width + 2), -1, np.int32)
    pieces = np.empty(height * width, np.int32)
    out = np.empty((len(parent), 22))
    for node in range(len(parent)):
        outline = pixels[starts[node] : starts[node + 1]]
        piece, perimeter, euler = _longest_piece(outline, width + 2, marks, 2 * node, pieces)
        _measure(image, piece, perimeter, euler, out[node])
    return out


@kernel
def _list_outlines(
    superpixels: np.ndarray, parent: np.ndarray, ancestors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every node's outline in scan order, as flat positions in the image padded by one pixel."""
    height, width = superpixels.shape
    nodes = len(parent)
    enclosing = np.full((height, width), nodes, np.int32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            leaf = superpixels[y, x]
            enclosing[y, x] = max(
                ancestors[leaf, superpixels[y - 1, x]],
                ancestors[leaf, superpixels[y + 1, x]],
                ancestors[leaf, superpixels[y, x - 1]],
                ancestors[leaf, superpixels[y, x + 1]],
            )
    above = parent.copy()
    above[-1] = nodes

    lengths = np.zeros(nodes + 1, np.int64)
    for y, x in np.ndindex(height, width):
        lengths[superpixels[y, x]] += 1
        lengths[enclosing[y, x]] -= 1
    starts = np.zeros(nodes + 1, np.int64)
    for node in range(nodes):
        lengths[above[node]] += lengths[node]
        starts[node + 1] = starts[node] + lengths[node]

    pixels = np.empty(starts[-1], np.int32)
    ends = starts.copy()
    for y, x in np.ndindex(height, width):
        node = int(superpixels[y, x])
        while node != enclosing[y, x]:
            pixels[ends[node]] = (y + 1) * (width + 2) + x + 1
            ends[node] += 1
            node = above[node]
    return pixels, starts


@kernel
def _longest_piece(
    outline: np.ndarray, stride: int, marks: np.ndarray, waiting: int, pieces: np.ndarray
) -> tuple[np.ndarray, float, int]:
    """The 8-connected piece with the longest whole perimeter, that perimeter and its Euler number.

    `marks` holds only values below `waiting` on entry, so it never needs clearing.
    """
    for pixel in outline:
        marks[pixel] = waiting
    best = (0, 0, -1.0, 0)
    end = 0
    for seed in outline:
        if marks[seed] != waiting:
            continue
        start, perimeter, euler = end, 0.0, 0
        pieces[end], marks[seed] = seed, waiting + 1
        position, end = end, end + 1
        while position < end:
            ring = 0
            for bit in range(8):
                neighbour = pieces[position] + RING[bit][0] * stride + RING[bit][1]
                ring |= (marks[neighbour] >= waiting) << bit
                if marks[neighbour] == waiting:
                    pieces[end], marks[neighbour] = neighbour, waiting + 1
                    end += 1
            perimeter += _PERIMETER[ring]
            euler += _EULER[ring]
            position += 1
        if int(perimeter) > int(best[2]):
            best = (start, end, perimeter, euler)
    return pieces[best[0] : best[1]], best[2], best[3]


@kernel
def _measure(
    image: np.ndarray, piece: np.ndarray, perimeter: float, euler: int, out: np.ndarray
) -> None:
    height, width, _ = image.shape
    area = len(piece)
    ys, xs = np.empty(area, np.int64), np.empty(area, np.int64)
    left, right, top, bottom = width, 0, height, 0
    red = green = blue = 0
    for i in range(area):
        y = int(np.uint32(piece[i]) // np.uint32(width + 2)) - 1
        x = int(piece[i]) - (y + 1) * (width + 2) - 1
        ys[i], xs[i] = y, x
        left, right, top, bottom = min(left, x), max(right, x + 1), min(top, y), max(bottom, y + 1)
        red, green, blue = red + image[y, x, 0], green + image[y, x, 1], blue + image[y, x, 2]
    hull = convex_area(ys, xs, top, bottom)
    out[0], out[1], out[2], out[3] = left, min(right, width - 1), top, min(bottom, height - 1)
    out[4], out[5], out[6] = (right - left) * (bottom - top), area, perimeter
    out[7], out[8] = moment_features(ys, xs, out[15:])
    out[9], out[10], out[11] = hull, euler, area / hull
    out[12], out[13], out[14] = red / area, green / area, blue / area

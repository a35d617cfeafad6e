"""Each region's outline, measured as scikit-image's `regionprops` would measure it.

The outline is the region's pixels that have a 4-neighbour outside it or outside the image. A
pixel is on the outline of its superpixel's ancestors up to, but not including, the first that
holds all four neighbours. So a region's outline is its children's, less the pixels it encloses.
"""

import numpy as np

from hiergraph.pipeline.images.features.shape import convex_area, moment_features
from hiergraph.pipeline.images.subtrees import common_ancestor, grouped
from hiergraph.pipeline.jit import helper, inlined, kernel

RING = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
# A pixel's mark. Shifted by their places on the ring, eight marks add up to two bit masks.
FOUND, WAITING = 0x001, 0x101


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
_LOWEST_BIT = np.array([(mask & -mask).bit_length() for mask in range(256)], np.uint8)


@kernel
def outline_features(
    image: np.ndarray, labels: np.ndarray, first: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """The 22 measures of the outline, or of its longest piece where it has several.

    The tree is numbered as by `depth_first`, and `table` is its `ancestor_table`. Pixels are flat
    positions in the image padded by one.
    """
    height, width = labels.shape
    nodes, stride = len(first), width + 2
    pixels, starts, enclosing = _leaf_outlines(labels, table)
    steps = np.zeros(9, np.int64)  # to the neighbour of each `_LOWEST_BIT`
    for bit in range(8):
        steps[bit + 1] = RING[bit][0] * stride + RING[bit][1]
    marks, pieces = np.zeros(len(enclosing), np.uint16), np.empty(len(pixels) + 1, np.uint32)
    places, hull = np.empty((2, len(pixels)), np.int32), np.empty((4, height + 1), np.int32)
    out = np.empty((nodes, 22), np.float32)
    # The outlines of finished subtrees stay packed at the front of `pixels`, as on a stack.
    bases, end = np.empty(nodes, np.uint32), int(np.uint32(0))
    for node in range(nodes):
        bases[node] = end
        base = bases[first[node]]
        start, stop = (starts[node], starts[node + 1]) if first[node] == node else (base, end)
        end = base
        for i in range(start, stop):
            pixel = pixels[end] = pixels[i]
            stays = enclosing[pixel] > node
            marks[pixel] = WAITING * stays
            end = int(np.uint32(end + stays))
        start, stop, perimeter, euler = _longest_piece(pixels, base, end, steps, marks, pieces)
        for i in range(base, end):
            marks[pixels[i]] = 0
        _measure(image, pieces, start, stop, places, hull, out, node)
        out[node, 6], out[node, 10] = perimeter, euler
    return out


@helper
def _leaf_outlines(
    labels: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leaves' outlines, where each starts, and the first node to enclose each of the pixels."""
    height, width = labels.shape
    nodes, stride = table.shape[1], width + 2
    enclosing = np.empty((height + 2) * stride, np.uint32)
    pixels, owners, count = np.empty(labels.size, np.uint32), np.empty(labels.size, np.uint32), 0
    for y in range(height):
        for x in range(width):
            leaf, node = labels[y, x], nodes
            if 0 < y < height - 1 and 0 < x < width - 1:
                north, south = labels[y - 1, x], labels[y + 1, x]
                west, east = labels[y, x - 1], labels[y, x + 1]
                low, high = min(leaf, north, south, west, east), max(leaf, north, south, west, east)
                if low == high:
                    continue
                node = common_ancestor(table, low, high)
            pixels[count], owners[count] = (y + 1) * stride + x + 1, leaf
            enclosing[pixels[count]] = node
            count += 1
    pixels, starts = grouped(pixels[:count], owners, nodes)
    return pixels, starts, enclosing


@inlined
def _longest_piece(
    pixels: np.ndarray,
    base: int,
    top: int,
    steps: np.ndarray,
    marks: np.ndarray,
    pieces: np.ndarray,
) -> tuple[int, int, float, int]:
    """The 8-connected piece with the longest whole perimeter, and of those the first in a scan.

    Returns its range in `pieces`, its perimeter and its Euler number.
    """
    best, best_rank, end = (0, 0, 0.0, 0), -1, 0
    for seed in range(base, top):
        if marks[pixels[seed]] != WAITING:
            continue
        start, position, perimeter, euler, earliest = end, end, 0.0, 0, pixels[seed]
        pieces[end], marks[earliest] = earliest, FOUND
        end += 1
        while position < end:
            pixel, masks = pieces[np.uint32(position)], 0
            for bit in range(8):
                masks |= marks[np.uint32(pixel + steps[bit + 1])] << bit
            perimeter, euler = perimeter + _PERIMETER[masks & 255], euler + _EULER[masks & 255]
            earliest, waiting = min(earliest, pixel), masks >> 8 & 255
            while True:  # mostly once; with none waiting it steps nowhere, which saves a branch
                near = np.uint32(pixel + steps[_LOWEST_BIT[waiting]])
                pieces[np.uint32(end)], marks[near] = near, FOUND
                end += waiting != 0
                waiting &= waiting - 1
                if not waiting:
                    break
            position += 1
        rank = (int(perimeter) + 1 << 32) - earliest
        if rank > best_rank:
            best, best_rank = (start, end, perimeter, euler), rank
        if end == top - base:
            break
    return best


@inlined
def _measure(
    image: np.ndarray,
    pieces: np.ndarray,
    start: int,
    stop: int,
    places: np.ndarray,
    hull: np.ndarray,
    out: np.ndarray,
    node: int,
) -> None:
    height, width, _ = image.shape
    area, stride = stop - start, np.uint32(width + 2)
    left, right, top, bottom = width, 0, height, 0
    red = green = blue = 0
    for i in range(area):
        pixel = pieces[np.uint32(start + i)]
        y = int(np.uint32(pixel // stride - 1))
        x = int(np.uint32(pixel - (y + 1) * stride - 1))
        places[0, i], places[1, i] = y, x
        left, right, top, bottom = min(left, x), max(right, x + 1), min(top, y), max(bottom, y + 1)
        red, green, blue = red + image[y, x, 0], green + image[y, x, 1], blue + image[y, x, 2]
    convex = convex_area(places, area, top, bottom - top, hull)
    eccentricity, orientation, hu = moment_features(places, area)
    out[node, 0], out[node, 1] = left, min(right, width - 1)
    out[node, 2], out[node, 3] = top, min(bottom, height - 1)
    out[node, 4], out[node, 5] = (right - left) * (bottom - top), area
    out[node, 7], out[node, 8] = eccentricity, orientation
    out[node, 9], out[node, 11] = convex, area / convex
    out[node, 12], out[node, 13], out[node, 14] = red / area, green / area, blue / area
    for order in range(7):
        out[node, 15 + order] = hu[order]

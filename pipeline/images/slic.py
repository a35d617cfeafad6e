"""SLIC and SLIC-zero (Achanta et al., 2012), with the very labels that scikit-image gives.

Ties are common and decide labels, so every sum is taken in the order in which it is there. The
time is saved elsewhere: pixels lie in square tiles, which vectorise, and a centre skips a tile
whose pixels all have a match that is nearer than the tile itself.
"""

from functools import lru_cache

import numpy as np

from hiergraph.pipeline.jit import helper, inlined, kernel

SIDE = 8
TILE = SIDE * SIDE
# A tile holds a plane of each of these: the colour, the least distance so far and its centre.
L, A, B, BEST, LABEL, PLANES = range(0, 6 * TILE, TILE)
_DOWN, _ACROSS = np.indices((SIDE, SIDE), np.float64).reshape(2, TILE)
# A centre's row: its mean place and colour, and the greatest colour distance that it has had.
Y, X, COLOUR, SCALE = 0, 1, 2, 5
NEAR = 0.25
"""A centre first takes the tiles within this distance. Any value gives the same labels."""


def slic_labels(
    lab: np.ndarray, segments: int, compactness: float, iterations: int, adapts: bool
) -> np.ndarray:
    """H x W int32 from 0. With `adapts`, each centre has a colour scale of its own: SLIC-zero."""
    seeds, step, reach = _seeds(*lab.shape[:2], segments)
    labels = _cluster(lab * (1 / compactness), seeds, step, reach, iterations, adapts)
    size = labels.size / len(seeds)
    return _connect(labels, int(size / 2), int(3 * size))


@lru_cache(maxsize=64)
def _seeds(height: int, width: int, segments: int) -> tuple[np.ndarray, int, tuple[int, int]]:
    """Places on a grid, its step, and how far down and across a centre may reach."""
    rows, columns = _grid(height, width, segments)
    seeds = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2).astype(float)
    down, across = _grid(height, width, len(seeds))
    return seeds, max(rows.step, columns.step), (2 * down.step, 2 * across.step)


def _grid(height: int, width: int, count: int) -> tuple[range, range]:
    """Square cells, or a single line of them along an image that is narrower than one."""
    down = across = max(height * width / count, 1) ** 0.5
    if height < down:
        down, across = height, width / count
    elif width < across:
        down, across = height / count, width
    return range(int(down // 2), height, round(down)), range(int(across // 2), width, round(across))


@kernel
def _cluster(
    lab: np.ndarray,
    seeds: np.ndarray,
    step: int,
    reach: tuple[int, int],
    iterations: int,
    adapts: bool,
) -> np.ndarray:
    """k-means over place and colour. Centres start black, so the first round goes by place."""
    height, width, _ = lab.shape
    grid = (-(-height // SIDE), -(-width // SIDE))
    tiles, worst = _tiled(lab, grid), np.empty(grid[0] * grid[1])
    centres = np.zeros((len(seeds), SCALE + 1))
    for k in range(len(seeds)):
        centres[k, Y], centres[k, X], centres[k, SCALE] = seeds[k, 0], seeds[k, 1], 1.0
    labels = np.empty((height, width), np.uint32)
    for iteration in range(iterations):
        if iteration:
            _move_centres(lab, labels, centres)
            if adapts:
                _widen_scales(lab, labels, centres)
        _assign(tiles, worst, centres, 1 / (step * step), reach, (height, width))
        for y in range(height):
            first = np.uint32(y // SIDE * grid[1]) * PLANES + LABEL + y % SIDE * SIDE
            for x in range(width):
                labels[y, x] = np.int32(tiles[first + (x >> 3) * PLANES + (x & 7)])
    return labels


@helper
def _tiled(lab: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    tiles = np.zeros(grid[0] * grid[1] * PLANES)
    for y in range(lab.shape[0]):
        for x in range(lab.shape[1]):
            at = (y // SIDE * grid[1] + x // SIDE) * PLANES + y % SIDE * SIDE + x % SIDE
            tiles[at + L], tiles[at + A], tiles[at + B] = lab[y, x, 0], lab[y, x, 1], lab[y, x, 2]
    return tiles


@helper
def _assign(
    tiles: np.ndarray,
    worst: np.ndarray,
    centres: np.ndarray,
    weight: float,
    reach: tuple[int, int],
    shape: tuple[int, int],
) -> None:
    """Give each pixel the nearest centre that reaches it, or the first of several as near.

    `worst` bounds the distances in each tile. Places beyond the image's edge count as 0.
    """
    columns = -(-shape[1] // SIDE)
    for tile in range(len(worst)):
        at = np.uint32(tile) * PLANES + BEST
        bottom, right = shape[0] - tile // columns * SIDE, shape[1] - tile % columns * SIDE
        for i in range(TILE):
            tiles[at + i] = np.inf if (_DOWN[i] < bottom) & (_ACROSS[i] < right) else 0.0
        worst[tile] = NEAR
    for least in (-1.0, NEAR):
        for k in range(len(centres)):
            y, x = centres[k, Y], centres[k, X]
            if np.isnan(y):  # it has lost all its pixels
                continue
            top, bottom = int(max(y - reach[0], 0)), int(min(y + reach[0] + 1, shape[0]))
            left, right = int(max(x - reach[1], 0)), int(min(x + reach[1] + 1, shape[1]))
            for row in range(top // SIDE, (bottom - 1) // SIDE + 1):
                for column in range(left // SIDE, (right - 1) // SIDE + 1):
                    gap = (_gap(y, row) ** 2 + _gap(x, column) ** 2) * weight
                    tile = int(np.uint32(row * columns + column))
                    if least < gap <= worst[tile]:
                        corner, window = (row * SIDE, column * SIDE), (top, bottom, left, right)
                        _offer(tiles, tile * PLANES, corner, centres, k, weight, window)
        if least < 0:
            _find_worst(tiles, worst)


@inlined
def _gap(place: float, tile: int) -> float:
    return max(tile * SIDE - place, place - (tile * SIDE + SIDE - 1), 0.0)


@inlined
def _offer(
    tiles: np.ndarray,
    at: int,
    corner: tuple[int, int],
    centres: np.ndarray,
    k: int,
    weight: float,
    window: tuple[int, int, int, int],
) -> None:
    centre_y, centre_x, scale = centres[k, Y], centres[k, X], centres[k, SCALE]
    light, a, b = centres[k, COLOUR], centres[k, COLOUR + 1], centres[k, COLOUR + 2]
    top, bottom, left, right = window
    for i in range(TILE):
        y, x = corner[0] + _DOWN[i], corner[1] + _ACROSS[i]
        colour = (tiles[at + L + i] - light) ** 2 + (tiles[at + A + i] - a) ** 2
        colour += (tiles[at + B + i] - b) ** 2
        distance = ((centre_y - y) ** 2 + (centre_x - x) ** 2) * weight + colour / scale
        best, label = tiles[at + BEST + i], tiles[at + LABEL + i]
        wins = (distance < best) | ((distance == best) & (k < label))
        wins &= (top <= y) & (y < bottom) & (left <= x) & (x < right)
        tiles[at + BEST + i] = distance if wins else best
        tiles[at + LABEL + i] = k if wins else label


@helper
def _find_worst(tiles: np.ndarray, worst: np.ndarray) -> None:
    """Floats from 0 up are ordered as their bits are, and the greatest of those vectorises."""
    for tile in range(len(worst)):
        greatest = 0
        for i in range(TILE):
            distance = np.float64(tiles[np.uint32(tile) * PLANES + BEST + i])
            greatest = max(greatest, int(distance.view(np.int64)))
        worst[tile] = np.int64(greatest).view(np.float64)


@helper
def _move_centres(lab: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> None:
    sums = np.zeros((len(centres), SCALE + 1))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            k = labels[y, x]
            sums[k, Y] += y
            sums[k, X] += x
            for channel in range(3):
                sums[k, COLOUR + channel] += lab[y, x, channel]
            sums[k, SCALE] += 1
    for k in range(len(centres)):
        for column in range(SCALE):
            centres[k, column] = sums[k, column] / sums[k, SCALE]


@helper
def _widen_scales(lab: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            k, colour = labels[y, x], 0.0
            for channel in range(3):
                colour += (lab[y, x, channel] - centres[k, COLOUR + channel]) ** 2
            if colour > centres[k, SCALE]:
                centres[k, SCALE] = colour


@kernel
def _connect(clusters: np.ndarray, least: int, most: int) -> np.ndarray:
    """Number the 4-connected pieces, of at most `most` pixels each, in scan order.

    One of under `least` pixels joins the last earlier piece that its breadth-first search met.
    """
    height, width = clusters.shape
    stride, border = width + 2, np.iinfo(np.int32).min
    cells = np.full((height + 2) * stride, border, np.int32)  # negative until numbered
    for y in range(height):
        for x in range(width):
            cells[(y + 1) * stride + x + 1] = -1 - clusters[y, x]
    queue, label = np.empty(most + 1, np.uint32), 0
    for seed in range(len(cells)):
        cluster = cells[seed]
        if not border < cluster < 0:
            continue
        queue[0], cells[seed] = seed, label
        done, size, beside = 0, 1, label
        while done < size < most:
            for step in (1, -1, stride, -stride):
                near = np.uint32(queue[done] + step)
                if cells[near] == cluster and size < most:
                    queue[size], cells[near] = near, label
                    size += 1
                elif size < least and 0 <= cells[near] < label:
                    beside = cells[near]
            done += 1
        if size < least:
            for i in range(size):
                cells[queue[i]] = beside
        else:
            label += 1
    labels = np.empty((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            labels[y, x] = cells[(y + 1) * stride + x + 1]
    return labels

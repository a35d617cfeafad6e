"""Euclidean distances between rows of features: along given edges, to the nearest, and to all.

A graph's pairs are measured a block at a time, so the memory does not grow with their number.
"""

import numpy as np

from hiergraph.pipeline.jit import helper, kernel, reordering

NEIGHBOURS = 8
_BLOCK = 64
_TILE = 4
_LANES = 16

Four = tuple[np.float32, np.float32, np.float32, np.float32]


@reordering
def distance(x: np.ndarray, a: int, b: int) -> np.float32:
    squared = np.float32(0)
    for column in range(x.shape[1]):
        squared += (x[a, column] - x[b, column]) ** 2
    return np.sqrt(squared)


@kernel
def edge_lengths(x: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    lengths = np.empty((edge_index.shape[1], 1), np.float32)
    for edge in range(len(lengths)):
        lengths[edge, 0] = distance(x, edge_index[0, edge], edge_index[1, edge])
    return lengths


@kernel
def nearest(x: np.ndarray, ptr: np.ndarray, edge_ptr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges from each vertex to its `NEIGHBOURS` nearest, nearest first, and their lengths."""
    edge_index = np.empty((2, edge_ptr[-1]), np.int64)
    square_bits = np.empty(edge_ptr[-1], np.int32)
    block, mirrored = np.zeros(_BLOCK**2, np.float32), np.zeros(_BLOCK**2, np.float32)
    for graph in range(len(ptr) - 1):
        first, size = ptr[graph], ptr[graph + 1] - ptr[graph]
        rows = _whole_tiles(x[first : first + size])
        best = np.full((-(-size // _BLOCK), NEIGHBOURS * _BLOCK), np.iinfo(np.int64).max)
        for top in range(0, size, _BLOCK):
            for left in range(0, top, _BLOCK):
                _measure(rows, top, left, block, mirrored)
                _offer(block, top, min(_BLOCK, size - top), best[left // _BLOCK])
                _offer(mirrored, left, min(_BLOCK, size - left), best[top // _BLOCK])
            _measure(rows, top, top, block, block)
            block[:: _BLOCK + 1] = np.nan  # sorts last: a vertex is not its own neighbour
            _offer(block, top, min(_BLOCK, size - top), best[top // _BLOCK])
        edge = np.uint64(edge_ptr[graph])
        for vertex in range(size):
            own_block, place = divmod(np.uint64(vertex), np.uint64(_BLOCK))
            for rank in range(min(NEIGHBOURS, size - 1)):
                key = best[own_block, place + np.uint64(rank * _BLOCK)]
                edge_index[0, edge] = first + vertex
                edge_index[1, edge] = first + np.int32(key)
                square_bits[edge] = key >> 32
                edge += np.uint64(1)
    return edge_index, np.sqrt(square_bits.view(np.float32)).reshape(-1, 1)


@kernel
def all_pairs(
    x: np.ndarray, ptr: np.ndarray, edge_ptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges to each vertex from all others in its graph, and their lengths."""
    edge_index = np.empty((2, edge_ptr[-1]), np.int64)
    squares = np.empty(edge_ptr[-1], np.float32)
    block, unused = np.zeros(_BLOCK**2, np.float32), np.zeros(_BLOCK**2, np.float32)
    for graph in range(len(ptr) - 1):
        first, size = ptr[graph], ptr[graph + 1] - ptr[graph]
        rows = _whole_tiles(x[first : first + size])
        for top in range(0, size, _BLOCK):
            for left in range(0, size, _BLOCK):
                _measure(rows, top, left, block, block if left == top else unused)
                for a in range(top, min(top + _BLOCK, size)):
                    for b in range(left, min(left + _BLOCK, size)):
                        if a != b:
                            edge = np.uint64(edge_ptr[graph] + a * (size - 1) + b - (b > a))
                            edge_index[0, edge], edge_index[1, edge] = first + b, first + a
                            squares[edge] = block[np.uint64((a - top) * _BLOCK + b - left)]
    return edge_index, np.sqrt(squares).reshape(-1, 1)


@helper
def _whole_tiles(x: np.ndarray) -> np.ndarray:
    """A copy with zeros added, so that no loop over it has a remainder."""
    rows, columns = x.shape
    padded = np.zeros((-(-rows // _TILE) * _TILE, -(-columns // _LANES) * _LANES), np.float32)
    for row in range(rows):
        for column in range(columns):
            padded[row, column] = x[row, column]
    return padded


@reordering
def _measure(x: np.ndarray, top: int, left: int, block: np.ndarray, mirrored: np.ndarray) -> None:
    """The squared distances from the rows at `top` to those at `left`, and their transpose."""
    for i in range(0, min(_BLOCK, len(x) - top), _TILE):
        for j in range(0, i + 1 if top == left else min(_BLOCK, len(x) - left), _TILE):
            tile = _tile(x, top + i, left + j)
            for down in range(_TILE):
                for across in range(_TILE):
                    block[np.uint64((i + down) * _BLOCK + j + across)] = tile[down][across]
                    mirrored[np.uint64((j + across) * _BLOCK + i + down)] = tile[down][across]


@reordering
def _tile(x: np.ndarray, a: int, b: int) -> tuple[Four, Four, Four, Four]:
    """Four by four squared distances, which stay in registers while each row is loaded once."""
    zero = np.float32(0)
    first = second = third = fourth = (zero, zero, zero, zero)
    for column in range(x.shape[1]):
        others = x[b, column], x[b + 1, column], x[b + 2, column], x[b + 3, column]
        first = _add_squares(first, x[a, column], others)
        second = _add_squares(second, x[a + 1, column], others)
        third = _add_squares(third, x[a + 2, column], others)
        fourth = _add_squares(fourth, x[a + 3, column], others)
    return first, second, third, fourth


@reordering
def _add_squares(sums: Four, value: np.float32, others: Four) -> Four:
    a, b, c, d = value - others[0], value - others[1], value - others[2], value - others[3]
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d


@helper
def _offer(squares: np.ndarray, first: int, count: int, best: np.ndarray) -> None:
    """Insert `count` candidates, numbered from `first`, into a whole block's sorted lists.

    A square's bits followed by a vertex's number sort as the pair does. An insertion is then a
    chain of minima and maxima with no branch, which runs on many lists at once.
    """
    for candidate in range(count):
        for vertex in range(_BLOCK):
            bits = np.float32(squares[candidate * _BLOCK + vertex]).view(np.int32)
            key = np.int64(bits) << 32 | first + candidate
            for rank in range(NEIGHBOURS):
                held = best[rank * _BLOCK + vertex]
                best[rank * _BLOCK + vertex], key = min(held, key), max(held, key)

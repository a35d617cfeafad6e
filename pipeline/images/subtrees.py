"""Sums and searches over a tree whose parents follow their children."""

import numpy as np

from hiergraph.pipeline.jit import helper, inlined, kernel


@kernel
def add_up(values: np.ndarray, parent: np.ndarray) -> None:
    """Turn each node's own row of `values` into the total over its subtree, in place."""
    for node in range(len(parent) - 1):
        above = np.uint32(parent[node])
        for column in range(values.shape[1]):
            values[above, column] += values[node, column]


@helper
def grouped(items: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of uint32: the items by group, and where each group starts."""
    starts = np.zeros(count + 2, np.uint32)
    for i in range(len(items)):
        starts[groups[i] + 2] += 1
    for group in range(count):
        starts[group + 2] += starts[group + 1]
    out = np.empty_like(items)
    for i in range(len(items)):
        place = starts[groups[i] + 1]
        out[place], starts[groups[i] + 1] = items[i], place + 1
    return out, starts[:-1]


@kernel
def depth_first(
    superpixels: np.ndarray, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The same tree, numbered so that each subtree is a range that ends with its root.

    Of a node's children, the one with the most pixels comes last. Returns each old node's new
    number, and then in new numbers: the superpixels, the parents, and where each subtree starts.
    """
    nodes, (height, width) = len(parent), superpixels.shape
    areas, sizes = np.zeros(nodes, np.int64), np.ones(nodes, np.int64)
    for y in range(height):
        for x in range(width):
            areas[superpixels[y, x]] += 1
    largest = np.full(nodes, -1, np.int32)
    for node in range(nodes - 1):
        above = parent[node]
        areas[above] += areas[node]
        sizes[above] += sizes[node]
        if largest[above] < 0 or areas[node] > areas[largest[above]]:
            largest[above] = node

    number, first = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    new_parent, free = np.empty(nodes, np.int32), np.zeros(nodes, np.int64)
    for node in range(nodes - 1, -1, -1):
        above = parent[node]
        if above == node:
            number[node] = node
        elif largest[above] == node:
            number[node] = number[above] - 1
        else:
            free[above] += sizes[node]
            number[node] = free[above] - 1
        first[number[node]] = free[node] = number[node] + 1 - sizes[node]
        new_parent[number[node]] = number[above]
    labels = np.empty((height, width), np.uint32)
    for y in range(height):
        for x in range(width):
            labels[y, x] = number[superpixels[y, x]]
    return number, labels, new_parent, first


@kernel
def ancestor_table(parent: np.ndarray) -> np.ndarray:
    """For a depth-first tree: row k holds the highest parent of the 2^k nodes from each one."""
    nodes = len(parent)
    table = np.zeros((_log2(nodes) + 1, nodes), np.uint32)
    for node in range(nodes):
        table[0, node] = parent[node]
    for level in range(1, len(table)):
        half = 1 << (level - 1)
        for node in range(nodes + 1 - 2 * half):
            table[level, node] = max(table[level - 1, node], table[level - 1, node + half])
    return table


@inlined
def common_ancestor(table: np.ndarray, low: int, high: int) -> int:
    """The lowest that holds both nodes, low < high: the highest parent of those in between."""
    level = _log2(high - low)
    return max(table[level, low], table[level, np.uint32(high - (1 << level))])


@inlined
def _log2(number: int) -> int:
    """Rounded down: the exponent of the same number as a float."""
    return int(np.uint32((np.float64(np.uint32(number)).view(np.int64) >> 52) - 1023))

"""Grey-level co-occurrence statistics (Haralick, 1973), with no 256 x 256 matrix per region.

A pixel pair lies inside every ancestor of its two superpixels' lowest common ancestor. It
touches every ancestor of either superpixel, and lies outside all the other regions. So each pair
leaves an entry at no more than three nodes, and a region's entries are those of its subtree.
"""

import numpy as np

from hiergraph.pipeline.images.subtrees import add_up, common_ancestor, grouped
from hiergraph.pipeline.jit import helper, inlined, kernel

STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))  # (down, right) at 0, 45, 90 and 135 degrees
ANGLES = 5  # 180 degrees has the same statistics as 0
PAIRS, DISSIMILARITY, HOMOGENEITY, FIRST, SECOND, FIRST2, SECOND2, PRODUCT, TERMS = range(9)
# An entry's low 16 bits are its key, the two grey levels. The bits above say what it adds to the
# pairs inside a region (0 or 1), and to those that touch it (1, or -1 where two ends meet).
KEY, INSIDE, MEETS = 0xFFFF, 1 << 16, 1 << 17
_CLOSENESS = 1 / (1 + np.arange(256.0) ** 2)


@kernel
def cooccurrence_features(
    grey: np.ndarray, labels: np.ndarray, parent: np.ndarray, first: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Six statistics at five angles, the angle changing fastest: inside and outside a region.

    The tree is numbered as by `depth_first`, and `table` is its `ancestor_table`.
    """
    inside = np.empty((len(parent), 6 * ANGLES), np.float32)
    outside = np.empty_like(inside)
    matrix = np.empty((KEY + 1, 2), np.int32)
    for angle in range(len(STEPS)):
        entries, starts, total = _list_entries(grey, labels, table, STEPS[angle], matrix)
        sums_in, sums_out = _linear_sums(entries, starts, parent)
        _drop_unrepeated(entries, starts, matrix)
        repeats_in, repeats_out = _repeats(entries, starts, parent, first, matrix, total)
        for slot in range(angle, ANGLES, len(STEPS)):
            _statistics(sums_in, repeats_in, inside, slot)
            _statistics(sums_out, repeats_out, outside, slot)
    return inside, outside


@helper
def _list_entries(
    grey: np.ndarray,
    labels: np.ndarray,
    table: np.ndarray,
    step: tuple[int, int],
    matrix: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """The entries in two lists a node, those inside it and then those that only touch it.

    Also sets the keys that occur in `matrix` to their counts inside and outside an empty region,
    and returns the sum of c (c - 1) over the latter.
    """
    down, right = step
    height, width = grey.shape[0] - down, grey.shape[1] - abs(right)
    left, pairs = np.uint32(right < 0), height * width
    below, beside = np.uint32(down), np.uint32(right > 0)
    entries, lists = np.empty(3 * pairs, np.uint32), np.empty(3 * pairs, np.uint32)
    others, split = np.empty(pairs, np.uint32), np.empty(pairs + 1, np.uint32)
    for y in range(height):
        row = np.uint32(y * width)
        for x in range(width):
            a, b = labels[y, x + left], labels[y + below, x + beside]
            key = 256 * grey[y, x + left] + grey[y + below, x + beside]
            entries[row + x] = key if a != b else key | INSIDE
            lists[row + x], others[row + x] = 2 * a + (a != b), b
    splits = 0
    for pair in range(pairs):
        matrix[entries[pair] & KEY, 0] = matrix[entries[pair] & KEY, 1] = 0
        split[np.uint32(splits)] = pair
        splits += lists[pair] & 1
    total = 0
    for pair in range(pairs):
        total += 2 * matrix[entries[pair] & KEY, 1]
        matrix[entries[pair] & KEY, 1] += 1
    for i in range(splits):
        key, a, b = entries[split[i]], int(np.uint32(lists[split[i]] >> 1)), others[split[i]]
        at = np.uint32(pairs + 2 * i)
        entries[at], lists[at] = key, 2 * b + 1
        entries[at + 1] = key | INSIDE | MEETS
        lists[at + 1] = 2 * common_ancestor(table, min(a, b), max(a, b))
    entries, starts = grouped(entries[: pairs + 2 * splits], lists, 2 * table.shape[1])
    return entries, starts, total


@helper
def _linear_sums(
    entries: np.ndarray, starts: np.ndarray, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of the terms over the pairs inside each region, and over those outside it."""
    nodes = len(parent)
    inside, outside = np.empty((nodes, TERMS)), np.empty((nodes, TERMS))
    for node in range(nodes):
        start, middle, stop = starts[2 * node], starts[2 * node + 1], starts[2 * node + 2]
        _sum_terms(entries, start, middle, inside, node)
        _sum_terms(entries, middle, stop, outside, node)
        sign = -1 if start < middle and entries[start] & MEETS else 1
        for term in range(TERMS):
            outside[node, term] += sign * inside[node, term]  # those that touch it, for now
    add_up(inside, parent)
    add_up(outside, parent)
    for node in range(nodes):
        for term in range(TERMS):
            outside[node, term] = inside[-1, term] - outside[node, term]
    return inside, outside


@inlined
def _sum_terms(entries: np.ndarray, start: int, stop: int, sums: np.ndarray, node: int) -> None:
    gaps = firsts = seconds = firsts2 = seconds2 = products = 0
    closeness = 0.0
    for i in range(start, stop):
        first, second = entries[i] >> 8 & 255, entries[i] & 255
        gap = abs(first - second)
        gaps, closeness = gaps + gap, closeness + _CLOSENESS[gap]
        firsts, firsts2 = firsts + first, firsts2 + first * first
        seconds, seconds2 = seconds + second, seconds2 + second * second
        products += first * second
    sums[node, PAIRS], sums[node, PRODUCT] = stop - start, products
    sums[node, DISSIMILARITY], sums[node, HOMOGENEITY] = gaps, closeness
    sums[node, FIRST], sums[node, FIRST2] = firsts, firsts2
    sums[node, SECOND], sums[node, SECOND2] = seconds, seconds2


@helper
def _drop_unrepeated(entries: np.ndarray, starts: np.ndarray, matrix: np.ndarray) -> None:
    """A key that occurs once, as most do in a small image, adds nothing to `_repeats`."""
    start = end = np.uint32(0)
    for group in range(1, len(starts)):
        for i in range(start, starts[group]):
            entry = entries[end] = entries[i]
            end = np.uint32(end + (matrix[entry & KEY, 1] > 1))
        start, starts[group] = starts[group], end


@helper
def _repeats(
    entries: np.ndarray,
    starts: np.ndarray,
    parent: np.ndarray,
    first: np.ndarray,
    matrix: np.ndarray,
    total: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of c (c - 1) over the matrix's counts c, inside and outside each region.

    These do not add up the tree, so one matrix is carried up it. A node takes over the counts
    of its last child, the largest, and adds the others' entries again. Those children are at most
    half its size, so an entry is added a logarithmic number of times.
    """
    nodes = len(parent)
    repeats_in, repeats_out = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    inside, outside = empty = 0, total
    for node in range(nodes):
        start, stop = starts[2 * first[node]], starts[2 * node + 2]
        if first[node] != node:
            kept = starts[2 * first[node - 1]]
            inside, outside = _add(entries, start, kept, matrix, inside, outside)
        inside, outside = _add(entries, starts[2 * node], stop, matrix, inside, outside)
        repeats_in[node], repeats_out[node] = inside, outside
        if parent[node] > node + 1:
            inside, outside = empty
            for i in range(start, stop):
                matrix[entries[i] & KEY, 0] = 0
                matrix[entries[i] & KEY, 1] += _touches(entries[i])
    return repeats_in, repeats_out


@inlined
def _add(
    entries: np.ndarray, start: int, stop: int, matrix: np.ndarray, inside: int, outside: int
) -> tuple[int, int]:
    """c (c - 1) grows by 2c as c goes up by one, and by 2 - 2c as it goes down."""
    for i in range(start, stop):
        key, gained, lost = entries[i] & KEY, entries[i] >> 16 & 1, _touches(entries[i])
        within, apart = matrix[key, 0], matrix[key, 1]
        inside += 2 * gained * within
        outside += 1 + lost - 2 * lost * apart
        matrix[key, 0], matrix[key, 1] = within + gained, apart - lost
    return inside, outside


@inlined
def _touches(entry: int) -> int:
    return 1 - (entry >> 16 & 2)


@helper
def _statistics(sums: np.ndarray, repeats: np.ndarray, out: np.ndarray, slot: int) -> None:
    """Contrast, dissimilarity, homogeneity, energy, correlation and ASM, as `graycoprops`."""
    for node in range(len(sums)):
        pairs, first, second = sums[node, PAIRS], sums[node, FIRST], sums[node, SECOND]
        first2, second2, product = sums[node, FIRST2], sums[node, SECOND2], sums[node, PRODUCT]
        share = 1 / pairs if pairs else 0.0
        second_moment = (pairs + repeats[node]) * share * share
        spread = (pairs * first2 - first**2) * (pairs * second2 - second**2)
        covariance = pairs * product - first * second
        out[node, slot] = (first2 + second2 - 2 * product) * share
        out[node, slot + ANGLES] = sums[node, DISSIMILARITY] * share
        out[node, slot + 2 * ANGLES] = sums[node, HOMOGENEITY] * share
        out[node, slot + 3 * ANGLES] = np.sqrt(second_moment)
        out[node, slot + 4 * ANGLES] = covariance / np.sqrt(spread) if spread > 0 else 1.0
        out[node, slot + 5 * ANGLES] = second_moment

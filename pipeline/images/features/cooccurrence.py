"""Grey-level co-occurrence statistics (Haralick, 1973), with no 256 x 256 matrix per region.

A pixel pair lies inside every ancestor of its two superpixels' lowest common ancestor. It
touches every ancestor of either superpixel, and lies outside all the other regions. So each pair
is credited to at most three nodes, and the sums add up the tree.
"""

import numpy as np

from hiergraph.pipeline.images.hierarchy import add_up
from hiergraph.pipeline.jit import inlined, kernel

STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))  # (down, right) at 0, 45, 90 and 135 degrees
ANGLES = 5  # 180 degrees has the same statistics as 0
PAIRS, CONTRAST, DISSIMILARITY, HOMOGENEITY, FIRST, SECOND, FIRST2, SECOND2, PRODUCT = range(9)
TERMS = 9


@kernel
def cooccurrence_features(
    grey: np.ndarray, superpixels: np.ndarray, parent: np.ndarray, ancestors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Six statistics at five angles, the angle changing fastest: inside and outside a region."""
    nodes = len(parent)
    inside, outside = np.empty((nodes, 6 * ANGLES)), np.empty((nodes, 6 * ANGLES))
    latest = np.full(256 * 256, -1, np.int32)
    for angle, (down, right) in enumerate(STEPS):
        pairs = _list_pairs(grey, superpixels, ancestors, down, right)
        sums_in, sums_out = _linear_sums(pairs, parent)
        repeats_in, repeats_out = _repeats(pairs, parent, latest)
        for slot in range(angle, ANGLES, len(STEPS)):
            _statistics(sums_in, repeats_in, inside, slot)
            _statistics(sums_out, repeats_out, outside, slot)
    return inside, outside


@kernel
def _list_pairs(
    grey: np.ndarray, superpixels: np.ndarray, ancestors: np.ndarray, down: int, right: int
) -> np.ndarray:
    """A row per pixel pair: its two grey levels as one key, two leaves and their ancestor."""
    height, width = grey.shape
    pairs = np.empty(((height - down) * (width - abs(right)), 4), np.int32)
    pair = 0
    for y in range(height - down):
        for x in range(max(-right, 0), width - max(right, 0)):
            a, b = superpixels[y, x], superpixels[y + down, x + right]
            pairs[pair, 0] = 256 * grey[y, x] + grey[y + down, x + right]
            pairs[pair, 1], pairs[pair, 2], pairs[pair, 3] = a, b, ancestors[a, b]
            pair += 1
    return pairs


@inlined
def _credit(sums: np.ndarray, node: int, key: int, sign: float) -> None:
    first, second = float(key >> 8), float(key & 255)
    gap = abs(first - second)
    sums[node, PAIRS] += sign
    sums[node, CONTRAST] += sign * gap * gap
    sums[node, DISSIMILARITY] += sign * gap
    sums[node, HOMOGENEITY] += sign / (1 + gap * gap)
    sums[node, FIRST] += sign * first
    sums[node, SECOND] += sign * second
    sums[node, FIRST2] += sign * first * first
    sums[node, SECOND2] += sign * second * second
    sums[node, PRODUCT] += sign * first * second


@kernel
def _linear_sums(pairs: np.ndarray, parent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums of the terms over the pairs inside each region, and over those outside it."""
    inside, straddling = np.zeros((len(parent), TERMS)), np.zeros((len(parent), TERMS))
    for pair in range(len(pairs)):
        key, a, b, ancestor = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2], pairs[pair, 3]
        _credit(inside, ancestor, key, 1.0)
        if a != b:
            _credit(straddling, a, key, 1.0)
            _credit(straddling, b, key, 1.0)
            _credit(straddling, ancestor, key, -2.0)
    add_up(inside, parent)
    add_up(straddling, parent)
    outside = np.empty_like(inside)
    for node, term in np.ndindex(inside.shape):
        outside[node, term] = inside[-1, term] - inside[node, term] - straddling[node, term]
    return inside, outside


@kernel
def _repeats(
    pairs: np.ndarray, parent: np.ndarray, latest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of c (c - 1) over the matrix's counts c, inside and outside each region.

    A key that occurs once adds nothing, and one that repeats changes only the nodes above its
    pairs. `latest` is scratch space with a slot per key, all -1 before and after.
    """
    earlier = np.empty(len(pairs), np.int32)
    for pair in range(len(pairs)):
        earlier[pair] = latest[pairs[pair, 0]]
        latest[pairs[pair, 0]] = pair

    nodes = len(parent)
    repeats_in, repeats_out = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    within, touching = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    seen = np.full(nodes, -1, np.int32)
    above = np.empty(nodes, np.int32)
    everywhere = 0
    for last in range(len(pairs) - 1, -1, -1):
        is_last = latest[pairs[last, 0]] == last
        latest[pairs[last, 0]] = -1
        if not is_last or earlier[last] < 0:
            continue
        count, start, pair = 0, nodes, last
        while pair >= 0:
            count += 1
            within[pairs[pair, 3]] += 1
            touching[pairs[pair, 3]] -= 1
            for end in (1, 2):
                touching[pairs[pair, end]] += 1
                start = _prepend_path(pairs[pair, end], parent, seen, last, above, start)
            pair = earlier[pair]
        everywhere += count * (count - 1)
        for position in range(start, nodes):
            node = above[position]
            apart = count - touching[node]
            repeats_in[node] += within[node] * (within[node] - 1)
            repeats_out[node] += apart * (apart - 1) - count * (count - 1)
            within[parent[node]] += within[node]
            touching[parent[node]] += touching[node]
            within[node] = touching[node] = 0
    for node in range(nodes):
        repeats_out[node] += everywhere
    return repeats_in, repeats_out


@inlined
def _prepend_path(
    leaf: int, parent: np.ndarray, seen: np.ndarray, mark: int, order: np.ndarray, start: int
) -> int:
    """Put the leaf's unseen ancestors before `order[start:]`, so children precede parents."""
    length, node = 0, leaf
    while seen[node] != mark:
        seen[node] = mark
        order[length] = node
        length += 1
        node = parent[node]
    for step in range(length - 1, -1, -1):
        order[start - length + step] = order[step]
    return start - length


@kernel
def _statistics(sums: np.ndarray, repeats: np.ndarray, out: np.ndarray, slot: int) -> None:
    """Contrast, dissimilarity, homogeneity, energy, correlation and ASM, as `graycoprops`."""
    for node in range(len(sums)):
        pairs, first, second = sums[node, PAIRS], sums[node, FIRST], sums[node, SECOND]
        share = 1 / pairs if pairs else 0.0
        second_moment = (pairs + repeats[node]) * share * share
        spread = (pairs * sums[node, FIRST2] - first**2) * (pairs * sums[node, SECOND2] - second**2)
        covariance = pairs * sums[node, PRODUCT] - first * second
        out[node, slot] = sums[node, CONTRAST] * share
        out[node, slot + ANGLES] = sums[node, DISSIMILARITY] * share
        out[node, slot + 2 * ANGLES] = sums[node, HOMOGENEITY] * share
        out[node, slot + 3 * ANGLES] = np.sqrt(second_moment)
        out[node, slot + 4 * ANGLES] = covariance / np.sqrt(spread) if spread > 0 else 1.0
        out[node, slot + 5 * ANGLES] = second_moment

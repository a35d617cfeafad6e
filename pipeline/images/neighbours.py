"""Which superpixels touch."""

import numpy as np

from hiergraph.pipeline.images.subtrees import grouped
from hiergraph.pipeline.jit import helper, kernel


@kernel
def adjacent_pairs(superpixels: np.ndarray, leaves: int) -> np.ndarray:
    """2 x E: the 8-connected pairs of superpixels, in the order of scikit-image's `RAG.edges()`.

    The order breaks ties in the watershed. Regions, and each one's neighbours, are listed as a
    raster scan first meets them, and a pair stands under whichever region was met first.
    """
    firsts, seconds = _contacts(superpixels, leaves)
    rank, met, count = np.full(leaves, -1, np.int32), np.empty(leaves, np.uint32), 0
    for i in range(len(firsts)):
        a, b = firsts[i], seconds[i]
        for region in (a, b):
            if rank[region] < 0:
                rank[region], met[count] = count, region
                count += 1
        firsts[i], seconds[i] = min(rank[a], rank[b]), b if rank[a] < rank[b] else a
    others, starts = grouped(seconds, firsts, leaves)

    listed_under, edges = np.full(leaves, -1, np.int32), 0
    for owner in range(count):
        for i in range(starts[owner], starts[owner + 1]):
            firsts[edges], seconds[edges] = met[owner], others[i]
            edges += listed_under[others[i]] != owner
            listed_under[others[i]] = owner
    pairs = np.empty((2, edges), np.int64)
    for edge in range(edges):
        pairs[0, edge], pairs[1, edge] = firsts[edge], seconds[edge]
    return pairs


@helper
def _contacts(superpixels: np.ndarray, leaves: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of unlike neighbouring pixels in scan order, less most of the repeats."""
    height, width = superpixels.shape
    firsts = np.empty(4 * superpixels.size, np.uint32)
    seconds = np.empty_like(firsts)
    latest, count = np.full(leaves, -1, np.int64), 0
    for y in range(height):
        below = min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            a, east = superpixels[y, x], superpixels[y, right]
            south = superpixels[below, left], superpixels[below, x], superpixels[below, right]
            if (a == east) & (a == south[0]) & (a == south[1]) & (a == south[2]):
                continue
            own = np.uint32(a)
            last = latest[own]
            for b in (east, south[0], south[1], south[2]):
                firsts[count], seconds[count] = a, b
                count += (b != a) & (b != last)
                last = b if b != a else last
            latest[own] = last
    return firsts[:count], seconds[:count]

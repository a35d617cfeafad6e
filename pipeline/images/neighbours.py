"""Which superpixels touch."""

import numpy as np

from hiergraph.pipeline.jit import kernel


@kernel
def adjacent_pairs(superpixels: np.ndarray, leaves: int) -> np.ndarray:
    """The 8-connected pairs of superpixels, in the order of scikit-image's `RAG.edges()`.

    The order breaks ties in the watershed. Regions, and each one's neighbours, are listed as a
    raster scan first meets them, and a pair stands under whichever region was met first.
    """
    height, width = superpixels.shape
    touching = np.zeros((leaves, leaves), np.bool_)
    neighbours = np.empty((leaves, leaves), np.int32)
    degree = np.zeros(leaves, np.int32)
    met = []
    for y in range(height):
        for x in range(width):
            centre = superpixels[y, x]
            for near_y in range(max(y - 1, 0), min(y + 2, height)):
                for near_x in range(max(x - 1, 0), min(x + 2, width)):
                    other = superpixels[near_y, near_x]
                    if other == centre or touching[centre, other]:
                        continue
                    for region, neighbour in ((centre, other), (other, centre)):
                        if degree[region] == 0:
                            met.append(region)
                        touching[region, neighbour] = True
                        neighbours[region, degree[region]] = neighbour
                        degree[region] += 1

    pairs = np.empty((2, degree.sum() // 2), np.int64)
    count = 0
    for region in met:
        for neighbour in neighbours[region, : degree[region]]:
            if touching[region, neighbour]:
                touching[neighbour, region] = False
                pairs[0, count], pairs[1, count] = region, neighbour
                count += 1
    return pairs

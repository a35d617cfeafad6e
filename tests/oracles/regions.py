"""The hierarchy and its features, one region at a time, with scikit-image and OpenCV."""

import cv2
import higra
import numpy as np
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from skimage.graph import rag_mean_color
from skimage.measure import label, regionprops
from skimage.segmentation import slic

STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "ASM")
ANGLES = np.radians([0, 45, 90, 135, 180])


def weighted_graph(image, superpixels):
    """Higra's graph of the superpixels that touch, and its weights."""
    rag = rag_mean_color(image, superpixels)
    graph = higra.UndirectedGraph(superpixels.max() + 1)
    graph.add_edges(*np.transpose(list(rag.edges())))
    return graph, np.array([int(weight) for *_, weight in rag.edges(data="weight")])


def plain_tree(image, segments):
    superpixels = slic(image, n_segments=segments, slic_zero=True) - 1
    leaves = superpixels.max() + 1
    if leaves == 1:
        return superpixels, np.zeros(1, int), np.zeros(1)
    graph, weights = weighted_graph(image, superpixels)
    tree, altitudes = higra.watershed_hierarchy_by_area(graph, weights, np.ones(leaves))
    binary, origin = higra.tree_2_binary_tree(tree)
    return superpixels, binary.parents(), altitudes[origin]


def region_masks(superpixels, parent):
    masks = [superpixels == node for node in range(len(parent))]
    for node, above in enumerate(parent[:-1]):
        masks[above] |= masks[node]
    return masks


def plain_graph(image, segments=20):
    """Features, parents and superpixels."""
    superpixels, parent, altitudes = plain_tree(image, segments)
    return plain_paper_columns(image, superpixels, parent, altitudes), parent, superpixels


def plain_paper_columns(image, superpixels, parent, altitudes):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    patterns = local_binary_pattern(grey, 24, 3, "uniform")
    edges = cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 100, 200)
    rows = []
    for mask, altitude in zip(region_masks(superpixels, parent), altitudes, strict=True):
        cube, _ = np.histogramdd(image[mask], bins=[(0, 128, 256)] * 3)
        y, x = np.argwhere(mask).mean(0)
        rows.append(
            [
                *(*image[mask].mean(0), *cube.ravel(), altitude, x, y),
                *texture(grey, patterns, edges, mask),
                *texture(grey, patterns, edges, ~mask),
                *outline(image, mask),
            ]
        )
    return np.array(rows)


def texture(grey, patterns, edges, mask):
    shifted = (grey - grey.min()).astype(np.uint16)  # changes no statistic, and saves time
    levels = int(shifted.max()) + 1
    masked = np.where(mask, shifted, levels)
    matrix = graycomatrix(masked, [1], ANGLES, levels=levels + 1)[:levels, :levels]
    found = {name: graycoprops(matrix, name)[0] for name in STATISTICS}
    # `graycoprops` means to give 1 where a side never varies, but rounding can hide that from it.
    is_constant = np.minimum(*(matrix.any(axis).sum(0)[0] for axis in (0, 1))) <= 1
    found["correlation"][is_constant] = 1
    values = np.concatenate(list(found.values())).tolist()
    for response in (patterns, edges):
        values += [response[mask].sum(), response[mask].sum() / max(mask.sum(), 1)]
    return values


def outline(image, mask):
    pieces = regionprops(label(mask & ~ndimage.binary_erosion(mask), connectivity=2), image)
    piece = max(pieces, key=lambda piece: int(piece.perimeter))
    top, left, bottom, right = piece.bbox
    height, width = mask.shape
    # For equal axes, the authors' scikit-image gave the opposite sign to today's.
    equal_axes = piece.inertia_tensor[0, 0] == piece.inertia_tensor[1, 1]
    return [
        *(left, min(right, width - 1), top, min(bottom, height - 1)),
        *(piece.area_bbox, piece.area, piece.perimeter, piece.eccentricity),
        -piece.orientation if equal_axes else piece.orientation,
        *(piece.area_convex, piece.euler_number, piece.solidity),
        *piece.intensity_mean,
        *piece.moments_hu,
    ]


def plain_rich_columns(image, masks):
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab) - np.array([0.0, 128, 128])
    across, down = (ndimage.correlate1d(lab, [-1, 0, 1], axis, mode="nearest") for axis in (1, 0))
    bends = [ndimage.correlate1d(lab[..., 0], [1, -2, 1], axis, mode="nearest") for axis in (1, 0)]
    strength = np.hypot(across, down)
    votes, edges = (_votes(across[..., 0], down[..., 0], count) for count in (16, 8))
    contrasts = _contrasts(lab, across, down)
    powers = [(2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)]
    patterns = local_binary_pattern(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 24, 3, "uniform")
    rows = []
    for mask in masks:
        places = np.argwhere(mask)[:, ::-1]
        spread = np.sqrt(places.var(0) + 1 / 12)
        standard = (places - places.mean(0)) / spread
        light = lab[mask][:, 0] - lab[mask][:, 0].mean()
        rows.append(
            [
                *(*lab[mask].mean(0), *lab[mask].std(0)),
                *(standard.T @ lab[mask]).ravel() / mask.sum(),
                *strength[mask].mean(0),
                *(abs(bend[mask]).mean() for bend in bends),
                np.maximum(-sum(bends), 0)[mask].mean(),
                *(*spread, standard.prod(1).mean()),
                *votes[mask].mean(0),
                *np.bincount(patterns[mask].astype(int) // 5, minlength=6) / mask.sum(),
                mask.sum(),
                *contrasts[mask].mean(0),
                *(standard.T @ edges[mask]).ravel() / mask.sum(),
                *(((standard**power).prod(1) * light).mean() for power in powers),
            ]
        )
    return np.array(rows)


def _votes(dx, dy, count):
    quarters = 1 - dx / np.maximum(abs(dx) + abs(dy), 1e-9)
    angle = np.where(dy >= 0, quarters, 4 - quarters)[..., None] * count / 4
    gap = (angle - np.arange(count) + count / 2) % count - count / 2
    return np.maximum(1 - abs(gap), 0) * np.hypot(dx, dy)[..., None]


def _contrasts(lab, across, down):
    def filtered(weights):
        return ndimage.correlate(lab[..., 0], weights, mode="nearest")

    wide = np.tile([-1, -1, -1, 0, 1, 1, 1], (3, 1))
    bend = np.array([-1, 2, -1])
    lines = [bend[None], np.diag(bend), bend[:, None], np.diag(bend)[::-1]]
    signed = [across[..., 1], down[..., 1], across[..., 2], down[..., 2], *map(filtered, lines)]
    halves = [np.maximum(sign * values, 0) for values in signed for sign in (1, -1)]
    return np.dstack([_votes(filtered(wide), filtered(wide.T), 8) / 9, *halves])

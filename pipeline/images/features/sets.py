"""The built-in sets of columns."""

import cv2
import numpy as np

from hiergraph.pipeline.images.columns import BASIC, PAPER, RICH
from hiergraph.pipeline.images.features.colour import colour_features
from hiergraph.pipeline.images.features.cooccurrence import cooccurrence_features
from hiergraph.pipeline.images.features.layout import layout_features
from hiergraph.pipeline.images.features.outline import outline_features
from hiergraph.pipeline.images.features.patterns import (
    binary_patterns,
    canny_edges,
    pattern_features,
)
from hiergraph.pipeline.images.features.rich import rich_features
from hiergraph.pipeline.images.hierarchy import common_ancestors
from hiergraph.pipeline.images.stages import register_features
from hiergraph.pipeline.images.tree import RegionTree


@register_features("basic", BASIC)
def basic(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    colours = colour_features(image, tree.superpixels, tree.parent, np.asarray(tree.altitudes))
    return colours[:, [PAPER.index(name) for name in BASIC]].astype(np.float32)


@register_features("paper", PAPER)
def paper(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    return _columns(image, tree, False)


@register_features("rich", RICH)
def rich(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    return _columns(image, tree, True)


def _columns(image: np.ndarray, tree: RegionTree, is_rich: bool) -> np.ndarray:
    superpixels, parent = tree.superpixels, tree.parent
    ancestors = common_ancestors(parent, tree.leaves)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    patterns = binary_patterns(grey)
    pairs_in, pairs_out = cooccurrence_features(grey, superpixels, parent, ancestors)
    patterns_in, patterns_out = pattern_features(patterns, canny_edges(grey), superpixels, parent)
    blocks = [
        colour_features(image, superpixels, parent, np.asarray(tree.altitudes)),
        *(pairs_in, patterns_in, pairs_out, patterns_out),
        outline_features(image, superpixels, parent, ancestors),
    ]
    if is_rich:
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
        blocks.append(rich_features(lab, patterns, superpixels, parent))
        blocks.append(layout_features(lab, superpixels, parent))
    return np.concatenate(blocks, axis=1, dtype=np.float32)

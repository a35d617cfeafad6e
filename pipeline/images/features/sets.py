"""The built-in sets of columns."""

import numpy as np

from hiergraph.pipeline.images.columns import BASIC, PAPER, RICH
from hiergraph.pipeline.images.features.colour import colour_features
from hiergraph.pipeline.images.features.cooccurrence import cooccurrence_features
from hiergraph.pipeline.images.features.gradients import gradient_votes
from hiergraph.pipeline.images.features.layout import layout_features
from hiergraph.pipeline.images.features.outline import outline_features
from hiergraph.pipeline.images.features.patterns import binary_patterns, pattern_features
from hiergraph.pipeline.images.features.planes import canny_edges, grey_plane, lab_planes
from hiergraph.pipeline.images.features.rich import rich_features
from hiergraph.pipeline.images.stages import register_features
from hiergraph.pipeline.images.subtrees import ancestor_table, depth_first
from hiergraph.pipeline.images.tree import RegionTree

_BASIC_PLACES = [PAPER.index(name) for name in BASIC]


@register_features("basic", BASIC)
def basic(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    return _colour_block(image, tree).take(_BASIC_PLACES, axis=1)


@register_features("paper", PAPER)
def paper(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    blocks, _ = _paper_blocks(image, tree)
    return np.concatenate(blocks, axis=1)


@register_features("rich", RICH)
def rich(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    blocks, patterns = _paper_blocks(image, tree)
    lab, labels = lab_planes(image), tree.superpixels.view(np.uint32)
    votes = gradient_votes(lab, labels, tree.parent)
    blocks.append(rich_features(lab, patterns, votes, labels, tree.parent))
    blocks.append(layout_features(lab, votes, labels, tree.parent))
    return np.concatenate(blocks, axis=1)


def _colour_block(image: np.ndarray, tree: RegionTree) -> np.ndarray:
    labels = tree.superpixels.view(np.uint32)
    return colour_features(image, labels, tree.parent, np.asarray(tree.altitudes))


def _paper_blocks(image: np.ndarray, tree: RegionTree) -> tuple[list[np.ndarray], np.ndarray]:
    """Also returns the binary patterns, which `rich` uses again."""
    grey, labels = grey_plane(image), tree.superpixels.view(np.uint32)
    patterns = binary_patterns(grey)
    patterns_in, patterns_out = pattern_features(patterns, canny_edges(grey), labels, tree.parent)

    number, renumbered, parent, first = depth_first(labels, tree.parent)
    table = ancestor_table(parent)
    pairs_in, pairs_out = cooccurrence_features(grey, renumbered, parent, first, table)
    outlines = outline_features(image, renumbered, first, table)
    pairs_in, pairs_out, outlines = (x.take(number, 0) for x in (pairs_in, pairs_out, outlines))
    blocks = [_colour_block(image, tree), pairs_in, patterns_in, pairs_out, patterns_out, outlines]
    return blocks, patterns

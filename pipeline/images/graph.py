"""One image to its hierarchy of regions."""

from dataclasses import dataclass

import cv2
import numpy as np

from hiergraph.pipeline.errors import HiergraphError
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
from hiergraph.pipeline.images.hierarchy import common_ancestors, find_superpixels, merge_tree
from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.limits import MAX_IMAGE_SIDE


@dataclass(frozen=True)
class RegionTree:
    """The 2n - 1 regions over n superpixels. Leaves come first and the root last."""

    x: np.ndarray
    """Regions x columns, float32, unscaled. `hiergraph.pipeline.COLUMNS` names the columns."""
    parent: np.ndarray
    """Each region's parent, int32. The root is its own parent."""
    superpixels: np.ndarray
    """H x W, int32: the leaf that holds each pixel."""

    def mask(self, region: int) -> np.ndarray:
        """H x W, bool: the pixels of one region."""
        return (common_ancestors(self.parent)[region] == region)[self.superpixels]


def image_to_graph(image: np.ndarray, segments: int = 20, features: str = "rich") -> RegionTree:
    """Segment an H x W x 3 uint8 RGB image, and describe every region of its hierarchy.

    `segments` is the number of superpixels that SLIC aims for. `features` is "paper", the 104
    columns of "Hierarchical Graph Convolutional Networks for Image Classification", or "rich",
    those followed by 91 more.
    """
    GraphSettings(segments=segments, features=features)  # validates them
    image = np.require(image, requirements=["C", "W"])
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
        raise HiergraphError(
            f"Expected an H x W x 3 uint8 image, not {image.dtype} of shape {image.shape}. "
            "Convert it first, for instance with Pillow's image.convert('RGB')."
        )
    if max(image.shape) > MAX_IMAGE_SIDE:
        raise HiergraphError(
            f"An image of shape {image.shape} is over the limit of {MAX_IMAGE_SIDE} pixels a "
            "side. Shrink it first."
        )
    superpixels = find_superpixels(image, segments)
    parent, altitudes = merge_tree(image, superpixels)
    ancestors = common_ancestors(parent)

    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    patterns = binary_patterns(grey)
    pairs_in, pairs_out = cooccurrence_features(grey, superpixels, parent, ancestors)
    patterns_in, patterns_out = pattern_features(patterns, canny_edges(grey), superpixels, parent)
    blocks = [
        colour_features(image, superpixels, parent, altitudes),
        *(pairs_in, patterns_in, pairs_out, patterns_out),
        outline_features(image, superpixels, parent, ancestors),
    ]
    if features == "rich":
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
        blocks.append(rich_features(lab, patterns, superpixels, parent))
        blocks.append(layout_features(lab, superpixels, parent))
    return RegionTree(np.concatenate(blocks, axis=1, dtype=np.float32), parent, superpixels)

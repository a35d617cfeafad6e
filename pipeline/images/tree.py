"""An image's regions: its superpixels, and the tree that merges them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class RegionTree:
    """Leaves come first, a parent follows its children, and the root is last.

    A binary tree over n superpixels has 2n - 1 regions, but a tree need not be binary.
    """

    x: np.ndarray
    """Regions x columns, float32, unscaled. `hiergraph.pipeline.COLUMNS` names the columns."""
    parent: np.ndarray
    """Each region's parent, int32. The root is its own parent."""
    superpixels: np.ndarray
    """H x W, int32: the leaf that holds each pixel."""
    altitudes: np.ndarray | None = None
    """The level at which each region forms, float64. A tree read from a store has none."""

    @cached_property
    def leaves(self) -> int:
        """The number of superpixels."""
        return max(int(self.parent.min()), 1)

    @cached_property
    def pairs(self) -> np.ndarray:
        """2 x E: each pair of leaves that touch at a side or a corner, once."""
        from hiergraph.pipeline.images.neighbours import adjacent_pairs  # loads Numba

        return adjacent_pairs(self.superpixels, self.leaves)

    def mask(self, region: int) -> np.ndarray:
        """H x W, bool: the pixels of one region."""
        starts, counts, ranks = self._runs
        return (ranks >= starts[region]) & (ranks < starts[region] + counts[region])

    @cached_property
    def _runs(self) -> tuple[list[int], list[int], np.ndarray]:
        """Depth first, a region's leaves are one run: its start and length; each pixel's rank."""
        parent = self.parent[:-1].tolist()
        counts = [1] * self.leaves + [0] * (len(self.parent) - self.leaves)
        for node, above in enumerate(parent):
            counts[above] += counts[node]
        starts, taken = [0] * len(counts), [0] * len(counts)
        for node, above in reversed(list(enumerate(parent))):
            starts[node] = starts[above] + taken[above]
            taken[above] += counts[node]
        return starts, counts, np.array(starts, np.int32)[self.superpixels]

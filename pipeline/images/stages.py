"""The three steps from an image to a graph, each of which a user can replace by name."""

from collections.abc import Callable, Sequence

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.registry import Registry, Target

SEGMENTERS = Registry("segmenter", "segmenter", "hiergraph.pipeline.images.segmenters")
HIERARCHIES = Registry("hierarchy", "hierarchy", "hiergraph.pipeline.images.hierarchy")
FEATURES = Registry("feature set", "features", "hiergraph.pipeline.images.features.sets")


class PluginError(HiergraphError):
    """A stage raised, returned the wrong thing or cannot run. The image is not to blame."""


def register_segmenter(name: str, **ranges: tuple[float, float]) -> Callable[[Target], Target]:
    """Name a function `(image, segments)` that returns H x W whole numbers, in any numbering.

    `image` is H x W x 3 uint8. Pixels with one number are one superpixel, whether or not they
    touch. `--set segmenter.KEY=VALUE` reaches any further argument, and `ranges` may give its
    least and greatest value.
    """
    return SEGMENTERS.register(name, ranges=ranges)


def register_hierarchy(name: str, **ranges: tuple[float, float]) -> Callable[[Target], Target]:
    """Name a function `(image, superpixels)` that returns each node's parent and altitude.

    The n superpixels, numbered from 0, are the first n nodes, and n is at least 2. A parent
    follows its children, of which it may have any number, and the root is last and its own
    parent. An argument named `pairs` is given the 2 x E superpixels that touch.
    `--set hierarchy.KEY=VALUE` reaches any other, within its `ranges`.
    """
    return HIERARCHIES.register(name, ranges=ranges)


def register_features(
    name: str, columns: Sequence[str], **ranges: tuple[float, float]
) -> Callable[[Target], Target]:
    """Name a function `(image, tree)` that returns a regions x columns array.

    `tree` is a `RegionTree` whose `x` has no columns yet. `--set features.KEY=VALUE` reaches any
    further argument, within its `ranges`.
    """
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if not names or not all(isinstance(c, str) for c in names) or len(set(names)) < len(names):
        raise HiergraphError(
            f"The feature set {name!r} needs a different name for each column, not {columns!r}."
        )
    return FEATURES.register(name, columns=names, ranges=ranges)

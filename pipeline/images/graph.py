"""One image to its hierarchy of regions."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from inspect import Parameter
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.checks import (
    Result,
    call_plugin,
    check_arguments,
    checked_features,
    checked_labels,
    checked_tree,
)
from hiergraph.pipeline.images.stages import FEATURES, HIERARCHIES, SEGMENTERS
from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.pipeline.limits import MAX_IMAGE_SIDE, MAX_SEGMENTS
from hiergraph.pipeline.overrides import typed
from hiergraph.pipeline.registry import Stage
from hiergraph.pipeline.settings import check_range

_INPUTS = {
    "segmenter": ("image", "segments"),
    "hierarchy": ("image", "superpixels"),
    "features": ("image", "tree"),
}


class GraphMaker:
    """A choice of stages, looked up and checked once. It pickles with any plug-in's code."""

    def __init__(
        self,
        segments: int = 20,
        features: str = "rich",
        segmenter: str = "slic",
        hierarchy: str = "area",
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        check_range("segments", segments, 1, MAX_SEGMENTS)
        self.segments = segments
        self._segmenter = _Step("segmenter", SEGMENTERS[segmenter])
        self._hierarchy = _Step("hierarchy", HIERARCHIES[hierarchy])
        self._features = [_Step("features", stage) for stage in _feature_sets(features)]
        self._steps = [self._segmenter, self._hierarchy, *self._features]
        self.columns = _columns_of([step.stage for step in self._features])
        settings = {key: p for step in self._steps for key, p in step.settings.items()}
        self.parameters = typed(parameters or {}, settings)
        """Those that were given, each as its argument's type."""
        for step in self._steps:
            step.take(self.parameters)

    @property
    def code(self) -> dict[str, str]:
        """A digest of each plug-in's code."""
        return {str(step.stage): code for step in self._steps if (code := step.stage.code)}

    def __call__(self, image: np.ndarray) -> RegionTree:
        from hiergraph.pipeline.images.neighbours import adjacent_pairs  # loads Numba

        image = _checked_image(image)
        superpixels = self._segmenter(
            partial(checked_labels, shape=image.shape[:2]), image, self.segments
        )
        leaves = int(superpixels.max()) + 1
        pairs = adjacent_pairs(superpixels, leaves)
        if leaves == 1:
            parent, altitudes = np.zeros(1, np.int32), np.zeros(1)
        else:
            parent, altitudes = self._hierarchy(
                partial(checked_tree, leaves=leaves), image, superpixels, pairs=pairs
            )

        def tree_with(x: np.ndarray) -> RegionTree:
            tree = RegionTree(x, parent, superpixels, altitudes)
            vars(tree).update(leaves=leaves, pairs=pairs)  # it need not find them again
            return tree

        bare, blocks = tree_with(np.empty((len(parent), 0), np.float32)), []
        for step in self._features:
            width = len(step.stage.details["columns"])
            check = partial(checked_features, regions=len(parent), columns=width)
            blocks.append(step(check, image, bare))
        return tree_with(np.hstack(blocks) if len(blocks) > 1 else blocks[0])


def image_to_graph(
    image: np.ndarray,
    segments: int = 20,
    features: str = "rich",
    segmenter: str = "slic",
    hierarchy: str = "area",
    parameters: Mapping[str, Any] | None = None,
) -> RegionTree:
    """Segment an H x W x 3 uint8 RGB image, and describe every region of its hierarchy.

    `segments` is the number of superpixels to aim for. `features` is names joined by "+": "paper"
    is the 104 columns of "Hierarchical Graph Convolutional Networks for Image Classification",
    "basic" five of them, and "rich" the 104 followed by 91 more. `parameters` reach the stages,
    as in `{"segmenter.compactness": 30}`.
    """
    choices = (segments, features, segmenter, hierarchy)
    maker = None if parameters else _built_in_maker(*choices)
    return (maker or GraphMaker(*choices, parameters))(image)


@lru_cache(maxsize=16)
def _built_in_maker(*choices: Any) -> GraphMaker | None:
    """Only ours are kept: a plug-in may be registered anew, as when a notebook's cell runs."""
    maker = GraphMaker(*choices)
    return None if maker.code else maker


class _Step:
    """A stage, with the values of its settings: the arguments after its first two."""

    def __init__(self, role: str, stage: Stage) -> None:
        self.stage, self._role, self._is_ours = stage, role, stage.is_ours
        if not self._is_ours:
            check_arguments(stage, _INPUTS[role])
        self._takes_pairs = role == "hierarchy" and "pairs" in list(stage.parameters)[2:]
        self._options: dict[str, Any] = {}

    @property
    def settings(self) -> dict[str, Parameter]:
        """Never kept: a default or an annotation may be code that a worker cannot import."""
        further = list(self.stage.parameters.values())[2:]
        named = {f"{self._role}.{parameter.name}": parameter for parameter in further}
        named.pop("hierarchy.pairs", None)
        return named

    def take(self, values: Mapping[str, Any]) -> None:
        for key, parameter in self.settings.items():
            if key in values:
                self._options[parameter.name] = values[key]
                if limits := self.stage.details["ranges"].get(parameter.name):
                    check_range(f"set {key}", values[key], *limits)
            elif parameter.default is Parameter.empty:
                raise HiergraphError(f"The {self.stage} needs `--set {key}=VALUE`.")

    def __call__(self, check: Callable[[Any], Result], *inputs: Any, pairs: Any = None) -> Result:
        options = {**self._options, "pairs": pairs} if self._takes_pairs else self._options
        if self._is_ours:
            return self.stage.target(*inputs, **options)
        return call_plugin(self.stage, inputs, options, check)


def _feature_sets(features: str) -> list[Stage]:
    """Each named set once. Ours nest, so the widest of them stands for the others."""
    stages = [FEATURES[name] for name in dict.fromkeys(map(str.strip, features.split("+")))]
    ours = [stage for stage in stages if stage.is_ours]
    widest = max(ours, key=lambda stage: len(stage.details["columns"]), default=None)
    return [stage for stage in stages if stage is widest or not stage.is_ours]


def _columns_of(stages: list[Stage]) -> tuple[str, ...]:
    columns = sum((stage.details["columns"] for stage in stages), ())
    if len(stages) > 1 and len(set(columns)) < len(columns):
        ((column, _),) = Counter(columns).most_common(1)
        owners = " and the ".join(str(s) for s in stages if column in s.details["columns"])
        raise HiergraphError(f"The {owners} each have a column {column!r}. Rename yours.")
    return columns


def _checked_image(image: np.ndarray) -> np.ndarray:
    image = np.array(image, order="C")  # a read-only array would be a second type to compile for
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
    return image

"""The settings that decide the content of a store of graphs."""

from dataclasses import dataclass

from hiergraph.pipeline.limits import MAX_IMAGE_SIDE, MAX_SEGMENTS, MAX_VIEWS
from hiergraph.pipeline.settings import check_choice, check_range

DEFAULT_SIZE = 224


@dataclass(frozen=True)
class GraphSettings:
    """How images become graphs."""

    segments: int = 20
    features: str = "rich"
    views: int = 2
    size: int | None = None
    """The longer side of every image. With None, only images over `DEFAULT_SIZE` are shrunk."""

    def __post_init__(self) -> None:
        check_range("segments", self.segments, 1, MAX_SEGMENTS)
        check_choice("features", self.features, ("rich", "paper"))
        check_range("views", self.views, 1, MAX_VIEWS)
        check_range("size", self.size, 1, MAX_IMAGE_SIDE)

"""The settings that decide the content of a store of clouds."""

from dataclasses import dataclass

from hiergraph.pipeline.limits import MAX_POINTS
from hiergraph.pipeline.settings import check_range


@dataclass(frozen=True)
class PointSettings:
    """How shapes become point clouds."""

    points: int = 4096

    def __post_init__(self) -> None:
        check_range("points", self.points, 1, MAX_POINTS)

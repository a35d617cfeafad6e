"""The settings that decide the content of a store of clouds."""

from dataclasses import dataclass

from hiergraph.pipeline.limits import MAX_POINTS
from hiergraph.pipeline.settings import check_choice, check_range

POINT_FEATURES = {
    "normals": ("normal_x", "normal_y", "normal_z"),
    "colour": ("red", "green", "blue"),
    "size": ("size_x", "size_y", "size_z"),
}


@dataclass(frozen=True)
class PointSettings:
    """How shapes become point clouds."""

    points: int = 4096
    features: str = ""
    """What each point carries beside its position: any of normals+colour+size."""

    def __post_init__(self) -> None:
        check_range("points", self.points, 1, MAX_POINTS)
        spelled = (self.features or "").lower().replace("color", "colour")
        names = spelled.replace("+", " ").split()
        for name in names:
            check_choice("features", name, POINT_FEATURES)
        # One spelling, so that stores with the same features compare equal.
        object.__setattr__(self, "features", "+".join(f for f in POINT_FEATURES if f in names))

    @property
    def feature_names(self) -> list[str]:
        return self.features.split("+") if self.features else []

    @property
    def columns(self) -> list[str]:
        return [column for name in self.feature_names for column in POINT_FEATURES[name]]

"""The settings that decide a store's content."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.limits import MAX_IMAGE_SIDE, MAX_POINTS, MAX_SEGMENTS, MAX_VIEWS

SPLITS = ("train", "val", "test")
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


@dataclass(frozen=True)
class PointSettings:
    """How shapes become point clouds."""

    points: int = 4096

    def __post_init__(self) -> None:
        check_range("points", self.points, 1, MAX_POINTS)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise HiergraphError(f"--{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_range(name: str, value: float | None, least: float, most: float | None = None) -> None:
    """Refuse a value outside the range. None stands for an option that was left out."""
    if value is not None and not least <= value <= (value if most is None else most):
        allowed = f"at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise HiergraphError(f"--{name} must be {allowed}, not {value:,}.")


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Each setting that changed, in words."""
    return [
        f"{name} was {old.get(name)} and is now {new.get(name)}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]

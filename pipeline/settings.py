"""Checking and comparing settings."""

from collections.abc import Collection, Mapping
from typing import Any

from hiergraph.pipeline.errors import HiergraphError

SPLITS = ("train", "val", "test")
MODELNET10_CLASSES = {"bathtub", "bed", "chair", "desk", "dresser"}
MODELNET10_CLASSES |= {"monitor", "night_stand", "sofa", "table", "toilet"}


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

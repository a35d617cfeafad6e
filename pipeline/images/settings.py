"""The settings that decide the content of a store of graphs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.limits import MAX_IMAGE_SIDE, MAX_SEGMENTS, MAX_VIEWS
from hiergraph.pipeline.settings import check_range

DEFAULT_SEGMENTS = 20
DEFAULT_SIZE = 224
DEFAULT_SIZE_WITH_MASKS = 512


@dataclass(frozen=True)
class GraphSettings:
    """How images become graphs. A setting that is left at None is chosen to suit the data."""

    segments: int | None = None
    """The superpixels to aim for: 20, or with masks a number that grows with the images."""
    features: str = "rich"
    """Feature sets joined by "+". `hf:NAME` pools a Hugging Face backbone's feature maps."""
    views: int = 2
    size: int | None = None
    """The longer side of every image. With None, only a large image is shrunk."""
    mirror: bool | None = None
    """Whether odd views are mirrored. With None, only CIFAR's are."""
    segmenter: str = "slic"
    hierarchy: str = "area"
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The stages' arguments, as in `{"segmenter.compactness": 30}`."""
    rgb_bands: Sequence[int] | str | None = None
    """The three bands, counted from 1, that are segmented and drawn."""
    ignore: Sequence[int | str] | int | str | None = None
    """The mask values that are no class: numbers, `#rrggbb` colours, class names or "none"."""
    classes: Sequence[str] | str | os.PathLike[str] | None = None
    """The names of the masks' classes: a file with one on each line, or those lines."""
    turn: bool = False
    """Whether views go through the quarter turns, for images that have no way up."""

    def __post_init__(self) -> None:
        check_range("segments", self.segments, 1, MAX_SEGMENTS)
        check_range("views", self.views, 1, MAX_VIEWS)
        check_range("size", self.size, 1, MAX_IMAGE_SIDE)
        for name in ("mirror", "turn"):
            if (value := getattr(self, name)) not in (None, False, True):
                raise HiergraphError(f"{name} must be True or False, not {value!r}.")
        object.__setattr__(self, "turn", bool(self.turn))
        # Each is kept as JSON would give it back, so that a store's settings equal its build's.
        for name, tidy in (("rgb_bands", _bands), ("ignore", _words), ("classes", _lines)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, tidy(value))
        object.__setattr__(self, "parameters", dict(self.parameters or {}))


def _words(value: Any) -> list[str]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [word.strip() for item in items for word in str(item).split(",") if word.strip()]


def _bands(value: Any) -> list[int]:
    words = _words(value)
    if len(words) not in (1, 3) or not all(word.isdecimal() and int(word) for word in words):
        raise HiergraphError(
            f"--rgb-bands takes three bands counted from 1, as in 4,3,2, not {value!r}."
        )
    return [int(word) for word in words] * (3 // len(words))


def _lines(value: Any) -> list[str]:
    if isinstance(value, str | os.PathLike):
        with reading(value):
            text = Path(value).expanduser().read_text("utf-8-sig")
            if "\0" in text:
                raise ValueError("it is not UTF-8 text; save it as that")
            if not text.strip():
                raise ValueError("it is empty")
        value = text.splitlines()
    return [line.strip() for line in map(str, value) if line.strip()]

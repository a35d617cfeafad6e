"""Seeded, augmented copies of a training image."""

import threading
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np

MAX_SHIFT = 1 / 8
_of_thread = threading.local()


class View(NamedTuple):
    """The row and the column of the image that each row and column of the view shows."""

    rows: np.ndarray
    columns: np.ndarray

    def of(self, image: np.ndarray) -> np.ndarray:
        return image.take(self.rows, 0).take(self.columns, 1)


def plan_view(shape: tuple[int, int], index: int, view: int, mirror: bool) -> View:
    """View 0 is the image itself. The others are shifted, and with `mirror` odd ones are mirrored.

    A shift moves the image against SLIC's grid, so each view gets different superpixels.
    """
    height, width = shape
    if view == 0:
        return View(_shifted(height, 0), _shifted(width, 0))
    if not hasattr(_of_thread, "random"):  # making a generator costs ten times more than seeding it
        _of_thread.random = np.random.RandomState()
    _of_thread.random.seed([index, view])
    reaches = ceil(MAX_SHIFT * height), ceil(MAX_SHIFT * width)
    down, across = (_of_thread.random.randint(2 * reach + 1) - reach for reach in reaches)
    columns = _shifted(width, across)
    return View(_shifted(height, down), columns[::-1] if mirror and view % 2 else columns)


@lru_cache(1024)
def _shifted(length: int, shift: int) -> np.ndarray:
    """Places along one side. Past its end, the image is reflected."""
    padded = np.pad(np.arange(length), abs(shift), mode="symmetric")
    return padded[abs(shift) + shift :][:length]

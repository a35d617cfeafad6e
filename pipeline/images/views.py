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
    is_transposed: bool = False
    """Whether rows and columns then change places."""

    def of(self, image: np.ndarray) -> np.ndarray:
        return self.transposed(image.take(self.rows, 0).take(self.columns, 1))

    def transposed(self, image: np.ndarray) -> np.ndarray:
        """That last step alone, which also undoes itself."""
        return np.ascontiguousarray(image.swapaxes(0, 1)) if self.is_transposed else image

    def turned(self, quarters: int) -> "View":
        """Anticlockwise, as `np.rot90` turns."""
        quarters %= 4
        rows = self.rows[::-1] if quarters in (2, 3) else self.rows
        columns = self.columns[::-1] if quarters in (1, 2) else self.columns
        return View(rows, columns, quarters % 2 == 1)


def plan_view(
    shape: tuple[int, int], index: int, view: int, mirror: bool, turn: bool = False
) -> View:
    """View 0 is the image itself. The others are shifted, and go through each mirroring and turn.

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
    turns, is_mirrored = divmod(view, _sides(mirror))
    moved = View(_shifted(height, down), columns[::-1] if is_mirrored else columns)
    return moved.turned(turns * 4 // _turns(shape)) if turn else moved


def views_for_all_turns(shape: tuple[int, int], mirror: bool) -> int:
    return _turns(shape) * _sides(mirror)


def _turns(shape: tuple[int, int]) -> int:
    """Only those that keep the shape."""
    return 4 if shape[0] == shape[1] else 2


def _sides(mirror: bool) -> int:
    return 2 if mirror else 1


@lru_cache(1024)
def _shifted(length: int, shift: int) -> np.ndarray:
    """Places along one side. Past its end, the image is reflected."""
    padded = np.pad(np.arange(length), abs(shift), mode="symmetric")
    return padded[abs(shift) + shift :][:length]

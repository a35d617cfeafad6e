"""Seeded, augmented copies of a training image."""

import numpy as np

MAX_SHIFT = 1 / 8


def make_view(image: np.ndarray, index: int, view: int) -> np.ndarray:
    """View 0 is the image itself. Odd views are mirrored, and all but the first are shifted.

    A shift moves the image against SLIC's grid, so each view gets different superpixels.
    """
    if view == 0:
        return image
    height, width, _ = image.shape
    reach = np.ceil(MAX_SHIFT * np.array([height, width])).astype(int)
    top, left = np.random.RandomState([index, view]).randint(2 * reach + 1)
    padded = np.pad(image, [(reach[0],) * 2, (reach[1],) * 2, (0, 0)], mode="symmetric")
    shifted = padded[top : top + height, left : left + width]
    return shifted[:, ::-1] if view % 2 else shifted

"""The colours that the segmenters compare.

SLIC's labels can hang on the last bit, so the powers, the product and the cube roots are NumPy's,
as they are in scikit-image.
"""

from functools import lru_cache

import numpy as np

from hiergraph.pipeline.jit import kernel

RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
WHITE = (0.95047, 1.0, 1.08883)  # D65


def stretched_lab(image: np.ndarray) -> np.ndarray:
    """CIELAB, float64, of the image stretched to the full range."""
    xyz = linear_light(image.min(), image.max()).take(image) @ RGB_TO_XYZ.T
    xyz.reshape(len(image), -1)[:] /= _white_row(image.shape[1])
    lab = np.cbrt(xyz)
    _roots_to_lab(xyz.reshape(-1), lab.reshape(-1))
    return lab


@lru_cache(maxsize=1024)
def linear_light(darkest: int, brightest: int) -> np.ndarray:
    """Each sRGB level's light, once those two are stretched to black and white."""
    levels = np.arange(256) * (1 / 255)
    levels = (levels - levels[darkest]) / (levels[brightest] - levels[darkest] or 1)
    return np.where(levels > 0.04045, ((abs(levels) + 0.055) / 1.055) ** 2.4, levels / 12.92)


@lru_cache(maxsize=64)
def _white_row(width: int) -> np.ndarray:
    """NumPy divides by a long row much faster than by three numbers at a time."""
    return np.tile(WHITE, width)


@kernel
def _roots_to_lab(xyz: np.ndarray, lab: np.ndarray) -> None:
    for i in range(len(xyz)):
        root, line = lab[i], 7.787 * xyz[i] + 16 / 116
        lab[i] = root if xyz[i] > 0.008856 else line
    for pixel in range(len(xyz) // 3):
        x, y, z = lab[3 * pixel], lab[3 * pixel + 1], lab[3 * pixel + 2]
        lab[3 * pixel] = 116 * y - 16
        lab[3 * pixel + 1] = 500 * (x - y)
        lab[3 * pixel + 2] = 200 * (y - z)

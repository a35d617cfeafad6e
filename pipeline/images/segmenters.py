"""The built-in segmenters. Each returns H x W int32 labels, from 0 with no gaps.

scikit-image and SciPy are slow to import, so only the segmenters that use them import them.
"""

from collections.abc import Callable

import numpy as np

from hiergraph.pipeline.images.checks import renumbered
from hiergraph.pipeline.images.cielab import stretched_lab
from hiergraph.pipeline.images.slic import slic_labels
from hiergraph.pipeline.images.stages import register_segmenter

_SIGMAS = (0, 100)
_ATTEMPTS = 6
_NEAR_ENOUGH = 1.25
_QUICKSHIFT_STEP = 10
"""Its work for a pixel grows with a superpixel's area, so it sees them at most this wide."""


@register_segmenter("slic", compactness=(0.001, 10_000), max_num_iter=(1, 1000), sigma=_SIGMAS)
def slic(
    image: np.ndarray,
    segments: int,
    compactness: float = 10.0,
    max_num_iter: int = 10,
    sigma: float = 0.0,
    slic_zero: bool = True,
) -> np.ndarray:
    """k-means over place and colour. The arguments and the labels are scikit-image's."""
    lab = _blurred(stretched_lab(image), sigma)
    return slic_labels(lab, segments, compactness, max_num_iter, slic_zero)


@register_segmenter("watershed", compactness=(0, 10_000), sigma=_SIGMAS)
def watershed(
    image: np.ndarray, segments: int, compactness: float = 5.0, sigma: float = 0.5
) -> np.ndarray:
    """Flood the gradient from a grid. Going one cell costs as much as a slope of `compactness`."""
    from scipy import ndimage
    from skimage import segmentation

    lab = _blurred(stretched_lab(image), sigma)
    slopes = [ndimage.correlate1d(lab, [-0.5, 0, 0.5], axis) for axis in (0, 1)]
    gradient, cost = np.sqrt(np.square(slopes).sum((0, 3))), compactness / _step(image, segments)
    return renumbered(segmentation.watershed(gradient, segments, compactness=cost))


@register_segmenter("felzenszwalb", scale=(0, 1e9), sigma=_SIGMAS, min_size=(1, 1e9))
def felzenszwalb(
    image: np.ndarray,
    segments: int,
    scale: float | None = None,
    sigma: float = 0.5,
    min_size: int | None = None,
) -> np.ndarray:
    """Graph-based merging. A `scale` or `min_size` that is left out is fitted to `segments`."""
    from skimage import segmentation

    def segment(step: float) -> np.ndarray:
        fitted_scale = 4 * step if scale is None else scale
        fitted_size = min_size or round(step**2 / 4)
        return segmentation.felzenszwalb(image, fitted_scale, sigma, fitted_size)

    return _about(segments, segment, _step(image, segments))


@register_segmenter(
    "quickshift", ratio=(0, 1), kernel_size=(1, 100), max_dist=(0, 1e9), sigma=_SIGMAS
)
def quickshift(
    image: np.ndarray,
    segments: int,
    ratio: float = 0.2,
    kernel_size: float | None = None,
    max_dist: float | None = None,
    sigma: float = 0.0,
) -> np.ndarray:
    """Mode seeking. A `kernel_size` or `max_dist` that is left out is fitted to `segments`.

    With neither given, a large image is sampled on a grid, and each pixel then joins the most
    alike of the four samples round it.
    """
    from skimage import segmentation

    stride = 1
    if kernel_size is None and max_dist is None:
        stride = min(int(np.ceil(_step(image, segments) / _QUICKSHIFT_STEP)), *image.shape[:2])
    grid = (slice(stride // 2, None, stride),) * 2
    lab = _blurred(stretched_lab(image), sigma)
    sample = _blurred(lab, (stride - 1) / 2)[grid]

    def segment(step: float) -> np.ndarray:
        width = kernel_size or float(np.clip(step / 4, 1, _QUICKSHIFT_STEP))
        longest = step if max_dist is None else max_dist
        return segmentation.quickshift(sample, ratio, width, longest, convert2lab=False)

    labels = _about(segments, segment, _step(sample, segments))
    return labels if stride == 1 else renumbered(_enlarged(labels, sample, lab, stride))


def _enlarged(labels: np.ndarray, sample: np.ndarray, lab: np.ndarray, stride: int) -> np.ndarray:
    rows, columns = (
        np.clip((np.arange(side) - stride // 2) // stride + [[0], [1]], 0, samples - 1)
        for side, samples in zip(lab.shape[:2], labels.shape, strict=True)
    )
    corners = [np.ix_(down, across) for down in rows for across in columns]
    nearest = np.argmin([np.square(lab - sample[corner]).sum(2) for corner in corners], axis=0)
    return np.choose(nearest, [labels[corner] for corner in corners])


def _step(image: np.ndarray, segments: int) -> float:
    """The side of a square superpixel."""
    return (image.shape[0] * image.shape[1] / segments) ** 0.5


def _about(segments: int, segment: Callable[[float], np.ndarray], step: float) -> np.ndarray:
    """For a method that takes a size and not a count: adjust the size until the count is near."""
    attempts, too_small, too_large = [], 0.0, np.inf
    for _ in range(_ATTEMPTS):
        labels = renumbered(segment(step))
        excess = (labels.max() + 1) / segments
        attempts.append((max(excess, 1 / excess), labels))
        if attempts[-1][0] <= _NEAR_ENOUGH:
            break
        too_small, too_large = (step, too_large) if excess > 1 else (too_small, step)
        step *= excess**0.5
        if not too_small < step < too_large:
            step = (too_small * too_large) ** 0.5
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _blurred(lab: np.ndarray, sigma: float) -> np.ndarray:
    if not sigma:
        return lab
    from scipy import ndimage

    # scikit-image's SLIC blurs along a depth of one too, which changes the rounding.
    return ndimage.gaussian_filter(lab[None], (sigma, sigma, sigma, 0))[0]

"""The built-in segmenters. Each returns H x W int32 labels, from 0 with no gaps."""

import numpy as np

from hiergraph.pipeline.images.stages import register_segmenter


@register_segmenter("slic", compactness=(0.001, 10_000))
def slic(image: np.ndarray, segments: int, compactness: float = 10.0) -> np.ndarray:
    from skimage import segmentation

    return segmentation.slic(image, segments, compactness, slic_zero=True).astype(np.int32) - 1

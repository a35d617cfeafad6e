"""How format 1 read an image. Its runs were trained on these pixels, so they are given the same."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.images.decoding import Content, Decoder, Raster, open_image


def decode_as_released(content: Content) -> Raster:
    """The first page, whole, with each image brought to 8 bits on its own."""
    if not isinstance(content, str | os.PathLike | Image.Image):
        raster = Decoder(bands=3)(content)
        with reading(raster.name):
            return Raster(
                _to_uint8(raster.values), raster.shape, alpha=raster.alpha, source=content
            )
    with reading(getattr(content, "filename", content)), warnings.catch_warnings(action="ignore"):
        if isinstance(content, Image.Image):
            image = ImageOps.exif_transpose(content)
        else:
            with Path(content).expanduser().open("rb") as file:
                image = ImageOps.exif_transpose(open_image(file))
        if image.mode == "F" or image.mode.startswith("I"):
            image = Image.fromarray(_to_uint8(np.asarray(image)))
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return Raster(np.asarray(image), image.size[::-1], alpha=image.mode == "RGBA", source=content)


def _to_uint8(values: np.ndarray) -> np.ndarray:
    """16-bit values keep their high byte. Others must lie in 0 to 1, or in 0 to 255."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "u" and values.itemsize == 2:
        return (values >> 8).astype(np.uint8)
    least, most = values.min(), values.max()
    if not 0 <= least <= most <= 255:
        raise ValueError(f"its pixels run from {least} to {most}; save them as 8 or 16 bits")
    is_fraction = values.dtype.kind in "fb" and most <= 1
    return np.rint(values * 255 if is_fraction else values).astype(np.uint8)

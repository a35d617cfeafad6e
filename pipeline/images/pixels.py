"""Files and arrays to upright 8-bit RGB pixels of the right size."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.limits import MAX_FILE_PIXELS

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")


def read_image(path: Path) -> np.ndarray:
    """H x W x 3 uint8, turned as its EXIF tag says."""
    with reading(path), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        try:
            image = Image.open(file, formats=_FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError(f"it is none of {', '.join(_FORMATS)}") from None
        if image.width * image.height > MAX_FILE_PIXELS:
            raise ValueError(
                f"{image.width} x {image.height} is over the limit of {MAX_FILE_PIXELS:,} pixels"
            )
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)


def to_rgb(image: Image.Image | np.ndarray) -> np.ndarray:
    """Any Pillow image, or uint8 array of 1 to 4 channels. Transparency is laid over white."""
    if isinstance(image, np.ndarray):
        if image.ndim == 3 and image.shape[2] == 3:
            return image
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's own conversion clips at 255
        image = Image.fromarray(to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def to_uint8(values: np.ndarray) -> np.ndarray:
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


def resize(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if image.shape[:2] == shape:
        return image
    picture = Image.fromarray(image)
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BICUBIC, reducing_gap=3))

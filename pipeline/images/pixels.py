"""Decoded values to what is segmented and measured: 8-bit RGB, and any further bands."""

from dataclasses import dataclass, field

import numpy as np
import xxhash
from PIL import Image

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.images.decoding import Raster, Shape
from hiergraph.pipeline.images.ranges import Range, usual_range


@dataclass(frozen=True)
class PixelFormat:
    """How all of a store's images are read. Grey and colour images both count as three bands."""

    bands: int = 3
    rgb_bands: list[int] = field(default_factory=lambda: [1, 2, 3])
    ranges: list[Range] | None = None
    """Each band's, for images of more than 8 bits. None if no training image has more."""
    released: bool = False
    """Whether files are read as they were for format 1."""

    @property
    def measures_bands(self) -> bool:
        """Whether the RGB image leaves a band out, or is no colour image at all."""
        return self.bands != 3 or len(set(self.rgb_bands)) < 3

    def prepare(self, raster: Raster, shape: Shape) -> tuple[np.ndarray, np.ndarray | None]:
        """The RGB image at this shape and, if `measures_bands`, all bands as floats of 0 to 256."""
        values, alpha = raster.values, None
        if self.bands == 3 and raster.alpha:
            values, alpha = values[..., :-1], values[..., -1]
        with reading(raster.name):
            if (found := values.shape[2]) != self.bands and (found, self.bands) != (1, 3):
                raise ValueError(f"it has {_count(found)}, and should have {_count(self.bands)}")
            is_deep = values.dtype != np.uint8
            ranges = self.ranges or [usual_range(values)] * self.bands if is_deep else []

        def band(at: int) -> np.ndarray:
            plane = values[..., min(at, found - 1)]
            return _scaled(plane, *ranges[at]) if is_deep else plane

        if is_deep or found != 3 or self.rgb_bands != [1, 2, 3]:
            rgb = np.dstack([band(at - 1).astype(np.uint8) for at in self.rgb_bands])
        else:
            rgb = values
        rgb = resize(rgb if alpha is None else _over_white(rgb, alpha), shape)
        if not self.measures_bands:
            return rgb, None
        planes = [resize(band(at).astype(np.float32), shape) for at in range(self.bands)]
        return rgb, np.dstack(planes)


def opaque_value(dtype: np.dtype) -> float:
    return 1 if dtype.kind == "f" else 65535 if dtype == np.uint16 else 255


def resize(image: np.ndarray, shape: Shape) -> np.ndarray:
    if image.shape[:2] == shape:
        return image
    picture = Image.fromarray(image)
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BICUBIC, reducing_gap=3))


def key_of_values(raster: Raster) -> int:
    """A 64-bit key that depends on the values alone, not on the type or format that holds them."""
    values = raster.values
    if raster.alpha and (values[..., -1] == opaque_value(values.dtype)).all():
        values = values[..., :-1]
    if values.shape[2] == 1:
        values = values.repeat(3, axis=2)
    if values.dtype != np.uint8:
        with np.errstate(invalid="ignore", over="ignore"):
            as_bytes = values.astype(np.uint8)
            values = as_bytes if (as_bytes == values).all() else values.astype(np.float32)
    digest = xxhash.xxh3_64(str(values.shape).encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.intdigest()


def _count(bands: int) -> str:
    return {1: "1 band", 3: "3 bands (or 1, if grey)"}.get(bands, f"{bands} bands")


def _scaled(plane: np.ndarray, low: float, high: float) -> np.ndarray:
    """Floats from 0 to just under 256. What lies outside the range is clipped, and NaN is 0."""
    scaled = (plane.astype(np.float64).clip(low, high) - low) * (256 / (high - low))
    return np.minimum(np.fmax(scaled, 0), 255.999)


def _over_white(rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    if alpha.dtype != np.uint8:
        alpha = _scaled(alpha, 0, opaque_value(alpha.dtype)).astype(np.uint8)
    image = Image.fromarray(np.dstack([rgb, alpha]))
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image).convert("RGB"))

"""Files, Pillow images and arrays to upright values, with every band and bit that they hold."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.limits import MAX_FILE_PIXELS

MAX_BANDS = 1024
MAX_FILE_VALUES = 4 * MAX_FILE_PIXELS
# Pillow gives EPS to Ghostscript, WMF to Windows, and an IPTC file's content to any reader. It
# only recognises the others.
_NEVER_READ = ("EPS", "WMF", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG")
# Their further frames are a camera's previews and depth maps, or the layers of the first.
_ONE_PICTURE = ("MPO", "PSD")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

Shape = tuple[int, int]
Content = str | os.PathLike[str] | Image.Image | np.ndarray


@dataclass(frozen=True)
class Raster:
    """A decoded image."""

    values: np.ndarray
    """H x W x bands, of the file's own type."""
    shape: Shape
    """The upright image's height and width. `values` is smaller if it was decoded in draft."""
    format: str = "array"
    alpha: bool = False
    """Whether the last band may be transparency."""
    palette: np.ndarray | None = None
    """If there is one, `values` are places in it."""
    source: Content | None = None

    @property
    def name(self) -> str:
        return _name_of(self.source)

    @property
    def is_draft(self) -> bool:
        return self.values.shape[:2] != self.shape


@dataclass(frozen=True)
class Decoder:
    shape_for: Callable[[int, int], Shape] | None = None
    """The shape that an image will be resized to. With it, a large JPEG is decoded in draft."""
    bands: int | None = None
    """How many bands to expect, which tells H x W x C from C x H x W."""
    pages_are_bands: bool = False
    keeps_palette: bool = False

    def __call__(self, content: Content) -> Raster:
        with reading(_name_of(content)):
            if isinstance(content, str | os.PathLike):
                with Path(content).expanduser().open("rb") as file:
                    raster = self._from_file(file)
            elif isinstance(content, Image.Image):
                raster = self._as_its_file(content) or self._from_pillow(content.copy())
            else:
                raster = self._from_array(np.asarray(content))
        return replace(raster, source=content)

    def _from_array(self, values: np.ndarray) -> Raster:
        if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
            raise ValueError(
                f"it is {values.dtype} of shape {values.shape}, not numbers of shape H x W, "
                "H x W x C or C x H x W"
            )
        if values.ndim == 3 and _bands_come_first(values.shape, self.bands):
            values = values.transpose(1, 2, 0)
        raster = _raster(values, "array")
        return replace(raster, alpha=True) if raster.values.shape[2] in (2, 4) else raster

    def _from_file(self, file: IO[bytes]) -> Raster:
        file.seek(0)
        start = file.read(6)
        file.seek(0)
        if start == np.lib.format.MAGIC_PREFIX:
            return self._from_array(np.load(file, allow_pickle=False))
        if start.startswith(_TIFF_MARKS):
            from hiergraph.pipeline.images.tiff import read_tiff

            if found := read_tiff(file, self.pages_are_bands, check_size):
                return _raster(_upright(found.values, found.orientation), "TIFF", found.alpha)
        with warnings.catch_warnings(action="ignore"):
            image = open_image(file)
            frames = getattr(image, "n_frames", 1)
            if frames > 1 and image.format not in ("TIFF", *_ONE_PICTURE):
                raise ValueError(f"it has {frames} frames; save the one that you want on its own")
            if (deep := _deep_colour(image, file)) is not None:
                values = _upright(deep, _orientation(image))
                return _raster(values, str(image.format), values.shape[2] in (2, 4))
            if image.format not in ("JPEG", "MPO") or not self.shape_for:
                return self._from_pillow(image)
            turn = -1 if _orientation(image) in (5, 6, 7, 8) else 1
            height, width = (image.height, image.width)[::turn]
            # Twice the final size leaves enough for the resampling filter, as in `thumbnail`.
            draft_width, draft_height = 2 * np.array(self.shape_for(height, width))[::-turn]
            image.draft(None, (draft_width, draft_height))
            return replace(self._from_pillow(image), shape=(height, width))

    def _as_its_file(self, image: Any) -> Raster | None:
        """An image that is still as Pillow opened it is read from its file, to give the same."""
        if getattr(image, "tile", None) and image.fp and not image.tell():
            return self._from_file(image.fp)
        with suppress(OSError, ValueError), open(getattr(image, "filename", ""), "rb") as file:
            opened = open_image(file)
            if opened.tobytes() == image.tobytes() and opened.size == image.size:
                return self._from_file(file)
        return None

    def _from_pillow(self, image: Image.Image) -> Raster:
        kind = image.format or "Pillow"
        ImageOps.exif_transpose(image, in_place=True)
        if self.keeps_palette and image.mode == "P":
            palette, colours = np.zeros((256, 3), np.uint8), image.getpalette() or []
            palette.flat[: len(colours)] = colours
            return replace(_raster(np.asarray(image), kind), palette=palette)
        if image.mode == "F" or image.mode.startswith("I"):  # converting would clip at 255
            return _raster(np.asarray(image), kind)
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        values = np.asarray(image if image.mode == mode else image.convert(mode))
        return _raster(values, kind, mode == "RGBA")


def open_image(file: IO[bytes]) -> Image.Image:
    """Pillow's reading of the header, in any format that it decodes by itself."""
    file.seek(0)
    try:
        image = Image.open(file, formats=_formats())
    except Image.UnidentifiedImageError:
        raise ValueError(
            "it is damaged, or in no format that Pillow decodes; save it as PNG, JPEG or TIFF"
        ) from None
    check_size(image.height, image.width)
    return image


def check_size(height: int, width: int, bands: int = 1) -> None:
    if height * width > MAX_FILE_PIXELS:
        raise ValueError(f"{width} x {height} is over the limit of {MAX_FILE_PIXELS:,} pixels")
    if bands > MAX_BANDS or height * width * bands > MAX_FILE_VALUES:
        raise ValueError(
            f"{bands:,} bands of {width} x {height} are over the limit of {MAX_BANDS:,} bands "
            f"and {MAX_FILE_VALUES:,} values"
        )


def readable_suffixes() -> frozenset[str]:
    found = Image.registered_extensions()
    return frozenset(suffix for suffix, kind in found.items() if kind in _formats())


@cache
def _formats() -> tuple[str, ...]:
    Image.preinit()  # the common ones, so that they are tried first
    Image.init()
    return tuple(kind for kind in Image.ID if kind not in _NEVER_READ)


def _name_of(content: Content | None) -> str:
    if isinstance(content, str | os.PathLike):
        return os.fspath(content)
    return getattr(content, "filename", None) or "the image"


def _raster(values: np.ndarray, kind: str, alpha: bool = False) -> Raster:
    values = np.atleast_3d(values)
    check_size(*values.shape)
    if values.dtype == bool:
        values = values * np.uint8(255)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return Raster(values, (values.shape[0], values.shape[1]), kind, alpha)


def _bands_come_first(shape: tuple[int, ...], bands: int | None) -> bool:
    first, middle, last = shape
    if bands in (first, last):
        return last != bands
    if min(first, last) > 4 and (first == middle) != (middle == last):  # a square, many bands deep
        return middle == last
    return last > 4 and first < last


def _deep_colour(image: Any, file: IO[bytes]) -> np.ndarray | None:
    """The values of a colour image of more than 8 bits, which Pillow would cut to 8."""
    if image.mode not in ("RGB", "RGBA", "LA") or not getattr(image, "tile", None):
        return None
    codec, _, offset, arguments = image.tile[0]
    if codec == "ppm" and arguments[-1] > 255:
        file.seek(offset)
        raw = file.read(6 * image.width * image.height)
        return np.frombuffer(raw, ">u2").reshape(image.height, image.width, 3)
    if image.format == "JPEG2000" or (image.format == "PNG" and ";16" in str(arguments)):
        import imagecodecs

        file.seek(0)
        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
        values = decode(file.read())
        return values if values.itemsize > 1 else None
    return None


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """EXIF's eight orientations, for values that Pillow did not decode."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values

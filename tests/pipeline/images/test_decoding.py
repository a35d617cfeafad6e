import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from hiergraph.pipeline import GraphSettings, HiergraphError
from hiergraph.pipeline.images import decoding
from hiergraph.pipeline.images.decoding import Decoder, readable_suffixes
from hiergraph.pipeline.images.encoder import GraphEncoder
from tests.generated import picture
from tests.pipeline.images.helpers import fitted, pixels_of, write

COLOUR = picture(1, shape=(20, 28)) // 64 * 64
GREY = COLOUR[..., :1].repeat(3, 2)
DEEP = np.random.default_rng(0).integers(4096, size=(20, 28, 6), dtype=np.uint16)


@pytest.fixture
def encoder():
    return GraphEncoder(GraphSettings())


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("expected", "image", "name", "options"),
    [
        *((COLOUR, Image.fromarray(COLOUR), f"a.{s}", {}) for s in ("bmp", "ppm", "tga", "jp2")),
        (COLOUR, Image.fromarray(COLOUR), "a.webp", {"lossless": True}),
        (COLOUR, Image.fromarray(COLOUR), "a.tif", {"compression": "tiff_lzw"}),
        (COLOUR, Image.fromarray(COLOUR), "really-a-png.jpg", {"format": "PNG"}),
        (COLOUR, Image.fromarray(COLOUR).quantize(), "a.png", {}),
        (COLOUR, Image.fromarray(COLOUR).quantize(), "a.tif", {}),
        (COLOUR, Image.fromarray(COLOUR).convert("RGBA"), "a.png", {}),
        (COLOUR, Image.fromarray(COLOUR).convert("RGBA"), "a.tif", {}),
        (COLOUR, Image.fromarray(COLOUR).convert("CMYK"), "a.tiff", {}),
        (COLOUR, Image.fromarray(np.rot90(COLOUR)), "a.png", {"exif": turned(6)}),
        (COLOUR, Image.fromarray(np.rot90(COLOUR)), "a.tiff", {"exif": turned(6)}),
        (GREY, Image.fromarray(GREY[..., 0]), "a.png", {}),
        (GREY, Image.fromarray(GREY[..., 0]).convert("LA"), "a.png", {}),
        (GREY, Image.fromarray(GREY[..., 0] * np.uint16(257)), "a.png", {}),
        (GREY, Image.fromarray(GREY[..., 0] * np.uint16(257)), "a.tiff", {}),
        (GREY, Image.fromarray(GREY[..., 0] / np.float32(255)), "a.tiff", {}),
        (GREY * 0 + 255, Image.new("RGBA", (28, 20), (9, 9, 9, 0)), "a.png", {}),
    ],
)
def test_a_file_and_its_pillow_image_give_the_pixels(
    tmp_path, encoder, expected, image, name, options
):
    image.save(tmp_path / name, **options)
    assert (tmp_path / name).suffix in readable_suffixes()
    np.testing.assert_array_equal(pixels_of(encoder, tmp_path / name), expected)
    with Image.open(tmp_path / name) as opened:
        np.testing.assert_array_equal(pixels_of(encoder, opened), expected)
        np.testing.assert_array_equal(pixels_of(encoder, opened.copy()), expected)
        np.testing.assert_array_equal(pixels_of(encoder, opened), expected)


@pytest.mark.parametrize(
    "array",
    [COLOUR / 255, COLOUR.astype(">i8"), COLOUR.transpose(2, 0, 1), np.asfortranarray(COLOUR)],
)
def test_arrays_of_any_type_and_order(encoder, array):
    np.testing.assert_array_equal(encoder.encode(array).image, COLOUR)


@pytest.mark.parametrize("shape", [(9, 9, 200), (200, 9, 9), (6, 20, 28), (20, 28, 6)])
def test_the_band_axis_is_found(shape):
    assert Decoder()(np.zeros(shape)).shape in ((9, 9), (20, 28))


@pytest.mark.parametrize(
    ("bands", "save"),
    [
        (3, lambda path, x: path.write_bytes(imagecodecs.png_encode(x))),
        (3, lambda path, x: path.write_bytes(imagecodecs.jpeg2k_encode(x, reversible=True))),
        (3, lambda path, x: path.write_bytes(b"P6 28 20 4095\n" + x.astype(">u2").tobytes())),
        (3, lambda path, x: tifffile.imwrite(path, x, photometric="rgb", byteorder=">")),
        (6, lambda path, x: tifffile.imwrite(path, x)),
        (6, lambda path, x: tifffile.imwrite(path, x, planarconfig="contig", compression="lzw")),
        (6, lambda path, x: tifffile.imwrite(path, x.transpose(2, 0, 1), planarconfig="separate")),
        (6, lambda path, x: tifffile.imwrite(path, x.transpose(2, 0, 1), imagej=True)),
    ],
)
def test_every_bit_and_band_is_read(tmp_path, bands, save):
    values = DEEP[..., :bands].copy()
    save(tmp_path / "image", values)
    np.testing.assert_array_equal(Decoder()(tmp_path / "image").values, values)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_images_are_turned_as_pillow_turns_others(tmp_path, orientation):
    tag = (0x0112, "H", 1, orientation)
    (path,) = write(tmp_path, [COLOUR.astype(np.uint16)], ".tif", extratags=[tag])
    image = Image.fromarray(COLOUR)
    image.info["exif"] = turned(orientation).tobytes()
    np.testing.assert_array_equal(Decoder()(path).values, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png", ".webp"])
def test_pages_and_frames_are_not_dropped(tmp_path, encoder, suffix):
    first, *others = (Image.fromarray(picture(seed)) for seed in range(5))
    (path,) = write(tmp_path, [first], suffix, save_all=True, append_images=others)
    with pytest.raises(HiergraphError, match=rf"0\{suffix}: it has 5 (pages|frames)"):
        encoder.encode(path)


def test_pages_are_bands_on_request(tmp_path):
    paths = write(tmp_path, [DEEP.transpose(2, 0, 1)], ".tif")
    np.testing.assert_array_equal(fitted(paths, rgb_bands="4,3,2").decode(paths[0]).values, DEEP)


def test_a_pyramid_is_one_image(tmp_path, encoder):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for step in (1, 2, 4):
            tiff.write(COLOUR[::step, ::step])
    np.testing.assert_array_equal(pixels_of(encoder, tmp_path / "a.tif"), COLOUR)


def test_postscript_is_never_run(tmp_path, encoder):
    Image.fromarray(COLOUR).save(tmp_path / "a.png", "EPS")
    with pytest.raises(HiergraphError, match=r"a\.png.*no format"):
        encoder.encode(tmp_path / "a.png")
    assert ".eps" not in readable_suffixes()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_too_many_pixels(tmp_path, monkeypatch, encoder, suffix):
    monkeypatch.setattr(decoding, "MAX_FILE_PIXELS", 500)
    with pytest.raises(HiergraphError, match=rf"0\{suffix}.*limit of 500"):
        encoder.encode(write(tmp_path, [DEEP[..., 0]], suffix)[0])


def test_a_large_jpeg_is_drafted_however_it_is_given(tmp_path):
    encoder = GraphEncoder(GraphSettings(size=32))
    (path,) = write(tmp_path, [picture(0, shape=(300, 600))], ".jpg", exif=turned(6))
    raster = encoder.decode(path)
    assert (raster.shape, raster.values.shape) == ((600, 300), (75, 38, 3))
    pixels = pixels_of(encoder, path)
    with Image.open(path) as opened, Image.open(io.BytesIO(path.read_bytes())) as in_memory:
        whole = ImageOps.exif_transpose(opened)
        for image in (opened, in_memory):
            np.testing.assert_array_equal(pixels_of(encoder, image), pixels)
        assert abs(pixels_of(encoder, whole) - pixels.astype(int)).mean() < 2
        assert encoder.content_key(raster) == encoder.content_key(whole)
        opened.paste(0, (0, 0, 600, 300))
        assert not pixels_of(encoder, opened).any()


def test_a_jpeg_is_keyed_whole_only_if_a_twin_in_another_format_may_exist(tmp_path):
    (jpeg,) = write(tmp_path, [picture(0, shape=(300, 600))], ".jpg")
    with Image.open(jpeg) as opened:
        (twin,) = write(tmp_path, [opened.copy()])
    for files in ([jpeg], [jpeg, twin]):
        encoder = fitted(files, size=32)
        keys = [encoder.content_key(content) for content in (jpeg, encoder.decode(jpeg), twin)]
        assert keys[0] == keys[1]
        assert (keys[0] == keys[2]) == (twin in files)


def test_a_key_depends_on_the_pixels_alone(tmp_path, encoder):
    grey = GREY[..., 0]
    twins = [*write(tmp_path, [grey, GREY], ".bmp"), Image.fromarray(GREY).convert("RGBA")]
    twins += [*write(tmp_path, [grey.astype(np.int16)], ".tif"), GREY.transpose(2, 0, 1)]
    assert len({encoder.content_key(twin) for twin in twins}) == 1
    last_band_differs = np.dstack([DEEP[..., :5], DEEP[..., 0]])
    others = [grey, grey.reshape(28, 20), COLOUR, grey + np.uint16(256), DEEP, last_band_differs]
    assert len({encoder.content_key(other) for other in others}) == len(others)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hiergraph.pipeline import GraphSettings, HiergraphError
from hiergraph.pipeline.images.bands import band_features
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.images.stored import expand
from hiergraph.pipeline.images.views import plan_view
from hiergraph.pipeline.sources.samples import TEST, TRAIN
from tests.generated import picture
from tests.pipeline.images.helpers import fitted, packed, pixels_of, samples_of, write

COLOURS = np.array([picture(seed, (250, 5, 120)) for seed in range(8)])
GREYS = COLOURS[..., 0]


@pytest.mark.parametrize("images", [COLOURS, GREYS], ids=["colour", "grey"])
@pytest.mark.parametrize("factor", [*map(np.uint16, (1, 4, 16, 257)), np.float32(1 / 255)])
def test_a_deep_copy_gives_the_8_bit_images(tmp_path, images, factor):
    images = images.copy()
    images[0, :4, :4] = 5
    images[1] //= 4  # it must stay darker than the others
    paths = write(
        tmp_path, images * factor, ".tif", photometric="rgb" if images.ndim == 4 else None
    )
    encoder = fitted(paths)
    for path, image in zip(paths, images, strict=True):
        assert (pixels_of(encoder, path) == np.atleast_3d(image)).all()


def spoil(dtype, value, where):
    images = (GREYS.astype(int) * 8 - 1024).astype(dtype)
    images[:, *where] = value
    return images, where


HOT = ([3, 9, 20, 21, 30], [5, 17, 8, 8, 1])


@pytest.mark.parametrize(
    ("images", "spoilt"),
    [
        spoil(np.int16, 32767, HOT),
        spoil(np.int16, [9000, 12000, 20000, 25000, -30000], HOT),
        spoil(np.int16, -9999, np.s_[:20, :]),
        spoil(np.float32, np.nan, np.s_[:20, :]),
        spoil(np.float32, np.inf, np.s_[:9, :]),
        spoil(np.float32, np.finfo(np.float32).min, np.s_[:, :9]),
        spoil(np.float64, [[-9999] * 8 + [65535] * 8], np.s_[:, :16]),
    ],
)
def test_hot_pixels_and_no_data_do_not_flatten_the_rest(tmp_path, images, spoilt):
    paths = write(tmp_path, images, ".tif")
    encoder = fitted(paths)
    valid = np.ones((32, 32), bool)
    valid[spoilt] = False
    found = np.array([pixels_of(encoder, path)[valid, 0] for path in paths])
    assert np.ptp(found) > 240
    assert np.corrcoef(found.ravel(), GREYS[:, valid].ravel())[0, 1] > 0.999


def test_rare_bright_spots_keep_their_brightness(tmp_path):
    images = np.random.default_rng(0).normal(100, 5, (8, 64, 64)).astype(np.uint16)
    images[:, 10:14, 10:14] += np.arange(1, 9, dtype=np.uint16)[:, None, None] * 400
    paths = write(tmp_path, images)
    encoder = fitted(paths)
    assert (np.diff([int(pixels_of(encoder, path)[12, 12, 0]) for path in paths]) > 15).all()


def test_the_range_comes_from_training_images_and_serves_new_ones(tmp_path):
    paths = write(tmp_path, [*GREYS.astype(np.int16) - 1000, GREYS[0] * np.int16(99)], ".tif")
    encoder = fitted(paths, splits=[TRAIN] * 8 + [TEST])
    assert encoder.pixel_format == fitted(paths[:8]).pixel_format
    arrays, manifest = packed(encoder, paths)
    again = GraphEncoder.like(manifest)
    np.testing.assert_array_equal(
        again.encode(paths[0]).image.reshape(-1, 3), arrays["image"][:1024]
    )
    assert again.fitted(samples_of(paths[8:])).pixel_format == encoder.pixel_format


def test_values_with_no_range_to_go_by_are_refused():
    encoder, signed = GraphEncoder(GraphSettings()), GREYS[0] - 500.0
    with pytest.raises(HiergraphError, match="run from -4"):
        encoder.encode(signed)
    assert np.ptp(encoder.fitted_to(signed).encode(signed).image) > 240


def test_every_band_gives_features_and_three_are_segmented(tmp_path):
    images = np.concatenate([COLOURS, COLOURS[::-1]], axis=3) * np.float32([1, 1, 1, 1, 1, 1e-4])
    images[1] = images[0]
    images[1, ..., 5] *= 0.5
    paths = write(tmp_path, images, ".tif", planarconfig="contig", photometric="minisblack")
    encoder = fitted(paths, rgb_bands="4,3,2")
    assert (pixels_of(encoder, paths[0]) == images[0][..., [3, 2, 1]]).all()
    arrays, manifest = packed(encoder, paths[:2])
    first, second = np.split(expand(arrays, manifest)["x"], 2)
    differing = np.array(manifest["columns"])[abs(first - second).max(0) > 1]
    assert differing.tolist() == ["band_6_mean", "band_6_spread", "band_6_gradient"]
    with pytest.raises(HiergraphError, match=r"it has 3 bands.*should have 6"):
        encoder.encode(COLOURS[0])
    with pytest.raises(HiergraphError, match="band 7, and the images have 6"):
        fitted(paths, rgb_bands=[7, 1, 1])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_fourth_band_is_told_from_transparency(tmp_path, suffix):
    for fourth, bands in ((GREYS[::-1], 4), ((GREYS > 100) * np.uint8(255), 3)):
        paths = write(tmp_path, np.concatenate([COLOURS, fourth[..., None]], axis=3), suffix)
        encoder = fitted(paths)
        assert encoder.pixel_format.bands == bands
        expected = COLOURS[0] if bands == 4 else np.where(fourth[0, ..., None], COLOURS[0], 255)
        np.testing.assert_array_equal(pixels_of(encoder, paths[0]), expected)


@given(st.integers(0, 999), st.integers(1, 5))
def test_band_features_are_region_statistics(seed, count):
    tree = GraphEncoder(GraphSettings(6, "basic")).encode(picture(seed, shape=(12, 17))).tree
    bands = np.random.default_rng(seed).uniform(0, 256, (12, 17, count)).astype(np.float32)
    edged = np.pad(bands, [(1, 1), (1, 1), (0, 0)], "edge")
    gradient = np.hypot(edged[1:-1, 2:] - edged[1:-1, :-2], edged[2:, 1:-1] - edged[:-2, 1:-1])
    masks = map(tree.mask, range(len(tree.parent)))
    expected = [[*bands[m].mean(0), *bands[m].std(0), *gradient[m].mean(0)] for m in masks]
    np.testing.assert_allclose(band_features(bands, tree), expected, rtol=1e-4, atol=1e-3)


@given(
    st.integers(1, 40), st.integers(1, 40), st.integers(0, 10**6), st.integers(1, 4), st.booleans()
)
def test_a_view_is_a_seeded_shift(height, width, index, view, mirror):
    image = np.arange(height * width).reshape(height, width)
    reach = np.ceil(np.array([height, width]) / 8).astype(int)
    top, left = np.random.RandomState([index, view]).randint(2 * reach + 1)
    shifted = np.pad(image, reach[:, None], "symmetric")[top : top + height, left : left + width]
    expected = shifted[:, ::-1] if mirror and view % 2 else shifted
    np.testing.assert_array_equal(plan_view(image.shape, index, view, mirror).of(image), expected)


@given(st.sampled_from([(9, 9), (9, 12)]), st.integers(0, 17), st.booleans())
def test_turned_views_go_through_the_turns_that_keep_the_shape(shape, view, mirror):
    image = picture(view, shape=shape)
    quarters = (view // 2 if mirror else view) * (1 if shape == (9, 9) else 2)
    plain, turned = (
        GraphEncoder(GraphSettings(4, "basic", mirror=mirror, turn=turn)).encode(image, 3, view)
        for turn in (False, True)
    )
    np.testing.assert_array_equal(turned.image, np.rot90(plain.image, quarters))


@pytest.mark.parametrize(
    ("size", "mirror", "needed"), [((8, 8), False, 4), ((8, 8), True, 8), ((8, 9), True, 4)]
)
def test_a_build_says_how_many_views_all_the_turns_take(tmp_path, size, mirror, needed):
    samples = samples_of(write(tmp_path, [Image.new("L", size)]))
    (too_few,), enough = (
        GraphEncoder(GraphSettings(views=views, mirror=mirror, turn=True)).fitted(samples).notices
        for views in (needed - 1, needed)
    )
    assert too_few.endswith(f"--views {needed}.")
    assert not enough


@pytest.mark.parametrize("given", [{"turn": 4}, {"turn": "no"}, {"mirror": "no"}])
def test_mirror_and_turn_are_true_or_false(given):
    with pytest.raises(HiergraphError, match="True or False"):
        GraphSettings(**given)


@pytest.mark.parametrize(
    ("benchmark", "asked", "mirrored"),
    [(None, None, False), (None, True, True), ("cifar100", None, True), ("cifar10", False, False)],
)
def test_only_cifar_is_mirrored_unasked(tmp_path, benchmark, asked, mirrored):
    (path,) = write(tmp_path, [Image.linear_gradient("L").rotate(90).resize((32, 32))])
    samples = samples_of([path], benchmark=benchmark)
    image = GraphEncoder(GraphSettings(mirror=asked)).fitted(samples).encode(path, 0, 1).image
    assert (image[16, 8, 0] > image[16, 24, 0]) == mirrored


def test_a_few_dim_deep_images_among_8_bit_ones_keep_their_contrast(tmp_path):
    dim = COLOURS[:2] // 4 + 20
    deep = write(tmp_path / "deep", dim * np.uint16(16), ".tif", photometric="rgb")
    encoder = fitted([*write(tmp_path / "plain", COLOURS), *deep])
    np.testing.assert_array_equal(pixels_of(encoder, deep[0]), dim[0])

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.feature import local_binary_pattern

from hiergraph.pipeline import COLUMNS, HiergraphError, image_to_graph
from hiergraph.pipeline.images.features.patterns import binary_patterns
from hiergraph.pipeline.images.features.shape import moment_features
from hiergraph.pipeline.scaling import Scaling, log_sums
from tests.generated import picture
from tests.oracles.regions import plain_graph, plain_rich_columns, plain_tree, region_masks

ORIENTATION = COLUMNS["paper"].index("outline_orientation")


@st.composite
def images(draw, largest=28):
    """Smooth or noisy, with few grey levels or many, so that ties and repeats are common."""
    seed, shape = draw(st.integers(0, 999)), draw(st.tuples(*[st.integers(1, largest)] * 2))
    noise = np.random.default_rng(seed).integers(
        draw(st.sampled_from([1, 8, 36])), size=(*shape, 3)
    )
    step = draw(st.sampled_from([1, 32]))
    return ((picture(seed, shape=shape) + noise) // step * step).astype(np.uint8)


@given(images(48), st.integers(1, 80))
def test_tree_is_the_plain_one(image, segments):
    tree = image_to_graph(image, segments)
    superpixels, parent, _ = plain_tree(image, segments)
    np.testing.assert_array_equal(tree.superpixels, superpixels)
    np.testing.assert_array_equal(tree.parent, parent)


@settings(max_examples=12)
@given(images(), st.integers(1, 7))
@example(np.full((12, 12, 3), 77, np.uint8), 4)
@example(picture(0), 1)
@example(picture(0, shape=(1, 1)), 20)
def test_paper_columns_are_the_plain_ones(image, segments):
    ours, plain = image_to_graph(image, segments, "paper").x, plain_graph(image, segments)[0]
    # Rounding in the plain version picks the sign of an upright or a diagonal axis.
    for x in (ours, plain):
        ties = np.isclose(abs(x[:, [ORIENTATION]]), [np.pi / 2, np.pi / 4]).any(1)
        x[ties, ORIENTATION] = abs(x[ties, ORIENTATION])
    np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-6)


@given(images(), st.integers(1, 12))
def test_rich_columns_follow_the_paper_ones(image, segments):
    tree = image_to_graph(image, segments, "rich")
    assert tree.x.shape == (len(tree.parent), len(set(COLUMNS["rich"])))
    np.testing.assert_array_equal(tree.x[:, :104], image_to_graph(image, segments, "paper").x)
    masks = region_masks(tree.superpixels, tree.parent)
    np.testing.assert_allclose(tree.x[:, 104:], plain_rich_columns(image, masks), 1e-4, 1e-4)
    np.testing.assert_array_equal([tree.mask(region) for region in range(len(masks))], masks)


@given(images(64))
def test_binary_patterns_are_scikit_images(image):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    np.testing.assert_array_equal(
        binary_patterns(grey), local_binary_pattern(grey, 24, 3, "uniform")
    )


@pytest.mark.parametrize("flip", [slice(None), slice(None, None, -1)])
def test_an_outline_with_equal_axes_has_the_authors_orientation(flip):
    ys, xs = np.arange(3), np.arange(3)[flip].copy()
    _, orientation = moment_features(ys, xs, np.empty(7))
    assert orientation == (-np.pi / 4 if xs[0] == 0 else np.pi / 4)


def test_reference_graphs_are_reproduced(reference):
    trees = [image_to_graph(image, features="paper") for image in reference["images"]]
    np.testing.assert_array_equal([tree.superpixels for tree in trees], reference["superpixels"])
    np.testing.assert_array_equal(np.concatenate([t.parent for t in trees]), reference["parent"])
    agree = np.isclose(np.concatenate([tree.x for tree in trees]), reference["x"], 1e-4, 1e-6)
    assert agree.mean(0).min() >= 0.995


@given(arrays(np.float32, (7, 9), elements=st.floats(-(2.0**40), 2.0**40, width=32)))
def test_scaling_is_a_signed_log_and_a_z_score(x):
    logs = np.sign(x) * np.log1p(abs(x.astype(float)))
    np.testing.assert_allclose(Scaling([], [0] * 9, [1] * 9).apply(x), logs, rtol=1e-6, atol=1e-37)
    scaling = Scaling.from_sums([], log_sums(x))
    np.testing.assert_allclose(scaling.mean, logs.mean(0), atol=1e-5)
    varied = logs.std(0) > 0.01
    np.testing.assert_allclose(scaling.apply(x).std(0)[varied], 1, rtol=1e-3)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((8, 8), np.uint8), {}, "H x W x 3"),
        (np.zeros((8, 8, 3)), {}, "float64"),
        (np.zeros((1, 5000, 3), np.uint8), {}, "limit"),
        (picture(0), {"segments": 0}, "--segments"),
        (picture(0), {"segments": 10**6}, "--segments"),
        (picture(0), {"features": "all"}, "--features"),
    ],
)
def test_bad_arguments_are_named(image, options, message):
    with pytest.raises(HiergraphError, match=message):
        image_to_graph(image, **options)

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from skimage.feature import local_binary_pattern

from hiergraph.pipeline import COLUMNS, image_to_graph
from hiergraph.pipeline.images.features.patterns import binary_patterns
from hiergraph.pipeline.images.features.planes import canny_edges, grey_plane, lab_planes
from hiergraph.pipeline.images.features.sets import rich
from tests.generated import picture
from tests.oracles.regions import (
    plain_graph,
    plain_paper_columns,
    plain_rich_columns,
    plain_tree,
    region_masks,
)
from tests.pipeline.images.strategies import images, patterned_images, random_labels, random_tree

ORIENTATION = COLUMNS["paper"].index("outline_orientation")


def assert_same_paper_columns(ours, plain):
    # Rounding in the plain version picks the sign of an upright or a diagonal axis.
    for x in (ours, plain):
        ties = np.isclose(abs(x[:, [ORIENTATION]]), [np.pi / 2, np.pi / 4]).any(1)
        x[ties, ORIENTATION] = abs(x[ties, ORIENTATION])
    np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-6)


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
    ours = image_to_graph(image, segments, "paper").x
    assert_same_paper_columns(ours, plain_graph(image, segments)[0])


@settings(max_examples=12)
@given(images(20), st.integers(0, 999), st.integers(2, 7))
def test_every_column_is_right_for_scattered_labels_in_any_tree(image, seed, count):
    random = np.random.default_rng(seed)
    tree = random_tree(random, random_labels(random, image.shape[:2], count))
    ours, masks = rich(image, tree), region_masks(tree.superpixels, tree.parent)
    plain = plain_paper_columns(image, tree.superpixels, tree.parent, tree.altitudes)
    assert_same_paper_columns(ours[:, :104], plain)
    np.testing.assert_allclose(ours[:, 104:], plain_rich_columns(image, masks), 1e-4, 1e-4)


@given(images(), st.integers(1, 12))
def test_rich_columns_follow_the_paper_ones(image, segments):
    tree = image_to_graph(image, segments, "rich")
    assert tree.x.shape == (len(tree.parent), len(set(COLUMNS["rich"])))
    np.testing.assert_array_equal(tree.x[:, :104], image_to_graph(image, segments, "paper").x)
    masks = region_masks(tree.superpixels, tree.parent)
    np.testing.assert_allclose(tree.x[:, 104:], plain_rich_columns(image, masks), 1e-4, 1e-4)


@given(images(64))
def test_binary_patterns_are_scikit_images(image):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    np.testing.assert_array_equal(
        binary_patterns(grey), local_binary_pattern(grey, 24, 3, "uniform")
    )


def test_grey_and_lab_are_opencvs():
    image = np.random.default_rng(0).integers(256, size=(1000, 1000, 3), dtype=np.uint8)
    image[0, :256] = np.arange(256)[:, None]
    assert np.array_equal(grey_plane(image), cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    lab = np.pad(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), ((3, 3), (3, 3), (0, 0)), "edge")
    assert np.array_equal(lab_planes(image).transpose(1, 2, 0), lab)


@settings(max_examples=100)
@given(images(40) | patterned_images(), st.sampled_from([1, 3, 7]))
def test_edges_are_opencvs(image, gain):
    grey = grey_plane(image) * np.uint8(gain)  # wrapping round makes sharp edges
    expected = cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 100, 200)
    np.testing.assert_array_equal(canny_edges(grey), expected)


@pytest.mark.parametrize(("flip", "sign"), [(1, -1), (-1, 1)])
def test_an_outline_with_equal_axes_has_the_authors_orientation(flip, sign):
    tree = random_tree(np.random.default_rng(0), np.eye(3, dtype=np.int32)[::flip].copy())
    assert rich(picture(0, shape=(3, 3)), tree)[1, ORIENTATION] == np.float32(sign * np.pi / 4)


def test_reference_graphs_are_reproduced(reference):
    trees = [image_to_graph(image, features="paper") for image in reference["images"]]
    np.testing.assert_array_equal([tree.superpixels for tree in trees], reference["superpixels"])
    np.testing.assert_array_equal(np.concatenate([t.parent for t in trees]), reference["parent"])
    agree = np.isclose(np.concatenate([tree.x for tree in trees]), reference["x"], 1e-4, 1e-6)
    assert agree.mean(0).min() >= 0.995

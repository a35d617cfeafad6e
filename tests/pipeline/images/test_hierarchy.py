import sys

import higra
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hiergraph.pipeline.images.graph import image_to_graph
from hiergraph.pipeline.images.neighbours import adjacent_pairs
from hiergraph.pipeline.images.stages import PluginError
from tests.generated import picture
from tests.oracles.regions import region_masks, weighted_graph
from tests.pipeline.images.strategies import images, random_labels, random_tree

seeds = st.integers(0, 999).map(np.random.default_rng)
WATERSHEDS = {
    "area": higra.watershed_hierarchy_by_area,
    "volume": higra.watershed_hierarchy_by_volume,
    "dynamics": lambda graph, weights, _: higra.watershed_hierarchy_by_dynamics(graph, weights),
}


def tree_of(image, segments, hierarchy, **options):
    parameters = {f"hierarchy.{key}": value for key, value in options.items()}
    return image_to_graph(image, segments, "basic", hierarchy=hierarchy, parameters=parameters)


@given(seeds, st.tuples(*[st.integers(1, 20)] * 2), st.integers(2, 40))
def test_pairs_stand_in_scikit_images_order(random, shape, count):
    labels = random_labels(random, shape, count)
    assume(labels.any())
    graph, _ = weighted_graph(np.zeros((*shape, 3)), labels)
    pairs = adjacent_pairs(labels, labels.max() + 1)
    np.testing.assert_array_equal(np.sort(pairs, axis=0), graph.edge_list())


@pytest.mark.parametrize("name", WATERSHEDS)
@given(images(40), st.integers(2, 80), st.booleans(), st.booleans())
def test_watersheds_are_higras(name, image, segments, by_pixels, binary):
    options = {"binary": binary} | ({} if name == "dynamics" else {"by_pixels": by_pixels})
    ours = tree_of(image, segments, name, **options)
    assume(ours.leaves > 1)
    graph, weights = weighted_graph(image, ours.superpixels)
    sizes = np.bincount(ours.superpixels.ravel()) if by_pixels else np.ones(ours.leaves)
    tree, altitudes = WATERSHEDS[name](graph, weights.astype(float), sizes.astype(float))
    if binary:
        tree, origin = higra.tree_2_binary_tree(tree)
        altitudes = altitudes[origin]
    np.testing.assert_array_equal(ours.parent, tree.parents())
    np.testing.assert_array_equal(ours.altitudes, altitudes)


def test_ward_merges_the_most_alike_first():
    image = np.repeat(np.array([0, 100, 110, 255], np.uint8), 8)[None, :, None].repeat(3, 2)
    tree = tree_of(image, 4, "ward")
    assert tree.parent.tolist() == [5, 4, 4, 6, 5, 6, 6]
    assert (np.diff(tree.altitudes[3:]) > 0).all()


def test_none_puts_every_leaf_under_the_root():
    tree = tree_of(picture(0), 20, "none")
    assert tree.parent.tolist() == [tree.superpixels.max() + 1] * (tree.leaves + 1)


@pytest.mark.parametrize("name", [*WATERSHEDS, "ward", "none"])
def test_one_superpixel_is_a_tree_of_one_node(name):
    tree = tree_of(picture(0), 1, name)
    assert (tree.parent.tolist(), tree.leaves, tree.pairs.shape) == ([0], 1, (2, 0))
    assert tree.mask(0).all()


def test_only_some_hierarchies_need_higra(monkeypatch):
    monkeypatch.setitem(sys.modules, "higra", None)
    assert tree_of(picture(0), 20, "area").leaves > 1
    with pytest.raises(PluginError, match="pip install higra"):
        tree_of(picture(0), 20, "ward")


@given(seeds, st.integers(1, 30))
def test_masks_of_any_tree(random, count):
    tree = random_tree(random, random_labels(random, (12, 9), count))
    masks = [tree.mask(region) for region in range(len(tree.parent))]
    np.testing.assert_array_equal(masks, region_masks(tree.superpixels, tree.parent))
    assert tree.leaves == tree.superpixels.max() + 1

import pickle
import subprocess
import sys

import numpy as np
import pytest

from hiergraph.pipeline import COLUMNS, HiergraphError
from hiergraph.pipeline.images.graph import GraphMaker, image_to_graph
from hiergraph.pipeline.images.stages import (
    FEATURES,
    HIERARCHIES,
    SEGMENTERS,
    PluginError,
    register_features,
    register_hierarchy,
    register_segmenter,
)
from tests.generated import picture

IMAGE = picture(0, shape=(12, 16))
THIRDS = np.broadcast_to(np.arange(16) // 6, (12, 16))


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    for registry in (SEGMENTERS, HIERARCHIES, FEATURES):
        monkeypatch.setattr(registry, "_stages", {name: registry[name] for name in registry})
    register_segmenter("thirds")(lambda image, segments: THIRDS)

    @register_features("size", columns=["size"])
    def size(image, tree, unit=1.0, count=lambda mask: mask.sum()):
        return [count(tree.mask(region)) / unit for region in range(len(tree.parent))]


@pytest.mark.parametrize(
    ("features", "columns"),
    [
        ("basic", COLUMNS["basic"]),
        ("size", ("size",)),
        ("size+basic", ("size", *COLUMNS["basic"])),
        ("paper + size+size", (*COLUMNS["paper"], "size")),
        ("basic+rich+paper", COLUMNS["rich"]),
    ],
)
def test_any_mixture_gives_its_named_columns(features, columns):
    maker, rich = GraphMaker(6, features), image_to_graph(IMAGE, 6)
    by_name = dict(zip(COLUMNS["rich"], rich.x.T, strict=True))
    by_name["size"] = by_name["area"]
    x = maker(IMAGE).x
    assert maker.columns == columns
    assert x.dtype == np.float32
    np.testing.assert_array_equal(x.T, [by_name[name] for name in columns])


def test_columns_need_names_of_their_own():
    register_features("mine", columns=["area"])(lambda image, tree: None)
    with pytest.raises(HiergraphError, match=r"'rich' and .* 'mine' each have a column 'area'"):
        GraphMaker(features="rich+mine")
    with pytest.raises(HiergraphError, match="a different name for each column"):
        register_features("twice", columns=["a", "a"])


@pytest.mark.parametrize(
    "labels", [THIRDS * 10**12 - 7, THIRDS * 2.0, THIRDS.tolist(), np.asfortranarray(THIRDS)]
)
def test_labels_may_have_any_numbering(labels):
    register_segmenter("mine")(lambda image, segments: labels)
    tree = image_to_graph(IMAGE, segmenter="mine")
    np.testing.assert_array_equal(tree.superpixels, THIRDS)
    np.testing.assert_array_equal(tree.x, image_to_graph(IMAGE, segmenter="thirds").x)


def test_more_leaves_than_fit_16_bits_in_the_deepest_tree():
    leaves = 260 * 260
    register_segmenter("pixels")(lambda image, segments: np.arange(leaves).reshape(260, 260))

    @register_hierarchy("chain")
    def chain(image, superpixels):
        inner = np.arange(leaves, 2 * leaves - 1)
        parent = np.concatenate([inner[:1], inner, inner[1:], inner[-1:]])
        return parent, np.zeros(len(parent))

    image = picture(0, shape=(260, 260))
    tree = image_to_graph(image, features="basic", segmenter="pixels", hierarchy="chain")
    assert (tree.leaves, tree.pairs.shape[1]) == (leaves, 2 * 260 * 259 + 2 * 259**2)
    assert tree.mask(leaves + 998).sum() == 1000
    np.testing.assert_allclose(tree.x[-1, :3], image.mean((0, 1)), rtol=1e-6)


def test_a_plug_in_that_changes_or_reuses_arrays_spoils_nothing():
    parent, altitudes = np.array([3, 3, 3, 3], np.int32), np.array([0.0, 0, 0, 1])

    @register_segmenter("careless")
    def segmenter(image, segments):
        image[:] = 0
        return THIRDS

    @register_hierarchy("careless")
    def hierarchy(image, superpixels, pairs):
        image[:] = superpixels[:] = pairs[:] = 0
        return parent, altitudes

    @register_features("careless", columns=["zero"])
    def features(image, tree):
        image[:] = tree.superpixels[:] = tree.parent[:] = tree.altitudes[:] = tree.pairs[:] = 0
        parent[:] = altitudes[:] = 0
        return np.zeros((4, 1))

    image = IMAGE.copy()
    tree = image_to_graph(image, 3, "careless+rich", "careless", "careless")
    clean = image_to_graph(IMAGE, 3, "rich", "thirds", "none")
    np.testing.assert_array_equal(image, IMAGE)
    np.testing.assert_array_equal(tree.x[:, 1:], clean.x)
    for name in ("parent", "superpixels", "altitudes", "pairs"):
        np.testing.assert_array_equal(getattr(tree, name), getattr(clean, name))


def run_as(role, function):
    register_segmenter("mine")(function)
    register_hierarchy("mine")(function)
    register_features("mine", columns=["a", "b"])(function)
    image_to_graph(IMAGE, **{"features": "basic", "segmenter": "thirds", role: "mine"})


@pytest.mark.parametrize(
    ("role", "returned", "message"),
    [
        ("segmenter", None, "returned None. Expected 12 x 16 whole numbers"),
        ("segmenter", THIRDS.T, r"of shape \(16, 12\)"),
        ("segmenter", THIRDS / 2, "the fraction 0.5"),
        ("segmenter", THIRDS * np.nan, "nan"),
        ("segmenter", THIRDS.astype(str), "Expected 12 x 16"),
        ("segmenter", [[1], [1, 2]], "no array"),
        ("hierarchy", np.array([3, 3, 3, 3]), r"Expected \(parent, altitudes\)"),
        ("hierarchy", ([3, 3, 3, 3], [0, 0, 1]), "a list of 3"),
        ("hierarchy", ([3, 3, 3, 3], [0, 0, 0, np.inf]), "inf"),
        ("hierarchy", ([2, 2, 2], [0] * 3), "only 3 nodes"),
        ("hierarchy", ([1, 3, 3, 3], [0] * 4), "the parent of node 0 is 1"),
        ("hierarchy", ([3, 3, 3, -1], [0] * 4), "the parent of node 3 is -1"),
        ("hierarchy", ([3, 3, 3, 4], [0] * 4), "the parent of node 3 is 4"),
        ("hierarchy", ([3, 3, 4, 3, 4], [0] * 5), "the parent of node 3 is 3"),
        ("hierarchy", ([3, 4, 5, 4, 3, 5], [0] * 6), "the parent of node 4 is 3"),
        ("hierarchy", ([4, 4, 4, 4, 4], [0] * 5), "node 3 has no children"),
        ("features", np.zeros((3, 2)), r"shape \(3, 2\). Expected 5 x 2"),
        ("features", np.zeros(10), "Expected 5 x 2"),
        ("features", np.full((5, 2), 1e300), r"1e\+300 at \[0, 0\]"),
        ("features", np.full((5, 2), np.inf, np.float16), "inf"),
        ("features", np.zeros((5, 2), complex), "complex"),
    ],
)
def test_a_wrong_result_names_the_plug_in(role, returned, message):
    with pytest.raises(PluginError, match=f"'mine'.*{message}"):
        run_as(role, lambda image, other: returned)


@pytest.mark.parametrize("role", ["segmenter", "hierarchy", "features"])
def test_a_failure_names_the_plug_in_and_its_line(role):
    with pytest.raises(PluginError, match=r"'mine' raised IndexError at line \d+ of .*test_graph"):
        run_as(role, lambda image, other: image[99])


def test_a_plug_in_with_the_wrong_arguments_is_refused_before_any_image():
    register_segmenter("short")(lambda image: THIRDS)
    with pytest.raises(HiergraphError, match=r"'short' must take \(image, segments\)"):
        GraphMaker(segmenter="short")


def test_a_plug_in_that_is_registered_again_takes_effect():
    for side in (4, 8):
        register_segmenter("mine")(lambda image, _, side=side: np.indices((12, 16))[1] // side)
        assert image_to_graph(IMAGE, segmenter="mine").leaves == 16 // side


def test_a_maker_travels_with_its_typed_parameters_and_its_plug_ins():
    maker = GraphMaker(3, "size", "thirds", parameters={"features.unit": "12"})
    assert maker.parameters == {"features.unit": 12.0}
    assert set(maker.code) == {"segmenter 'thirds'", "feature set 'size'"}
    assert GraphMaker().code == {}
    assert pickle.loads(pickle.dumps(maker))(IMAGE).x[:3, 0].tolist() == [6, 6, 4]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((8, 8), np.uint8), {}, "H x W x 3"),
        (np.zeros((8, 8, 3)), {}, "float64"),
        (np.zeros((1, 5000, 3), np.uint8), {}, "limit"),
        (IMAGE, {"segments": 0}, "--segments"),
        (IMAGE, {"segments": 10**6}, "--segments"),
        (IMAGE, {"features": "all"}, "--features"),
        (IMAGE, {"features": "rich+"}, "--features"),
        (IMAGE, {"segmenter": "unheard-of"}, "slic.*--plugin"),
        (IMAGE, {"parameters": {"compactness": 3}}, "segmenter.compactness"),
        (IMAGE, {"parameters": {"segmenter.compactness": "tight"}}, "takes float"),
        (IMAGE, {"parameters": {"segmenter.compactness": 0}}, "compactness must be from"),
        (IMAGE, {"parameters": {"segmenter.sigma": "nan"}}, "sigma must be"),
        (IMAGE, {"segmenter": "needy"}, "needs `--set segmenter.side=VALUE`"),
    ],
)
def test_bad_arguments_are_named(image, options, message):
    register_segmenter("needy")(lambda image, segments, side: THIRDS)
    with pytest.raises(HiergraphError, match=message):
        image_to_graph(image, **options)


def test_the_default_stages_import_no_image_library():
    image_to_graph(IMAGE)  # so that the kernels are cached
    script = (
        "import sys, numpy; from hiergraph.pipeline.images.graph import image_to_graph;"
        "assert 'numba' not in sys.modules; image_to_graph(numpy.zeros((9, 9, 3), 'uint8'));"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numba" in modules
    assert not {"cv2", "higra", "skimage", "torch"} & set(modules)

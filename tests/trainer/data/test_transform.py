import numpy as np
import pytest
import torch
from PIL import Image

from hiergraph.pipeline import COLUMNS, HiergraphError, image_to_graph
from hiergraph.trainer import GraphDataset, Scaling, ToHierarchy
from tests.generated import picture


def assert_same(graph, expected):
    for name in ("x", "edge_index", "edge_attr", "pos", "parent", "level"):
        assert graph[name].equal(expected[name]), name


def test_every_form_of_an_image_gives_the_stored_graph(graph_store, pictures):
    stored = GraphDataset(graph_store, "test", "knn")[0]
    transform = ToHierarchy(adj="knn", scale=Scaling(**graph_store.manifest["scaling"]))
    path = pictures / graph_store.column("test", "name")[0]
    with Image.open(path) as image:
        array = np.array(image)
        planes = array.transpose(2, 0, 1)
        opaque = np.dstack([array, np.full(array.shape[:2], 255, np.uint8)])
        tensors = torch.tensor(planes), torch.tensor(planes) / 255, torch.tensor(array)
        for form in (path, str(path), image, array, planes, planes / 255, opaque, *tensors):
            assert_same(transform(form), stored)
    assert stored.num_features == len(COLUMNS["rich"])


def test_a_photograph_is_turned_upright_and_left_unchanged(tmp_path):
    upright, exif = picture(0, shape=(24, 40)), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    transform = ToHierarchy()
    with Image.open(tmp_path / "turned.png") as image:
        for form in (tmp_path / "turned.png", image, image.convert("RGB")):
            assert_same(transform(form), transform(upright))
        assert image.size == (24, 40)


def test_the_stages_options_reach_the_tree():
    stages = {"segmenter": "watershed", "hierarchy": "ward"}
    graph = ToHierarchy(12, "paper", columns="basic", **stages)(picture(1))
    tree = image_to_graph(picture(1), 12, "basic", **stages)
    np.testing.assert_array_equal(graph.parent, tree.parent)
    np.testing.assert_array_equal(graph.x, tree.x)
    with pytest.raises(HiergraphError, match="no setting"):
        ToHierarchy(parameters={"segmenter.nothing": 1})


def test_further_bands_give_further_columns():
    bands = np.dstack([picture(0), picture(1)])
    graph = ToHierarchy(features="basic", rgb_bands="4,5,6")(bands.transpose(2, 0, 1))
    assert graph.x[:, :5].equal(ToHierarchy(features="basic")(picture(1)).x)
    np.testing.assert_allclose(graph.x[-1, 5:11], bands.mean((0, 1)), rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ToHierarchy(scale=True), r"run\.transform"),
        (lambda: ToHierarchy(adj="nearest"), "one of hierarchy, knn"),
        (lambda: ToHierarchy()(np.zeros((2, 3, 8, 8))), "C x H x W"),
    ],
)
def test_a_mistake_says_what_to_pass(call, message):
    with pytest.raises(HiergraphError, match=message):
        call()

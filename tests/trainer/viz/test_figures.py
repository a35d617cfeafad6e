import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from hiergraph.pipeline import GraphSettings, build_graphs, image_to_graph
from hiergraph.trainer import GraphDataset, Run, predict
from hiergraph.trainer.viz.colours import palette_of
from hiergraph.trainer.viz.figures import explanations, trees
from hiergraph.trainer.viz.figures.show import draw
from hiergraph.trainer.viz.stored import source_order
from tests.generated import picture, write_pictures
from tests.support import IN_PROCESS


def panel(subject, name, **options):
    return draw(str(subject), name, **options).axes


def pixels(axes):
    return np.asarray(axes.images[0].get_array())


def source_of(store, index=0):
    return store.column("test", "name")[source_order(store, "test")[index]]


def segments_of(collection):
    return {tuple(sorted(map(tuple, line.round(2)))) for line in collection.get_segments()}


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_the_image_and_its_borders_are_drawn(graph_store, pictures):
    image = np.array(Image.open(pictures / source_of(graph_store, 5)))
    (axes,) = panel(graph_store, "superpixels", index=5)
    assert (pixels(axes) == image).all()
    leaves, (x, y) = image_to_graph(image).superpixels, axes.lines[0].get_data()
    drawn = {tuple(middle) for middle in np.reshape([y, x], (2, -1, 3))[..., :2].mean(2).T}
    upright = np.argwhere(leaves[:, 1:] != leaves[:, :-1]) + np.array([0, 0.5])
    level = np.argwhere(leaves[1:] != leaves[:-1]) + np.array([0.5, 0])
    assert drawn == set(map(tuple, [*upright, *level]))


@pytest.mark.parametrize("adj", ["hierarchy", "knn", "spatial"])
def test_the_edges_are_the_loaders(graph_store, adj):
    graph = GraphDataset(graph_store, "test", adj=adj)[int(source_order(graph_store, "test")[2])]
    (axes,) = panel(graph_store, "graph", index=2, adj=adj)
    lines, vertices = axes.collections
    places = np.asarray(vertices.get_offsets())
    assert places == pytest.approx(graph.pos.numpy(), abs=1e-3)
    ends = places[graph.edge_index.T].round(2)
    assert segments_of(lines) == {tuple(sorted(map(tuple, line))) for line in ends}


def test_partitions_are_cuts_of_the_tree():
    tree = image_to_graph(picture(3))
    maps = trees.partitions(tree, 500)
    assert [len(np.unique(regions)) for regions in maps] == list(range(tree.leaves, 1, -1))
    for regions in maps:
        assert all((tree.mask(one) == (regions == one)).all() for one in np.unique(regions))
    assert [cut.max() for cut in trees.partitions(image_to_graph(picture(3), 1), 4)] == [0]


def test_a_plug_ins_tree_is_drawn_from_its_pixels(plugged, pictures):
    store, run = plugged
    image = np.array(Image.open(pictures / source_of(store)))
    cells, *_, rows = drawn = [axes for axes in panel(store, "partitions") if axes.images]
    assert {int(axes.get_title().split()[0]) for axes in drawn} <= {16, 13, 10, 7, 4}
    assert pixels(cells)[::8, ::8] * 255 == pytest.approx(image.reshape(4, 8, 4, 8, 3).mean((1, 3)))
    assert pixels(rows)[::8, 0] * 255 == pytest.approx(image.reshape(4, -1, 3).mean(1))
    places = panel(store, "tree")[0].collections[1].get_offsets()
    assert sorted(places[16:].tolist()) == [[2, 1], [6, 1], [8, 2], [10, 1], [14, 1]]

    centres = [(3.5 + 8 * (leaf % 4), 3.5 + 8 * (leaf // 4)) for leaf in range(16)]
    chain = {tuple(sorted(centres[leaf : leaf + 2])) for leaf in range(15)}
    for options in ({"adj": "viz-chain"}, {"run": run}):
        assert segments_of(panel(store, "graph", **options)[0].collections[0]) == chain
    assert "no gradient" in draw(str(store), run=run).get_suptitle()


def test_a_store_is_shown_with_neither_its_plug_ins_nor_torch(plugged, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from hiergraph.cli import main; main()"
    command = ["show", str(plugged[0]), "--out", tmp_path / "figure.svg"]
    subprocess.run([sys.executable, "-c", script, *command], check=True, cwd=tmp_path)
    assert {"16 superpixels", "hierarchy: 40 edges"} < set(svg_texts(tmp_path / "figure.svg"))


def test_a_file_takes_stages_and_bands(cli, plugged, tmp_path):
    bands = np.dstack([picture(1), picture(2)])
    tifffile.imwrite(file := tmp_path / "$a^$ &amp;.tif", bands, planarconfig="contig")
    assert (pixels(panel(file, "image", rgb_bands="6,5,4")[0]) == bands[..., :2:-1]).all()
    stages = ("--segmenter", "viz-grid", "--hierarchy", "viz-rows")
    cli("show", file, *stages, "--out", out := tmp_path / "figure.svg")
    assert {file.name, "tree: 21 regions, in their mean colours"} < set(svg_texts(out))


def test_a_panel_alone_is_a_papers_column(cli, graph_store, tmp_path):
    for suffix in ("svg", "pdf", "png"):
        cli("show", graph_store, "--panel", "graph", "--out", tmp_path / f"graph.{suffix}")
    assert svg_texts(tmp_path / "graph.svg") == []
    assert (tmp_path / "graph.pdf").read_bytes().startswith(b"%PDF")
    with Image.open(tmp_path / "graph.png") as image:
        assert np.divide(image.size, image.info["dpi"]) == pytest.approx([3.4, 3.4], abs=0.2)


def test_relevance_adds_up_to_the_logit(graph_run, graph_store, monkeypatch):
    monkeypatch.setattr(explanations, "PATH_STEPS", 64)
    run = Run(graph_run)
    graph = run.transform(picture(4))
    graph.edge_attr.zero_()  # its share is not any region's
    (start := graph.clone()).x.zero_()
    with torch.no_grad():
        change = (run.model(graph) - run.model(start))[0]
    relevance = explanations.region_relevance(run.model, graph, label := int(change.argmax()))
    assert relevance.sum() == pytest.approx(float(change[label] - change.mean()), rel=0.1)


def test_a_runs_verdict_and_regions(graph_run, graph_store, pictures):
    file, run = pictures / source_of(graph_store), Run(graph_run)
    (said,) = predict(graph_run, [file])
    verdict = f"says {said['label']} ({said['probabilities'][said['label']]:.0%})"
    for subject in (graph_store, file):
        assert draw(str(subject), run=graph_run).get_suptitle().endswith(verdict)
    label, (image, tree, *_) = run.classes.index(said["label"]), run.encoder.encode(file)
    shares = explanations.region_relevance(run.model, run.transform(file), label)
    lit = np.isclose(pixels(panel(file, "regions", run=graph_run)[0]) * 255, image).all(2)
    assert (lit == tree.mask(shares.argmax())).all()
    heat = panel(file, "relevance", run=graph_run)[0].images[1].get_array()
    assert heat.sum() == pytest.approx(shares.sum(), rel=1e-4)


def test_truth_and_prediction(masked, tmp_path):
    store, run = masked
    source = run.parent / "source"
    name = source_of(store).removeprefix("images/")
    colours = np.array([list(bytes.fromhex(c[1:])) for c in palette_of(store.manifest).values()])
    truth, mask = pixels(panel(store, "truth")[0]), np.array(Image.open(source / "masks" / name))
    assert (truth[1:] == colours[mask[1:]]).all()
    assert len(np.unique(truth[0])) == 2  # grey stripes
    predict(run, [source / "images" / name], out=tmp_path)
    painted = np.array(Image.open(tmp_path / name).convert("RGB"))
    for subject in (store, source / "images" / name):
        assert (pixels(panel(subject, "prediction", run=run)[0]) == painted).all()
    (legend,) = draw(str(store), "legend").legends
    assert [text.get_text() for text in legend.texts] == ["ground", "block"]


def test_clouds_and_their_neighbours(cloud_store, cloud_run, meshes):
    def points(collection):
        return np.transpose(collection._offsets3d)

    pos = cloud_store.column("test", "pos")[source_order(cloud_store, "test")[0]]
    for subject in (cloud_store, meshes / source_of(cloud_store)):
        assert np.allclose(points(panel(subject, "view2")[0].collections[0])[:8], pos[:8], atol=0.2)
    cloud, near, point = map(points, panel(cloud_store, "neighbours", run=cloud_run)[0].collections)
    nearest = cloud[np.linalg.norm(cloud - point, axis=1).argsort()[:6]]
    assert (cloud == pos[:64]).all()
    assert sorted(near.tolist()) == sorted(nearest.tolist())


def test_a_mismatched_store_is_refused_or_stated(cli, graph_run, tmp_path):
    source, settings = write_pictures(tmp_path / "source", 4, 1), GraphSettings(size=16, views=1)
    store = build_graphs(source, tmp_path / "store", settings, IN_PROCESS)
    command = ("show", store, "--run", graph_run, "--out", tmp_path / "figure.svg")
    assert "--allow-mismatch" in cli(*command, fails=True)
    cli(*command, "--allow-mismatch")
    assert "16 x 16, not 32 x 32" in " ".join(svg_texts(tmp_path / "figure.svg"))


def test_mistakes_are_named(cli, graph_store, pictures, tmp_path):
    image, out = pictures / "red" / "002.png", tmp_path / "figure.png"
    for words, *arguments in (
        ("--index must be from 0 to 11", graph_store, "--index", 12),
        ("one of image, superpixels, partitions, tree, graph,", image, "--panel", "truth"),
        ("needs --run", graph_store, "--panel", "relevance"),
        ("for an image file", graph_store, "--segmenter", "watershed"),
        ("compactness", image, "--set", "segmenter.compact=3"),
    ):
        assert words in cli("show", *arguments, "--out", out, fails=True)
    assert "--out" in cli("show", image, "--out", image, fails=True)
    assert not out.exists()

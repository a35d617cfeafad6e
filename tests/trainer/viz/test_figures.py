import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import sync_playwright
from torch_geometric.data import Data

from hiergraph.pipeline import build_graphs, image_to_graph
from hiergraph.trainer import GraphDataset, Run, TrainSettings, train
from hiergraph.trainer.viz.figures import explanations
from hiergraph.trainer.viz.figures.hierarchy import partition
from tests.generated import picture, write_pictures
from tests.support import IN_PROCESS

MARKUP = "<img src=x onerror=alert(1)> & $\\frac$ 犬"


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("no chromium on PATH, and CHROMIUM is not set")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a report, and afterwards checks that it fetched nothing and logged nothing."""
    page, trouble = browser.new_page(), []
    page.on(
        "request",
        lambda r: r.url.startswith("data:") or r.is_navigation_request() or trouble.append(r.url),
    )
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    yield lambda report: page.goto(report.as_uri()) and page
    page.close()
    assert trouble == []


def click_a_dot(page, section=0):
    """Click the last dot, which no other covers, and return the card that it brings up."""
    explorer = page.locator("section").nth(section).locator(".explorer").first
    explorer.locator("circle").last.click()
    return explorer.locator(".selected")


def test_report_on_several_runs(
    cli, visit, graph_run, graph_store, cloud_run, cloud_store, tmp_path
):
    twin = shutil.copytree(graph_run, tmp_path / "twin")
    assert "r.html" in cli("report", graph_run, twin, cloud_run, "--out", tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert [page.locator(part).count() for part in ("section", ".tsne", ".tsne circle")] == [
        2,
        3,
        36,
    ]
    assert page.locator(".gallery.right .sample").count() == 30

    card = click_a_dot(page)
    assert graph_store.column("test", "name")[-1] in card.inner_text()
    assert (
        card.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 32
    )
    card = click_a_dot(page, 1)
    assert cloud_store.column("test", "name")[-1] in card.inner_text()
    canvas = card.locator("canvas")
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    canvas.drag_to(canvas, target_position={"x": 20, "y": 20})
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before


def test_names_stay_text(cli, visit, tmp_path):
    source = write_pictures(tmp_path / "source", 4)
    for path in list((source / "red").iterdir()):
        path.rename(path.with_name(f"<!--<script>{path.name}"))
    (source / "red").rename(source / f"z{MARKUP}")
    train(
        build_graphs(source, tmp_path / "store", options=IN_PROCESS),
        tmp_path / MARKUP,
        TrainSettings(epochs=1),
    )
    cli("report", tmp_path / MARKUP, "--out", tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert f"z{MARKUP}/<!--<script>" in click_a_dot(page).inner_text()
    assert MARKUP in page.locator("td").first.inner_text()
    assert page.locator("img[src=x]").count() == 0


def test_show_draws_each_kind(
    cli, graph_store, graph_run, cloud_store, cloud_run, pictures, meshes, tmp_path
):
    image, mesh = pictures / "red" / "002.png", meshes / "box" / "test" / "box_0012.off"
    requests = [
        (graph_store, "--index", 1, "--adj", "knn"),
        (graph_store, "--run", graph_run),
        (image, "--segments", 1),
        (image, "--adj", "spatial"),
        (image, "--run", "hgcic-plus-cifar10"),
        (cloud_store,),
        (mesh, "--run", cloud_run),
    ]
    for request in requests:
        cli("show", *request, "--out", tmp_path / "figure.png")
        with Image.open(tmp_path / "figure.png") as figure:
            assert np.ptp(np.array(figure.convert("RGB")), axis=2).astype(bool).mean() > 0.005
    assert "--index must be from 0 to 11" in cli(
        "show", graph_store, "--index", 12, "--out", tmp_path / "a.png", fails=True
    )
    assert "--out" in cli("show", image, "--out", image, fails=True)


def test_partitions_nest():
    tree = image_to_graph(picture(3))
    for count in range(1, tree.superpixels.max() + 2):
        regions = partition(tree, count)
        assert len(np.unique(regions)) == count
        assert all(
            (tree.mask(region) == (regions == region)).all() for region in np.unique(regions)
        )


def test_relevance_adds_up_to_the_logit(graph_run, graph_store, monkeypatch):
    monkeypatch.setattr(explanations, "PATH_STEPS", 128)
    model, graph = Run(graph_run).model, GraphDataset(graph_store, "test")[0]
    graph.edge_attr.zero_()  # its share is not any region's
    with torch.no_grad():
        change = (model(graph) - model(Data(graph.x * 0, graph.edge_index, graph.edge_attr)))[0]
    relevance = explanations.region_relevance(model, graph, int(graph.y))
    assert relevance.sum() == pytest.approx(float(change[graph.y] - change.mean()), rel=0.1)

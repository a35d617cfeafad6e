import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from hiergraph.pipeline import GraphSettings, build_graphs
from hiergraph.trainer import TrainSettings, train
from tests.generated import COLOURS, picture
from tests.support import IN_PROCESS


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("no chromium on PATH, and CHROMIUM is not set")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture(scope="session")
def masked(tmp_path_factory):
    """A store and a run on region labels: a red block, its ground, and an ignored top row."""
    folder = tmp_path_factory.mktemp("masked")
    for number in range(30):
        image = picture(number, COLOURS["red"], (24, 32))
        mask = (image == COLOURS["red"]).all(2).astype(np.uint8)
        mask[0] = 255
        for kind, pixels in (("images", image), ("masks", mask)):
            (folder / "source" / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / "source" / kind / f"{number:02d}.png")
    settings = GraphSettings(segments=12, views=1, ignore=255, classes=["ground", "block"])
    store = build_graphs(folder / "source", folder / "store", settings, IN_PROCESS)
    train(store, folder / "run", TrainSettings(model="g4gcn", epochs=2))
    return store, folder / "run"


@pytest.fixture(scope="session")
def plugged(pictures, tmp_path_factory):
    """A store and a run made of the stages in `lab.py`."""
    from tests.trainer.viz import lab  # noqa: F401

    folder = tmp_path_factory.mktemp("plugged")
    stages = {"segmenter": "viz-grid", "hierarchy": "viz-rows", "features": "viz-redness"}
    store = build_graphs(pictures, folder / "store", GraphSettings(views=1, **stages), IN_PROCESS)
    train(store, folder / "run", TrainSettings(model="viz-blind", adj="viz-chain", epochs=1))
    return store, folder / "run"

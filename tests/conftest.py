import json
import os
import sys

import numpy as np
import pytest
from hypothesis import settings

from hiergraph.cli import main
from hiergraph.pipeline import GraphSettings, PointSettings, build_graphs, build_points
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.trainer import TrainSettings, train
from tests import generated
from tests.support import IN_PROCESS, ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


os.environ["CUDA_VISIBLE_DEVICES"] = ""  # many tests need sums to repeat exactly


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def reference(shared_data):
    return dict(np.load(shared_data / "hgcic-reference" / "graphs.npz"))


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(GraphEncoder, "part_size", lambda *_: 8)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return generated.write_pictures(tmp_path_factory.mktemp("pictures"), each=30)


@pytest.fixture(scope="session")
def graph_store(pictures, tmp_path_factory):
    """72 training images in 9 parts and 2 views, 6 for validation and 12 for testing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GraphEncoder, "part_size", lambda *_: 8)
        out = tmp_path_factory.mktemp("graphs")
        return build_graphs(pictures, out, GraphSettings(views=2), IN_PROCESS)


@pytest.fixture(scope="session")
def graph_run(graph_store, tmp_path_factory):
    out = tmp_path_factory.mktemp("graph-run")
    train(graph_store, out, TrainSettings(epochs=3, batch_size=8))
    return out


@pytest.fixture(scope="session")
def meshes(tmp_path_factory):
    return generated.write_modelnet(tmp_path_factory.mktemp("meshes"))


@pytest.fixture(scope="session")
def cloud_store(meshes, tmp_path_factory):
    out = tmp_path_factory.mktemp("clouds")
    return build_points(meshes, out, PointSettings(256), IN_PROCESS, "official")


@pytest.fixture(scope="session")
def cloud_run(cloud_store, tmp_path_factory):
    out = tmp_path_factory.mktemp("cloud-run")
    train(cloud_store, out, TrainSettings(epochs=8, batch_size=17, points=64, k=6))
    return out


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Returns stdout, parsed under --json, or else the error."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["hiergraph", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        printed = capsys.readouterr().out
        return (
            stop.value.code if fails else json.loads(printed) if "--json" in arguments else printed
        )

    return run

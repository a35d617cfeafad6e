"""Reading and sampling meshes."""

import os
from pathlib import Path

from torch_geometric.io import read_off
from torch_geometric.transforms import SamplePoints

from benchmarks.measure import HIERGRAPH, row, run, seconds_each
from hiergraph.pipeline import PointSettings
from hiergraph.pipeline.shapes.encoder import PointEncoder


def meshes(scratch):
    """Set MESHES to time the reader on another folder than ModelNet10's."""
    usage = run(HIERGRAPH, "points", "modelnet10", "--out", scratch / "store")
    files = sorted(Path(os.environ.get("MESHES", "data/raw/ModelNet10")).rglob("[!.]*.off"))
    files = files[:: max(len(files) // 60, 1)]
    ours = seconds_each(PointEncoder(PointSettings()).encode, files)
    pyg = seconds_each(lambda file: SamplePoints(4096)(read_off(str(file))), files, 1)
    yield row("a mesh; `read_off` and `SamplePoints`", 1 / ours, 1 / pyg, "meshes/s", ">= 3")
    yield row("all of ModelNet10; the limit", usage.seconds, 40, "s", "< 1")

"""Reading and sampling meshes."""

import os
from pathlib import Path

import trimesh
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
    yield row("a mesh; read_off and SamplePoints", 1 / ours, 1 / pyg, "meshes/s", ">= 3")
    yield row("all of ModelNet10; the limit", usage.seconds, 40, "s", "< 1")
    yield from _other_formats(scratch)


def _other_formats(scratch):
    def with_trimesh(file):
        return trimesh.load_mesh(file, process=False).sample(4096)

    ball = trimesh.creation.icosphere(5)
    for name, file, options in (
        ("OBJ", scratch / "ball.obj", {}),
        ("text PLY", scratch / "text.ply", {"encoding": "ascii"}),
        ("binary PLY", scratch / "binary.ply", {}),
        ("binary STL", scratch / "ball.stl", {}),
    ):
        ball.export(file, **options)
        ours = seconds_each(PointEncoder(PointSettings()).encode, [file], 10)
        theirs = seconds_each(with_trimesh, [file], 10)
        yield row(f"20,480 faces in {name}; trimesh", 1 / ours, 1 / theirs, "meshes/s", ">= 1")

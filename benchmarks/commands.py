"""Each command as a user runs it, start-up included."""

import sys

from PIL import Image
from skimage import data
from trimesh.creation import icosphere

from benchmarks.inputs import write_meshes, write_photos
from benchmarks.measure import HIERGRAPH, row, run, seconds_each


def start_up(scratch):
    """Beside the imports that a command cannot avoid."""

    def seconds(*command):
        return seconds_each(lambda _: run(*command), [None], 2)

    def importing(modules):
        return seconds(sys.executable, "-c", f"import {modules}")

    Image.fromarray(data.chelsea()).save(scratch / "cat.jpg")
    icosphere(4).export(scratch / "ball.off")
    ours = seconds(HIERGRAPH, "--help")
    yield row("--help; importing Typer", ours, importing("typer"), "s", "under 0.3 s")
    floor = importing("torch, torch_geometric")
    for model, file in (("hgcic-cifar10", "cat.jpg"), ("dgcnn-modelnet10", "ball.off")):
        ours = seconds(HIERGRAPH, "predict", model, scratch / file)
        yield row(f"predict {model}; importing torch and PyG", ours, floor, "s", "under 1 s more")


def every_command(scratch):
    """Beside the scripts of `plain.py`, which do less."""
    list(_time_commands(scratch / "warm-up", 16, 32, 8, compare=False))
    for size, photos, side, meshes in (("small", 40, 48, 20), ("large", 1200, 64, 600)):
        for name, ours, plain in _time_commands(scratch / size, photos, side, meshes):
            yield row(f"{name}, {size}", ours, plain, "s")


def _time_commands(folder, photo_count, side, mesh_count, compare=True):
    photos, meshes, store, trained = (folder / name for name in ("photos", "off", "store", "run"))
    file = write_photos(photos, photo_count, side)[0]
    write_meshes(meshes, mesh_count)
    for command, plain in (
        (("graphs", photos, "--out", store, "--views", 1), ("graphs", photos)),
        (("points", meshes, "--out", folder / "clouds"), ("points", meshes)),
        (("inspect", store, "--verify"), ("inspect", store)),
        (("show", file, "--out", folder / "figure.png"), ("show", file)),
        (("train", store, "--out", trained, "--epochs", 1), ("train", trained)),
        (("evaluate", trained, store), ("evaluate", trained)),
        (("predict", trained, file.parent), ("graphs", file.parent)),
        (("report", trained, "--out", folder / "report.html"), ("report", trained)),
    ):
        ours = run(HIERGRAPH, *command).seconds
        if compare:
            yield command[0], ours, run(sys.executable, "-m", "benchmarks.plain", *plain).seconds

import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from fsspec.implementations.local import LocalFileSystem
from PIL import Image

from hiergraph.pipeline import GraphSettings, HiergraphError, Store, build_graphs
from hiergraph.pipeline.errors import DamagedPartError
from hiergraph.pipeline.spreadsheets import write_csv
from hiergraph.pipeline.store.layout import pixel_grids
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.writer import open_for_writing
from tests.support import IN_PROCESS, file_times

pytestmark = pytest.mark.usefixtures("small_parts")
SETTINGS = GraphSettings(views=2)


@pytest.fixture
def copy(graph_store, tmp_path):
    return shutil.copytree(str(graph_store), tmp_path / "copy")


def test_holds_each_image_once_with_its_label(graph_store, pictures):
    assert graph_store.splits == {"train": 72, "val": 6, "test": 12}
    names = [name for split in graph_store.splits for name in graph_store.column(split, "name")]
    assert sorted(names) == sorted(p.relative_to(pictures).as_posix() for p in pictures.glob("*/*"))
    arrays = graph_store.read(graph_store.parts("train")[3], ["image", "shape", "name", "y"])
    assert len(set(arrays["y"])) > 1
    images = pixel_grids(arrays, "image", np.arange(8))
    for name, image, label in zip(arrays["name"], images, arrays["y"], strict=True):
        np.testing.assert_array_equal(image, Image.open(pictures / name))
        assert name.startswith(graph_store.classes[label])


def test_views_are_for_training_only(graph_store):
    assert {part.split for part in graph_store.all_parts if part.view} == {"train"}
    plain, moved = (graph_store.parts("train", view)[0].digests for view in (0, 1))
    assert (plain["name"], plain["y"]) == (moved["name"], moved["y"])
    assert plain["superpixels"] != moved["superpixels"]


def test_plain_zarr_reads_every_array(graph_store):
    root, part = zarr.open_group(str(graph_store), mode="r"), graph_store.parts("val")[0]
    assert root.attrs["hiergraph"]["digest"] == graph_store.digest
    found = {name: array[...] for name, array in root[part.path].arrays()}
    np.testing.assert_equal(found, graph_store.read(part, part.digests))


def test_inspect_lists_where_each_sample_went(graph_store, cli):
    listed = cli("inspect", graph_store, "--samples", "--json")
    assert listed == [
        {"name": name, "split": split, "label": name.partition("/")[0]}
        for split in ("train", "val", "test")
        for name in graph_store.column(split, "name")
    ]
    assert list(csv.DictReader(io.StringIO(cli("inspect", graph_store, "--samples")))) == listed


def test_a_name_is_never_a_formula():
    write_csv(text := io.StringIO(), [["=1+1", " @a", "-x.png", 'a,"b"', "-1", -2.5]])
    cells = ["'=1+1", "' @a", "'-x.png", 'a,"b"', "-1", "-2.5"]
    assert list(csv.reader([text.getvalue()])) == [cells]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda shard: os.truncate(shard, 99),
        lambda shard: os.truncate(shard, 0),
        Path.unlink,
        lambda shard: os.truncate(shard.parents[2] / "zarr.json", 50),
        lambda shard: shutil.rmtree(shard.parents[3]),
    ],
)
def test_damage_is_named_and_repaired_alone(copy, graph_store, pictures, cli, damage):
    damage(copy / "train/00002/x32/c/0/0")
    before = file_times(copy)
    assert "train/00002" in cli("inspect", copy, "--verify", fails=True)
    with pytest.raises(HiergraphError, match="Part train/00002"):
        Store(copy).read(graph_store.parts("train")[2], ["x32"])
    repaired = build_graphs(pictures, copy, SETTINGS, IN_PROCESS)
    assert (repaired.digest, repaired.damaged_parts()) == (graph_store.digest, [])
    rewritten = {path for path, _ in file_times(copy).items() - before.items()}
    assert {path.relative_to(copy).parts[:2] for path in rewritten} == {("train", "00002")}


@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: os.truncate(path, 0)])
def test_a_damaged_manifest_is_refused_then_rebuilt(copy, graph_store, pictures, damage):
    damage(copy / "zarr.json")
    with pytest.raises(HiergraphError, match="unfinished, or its manifest is damaged"):
        Store(copy)
    assert build_graphs(pictures, copy, SETTINGS, IN_PROCESS).digest == graph_store.digest


def test_a_newer_format_is_refused(copy, pictures):
    root = json.loads((copy / "zarr.json").read_text())
    root["attributes"]["hiergraph"]["format_version"] = 3
    (copy / "zarr.json").write_text(json.dumps(root))
    for use in (Store, lambda out: build_graphs(pictures, out, SETTINGS, IN_PROCESS)):
        with pytest.raises(HiergraphError, match=r"format version 3.*Upgrade"):
            use(copy)


@pytest.mark.parametrize("name", ["00002/zarr.json", "00002/image/c/0/0", "copy/zarr.json"])
def test_a_read_that_times_out_is_not_damage(copy, pictures, monkeypatch, name):
    cat_file, before = LocalFileSystem.cat_file, file_times(copy)

    def slow(files, path):
        if path.endswith(name):
            raise TimeoutError
        return cat_file(files, path)

    monkeypatch.setattr(LocalFileSystem, "cat_file", slow)
    with pytest.raises(HiergraphError, match="TimeoutError") as raised:
        build_graphs(pictures, copy, SETTINGS, IN_PROCESS)
    assert not isinstance(raised.value, DamagedPartError)
    assert file_times(copy) == before


def test_a_second_build_is_refused(copy, pictures):
    with open_for_writing(Location(copy)), pytest.raises(HiergraphError, match="in use"):
        build_graphs(pictures, copy, SETTINGS, IN_PROCESS)

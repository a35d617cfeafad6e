import errno
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hiergraph.pipeline import GraphSettings, HiergraphError, Store, build_graphs, image_to_graph
from hiergraph.pipeline.images.encoder import PICTURE_ARRAYS, unpack_picture
from hiergraph.pipeline.images.pixels import read_image
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.writer import open_for_writing
from hiergraph.trainer import ShardLoader
from tests.generated import picture, write_pictures
from tests.support import IN_PROCESS, ROOT, file_times, wait_until

pytestmark = pytest.mark.usefixtures("small_parts")
SETTINGS = GraphSettings(views=2)


@pytest.fixture
def copy(graph_store, tmp_path):
    return shutil.copytree(str(graph_store), tmp_path / "copy")


def test_holds_each_image_and_its_graph(graph_store, pictures):
    assert graph_store.splits == {"train": 72, "val": 6, "test": 12}
    names = [name for split in graph_store.splits for name in graph_store.column(split, "name")]
    assert sorted(names) == sorted(str(p.relative_to(pictures)) for p in pictures.glob("*/*"))
    arrays = graph_store.read(graph_store.parts("train")[3], [*PICTURE_ARRAYS, "name", "y"])
    assert len(set(arrays["y"])) > 1
    for row, name in enumerate(arrays["name"]):
        image, tree = unpack_picture(arrays, row)
        np.testing.assert_array_equal(image, read_image(pictures / name))
        np.testing.assert_equal(vars(tree), vars(image_to_graph(image)))
        assert name.startswith(graph_store.classes[arrays["y"][row]])


def test_views_are_segmented_afresh_and_for_training_only(graph_store):
    assert {part.split for part in graph_store.all_parts if part.view} == {"train"}
    plain, moved = (
        graph_store.read(graph_store.parts("train", v)[0], [*PICTURE_ARRAYS, "index"])
        for v in (0, 1)
    )
    np.testing.assert_array_equal(plain["index"], moved["index"])
    image, tree = unpack_picture(moved, 0)
    assert (image != unpack_picture(plain, 0)[0]).any()
    np.testing.assert_array_equal(tree.x, image_to_graph(image).x)


def test_the_format_pages_example(graph_store):
    page = (ROOT / "docs" / "format.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    found = {}
    exec(code.replace("data/cifar10.zarr", str(graph_store)), found)
    _, tree = unpack_picture(
        graph_store.read(graph_store.parts("test")[0], PICTURE_ARRAYS), found["i"]
    )
    np.testing.assert_equal({name: found[name] for name in vars(tree)}, vars(tree))


def test_local_workers_give_the_same_digest(graph_store, pictures, tmp_path):
    environment = dict(os.environ)
    store = build_graphs(pictures, tmp_path, SETTINGS, replace(IN_PROCESS, workers=2))
    assert store.manifest == graph_store.manifest
    assert os.environ == environment


def test_a_finished_store_is_left_alone(copy, pictures, capsys):
    before = file_times(copy)
    build_graphs(pictures, copy, SETTINGS, IN_PROCESS)
    assert "nothing left to do" in capsys.readouterr().err
    with pytest.raises(HiergraphError, match="segments was 20 and is now 9"):
        build_graphs(pictures, copy, replace(SETTINGS, segments=9), IN_PROCESS)
    assert file_times(copy) == before


def test_a_changed_source_needs_overwrite(tmp_path):
    source, out = write_pictures(tmp_path / "source", 4), tmp_path / "store"
    first = build_graphs(source, out, options=IN_PROCESS).digest
    (out / "notes.txt").write_text("mine")
    Image.fromarray(picture(99)).save(source / "red" / "002.png")
    with pytest.raises(HiergraphError, match="source has changed"):
        build_graphs(source, out, options=IN_PROCESS)
    assert Store(out).digest == first
    assert build_graphs(source, out, options=replace(IN_PROCESS, overwrite=True)).digest != first
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["train/notes.txt", "zarr.json"])
def test_a_foreign_folder_is_never_overwritten(pictures, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"zarr_format": 3, "node_type": "group"}')
    before = set(tmp_path.rglob("*"))
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(HiergraphError, match="left alone"):
            build_graphs(pictures, out, options=replace(IN_PROCESS, overwrite=True))
    assert set(tmp_path.rglob("*")) == before


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda shard: os.truncate(shard, 999),
        lambda shard: os.truncate(shard, 0),
        Path.unlink,
        lambda shard: shutil.rmtree(shard.parents[3]),
    ],
)
def test_damage_is_named_and_repaired_alone(copy, graph_store, pictures, cli, damage):
    damage(copy / "train/00002/x/c/0/0")
    before = file_times(copy)
    assert "train/00002" in cli("inspect", copy, "--verify", fails=True)
    with pytest.raises(HiergraphError, match="Part train/00002"):
        list(ShardLoader(copy))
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


def test_a_wrong_path_is_not_created(tmp_path):
    with pytest.raises(HiergraphError, match="typo does not exist"):
        Store(tmp_path / "typo")
    with pytest.raises(HiergraphError, match="typo does not exist"):
        build_graphs(tmp_path / "typo", tmp_path / "store")
    assert not list(tmp_path.iterdir())


def test_unreadable_files_are_listed_together(tmp_path):
    source, out = write_pictures(tmp_path / "source", 8), tmp_path / "store"
    (source / "red" / "empty.png").touch()
    os.truncate(source / "blue" / "000.png", 200)
    with pytest.raises(HiergraphError, match=r"(?s)blue/000\.png.*red/empty\.png.*--skip-bad"):
        build_graphs(source, out, options=IN_PROCESS)
    before = file_times(out)
    store = build_graphs(source, out, options=replace(IN_PROCESS, skip_bad=True))
    assert list(store.manifest["skipped"]) == ["blue/000.png", "red/empty.png"]
    assert sum(store.splits.values()) == 23
    assert file_times(out) == before


def test_a_mended_file_needs_no_overwrite(tmp_path):
    source = write_pictures(tmp_path / "source", 8)
    clean = build_graphs(source, tmp_path / "clean", options=IN_PROCESS)
    os.truncate(source / "blue" / "000.png", 200)
    with pytest.raises(HiergraphError, match=r"000\.png"):
        build_graphs(source, tmp_path / "store", options=IN_PROCESS)
    write_pictures(source, 8)
    assert build_graphs(source, tmp_path / "store", options=IN_PROCESS).digest == clean.digest


def test_a_passing_read_fault_is_not_remembered(graph_store, pictures, tmp_path, monkeypatch):
    def unreachable(path):
        raise HiergraphError("the network share is down")

    with monkeypatch.context() as patch:
        patch.setattr("hiergraph.pipeline.images.encoder.read_image", unreachable)
        with pytest.raises(HiergraphError, match="Cannot read 90 of"):
            build_graphs(pictures, tmp_path, SETTINGS, IN_PROCESS)
    assert build_graphs(pictures, tmp_path, SETTINGS, IN_PROCESS).digest == graph_store.digest


def test_a_second_build_is_refused(copy, pictures):
    with open_for_writing(Location(copy)), pytest.raises(HiergraphError, match="in use"):
        build_graphs(pictures, copy, SETTINGS, IN_PROCESS)


def test_a_full_disk_then_freed(graph_store, pictures, tmp_path, cli, monkeypatch):
    rename = Path.replace

    def until_full(path, target):
        if "00004" in str(target) and "parent" in str(target):
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(path, target)

    command = ("graphs", pictures, "--out", tmp_path, "--views", 2, "--workers", 0)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", until_full)
        assert "No space left" in cli(*command, fails=True)
    assert graph_store.digest in cli(*command)


# Imports once, then forks a build for each line that it reads, so that twenty kills are quick.
BUILDER = """
import os, sys
from hiergraph.pipeline import GraphSettings, JobOptions, build_graphs, image_to_graph
from hiergraph.pipeline.images.encoder import GraphEncoder
from tests.generated import picture
GraphEncoder.part_size = lambda *_: 8
encoder = GraphEncoder(GraphSettings())
encoder.pack([encoder.encode(picture(0))])
for line in sys.stdin:
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        build_graphs(sys.argv[1], sys.argv[2], GraphSettings(views=2), JobOptions(workers=0))
        sys.stdin.read()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_twenty_kills(graph_store, pictures, tmp_path):
    moments = random.Random(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", BUILDER, pictures, tmp_path]
    with subprocess.Popen(command, **pipes, text=True, cwd=ROOT) as builder:
        for kill in range(20):
            print(file=builder.stdin, flush=True)
            build = int(builder.stdout.readline())
            wait_until(lambda parts=kill: len(list(tmp_path.glob("*/0*"))) >= parts)
            time.sleep(moments.uniform(0, 0.1))
            os.kill(build, 9)
            assert int(builder.stdout.readline()) == -9
    store = build_graphs(pictures, tmp_path, SETTINGS, IN_PROCESS)
    assert (store.digest, store.damaged_parts()) == (graph_store.digest, [])

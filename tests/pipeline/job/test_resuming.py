import errno
import os
import random
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from hiergraph.pipeline import (
    GraphSettings,
    HiergraphError,
    Store,
    build_graphs,
)
from hiergraph.pipeline.images import encoder
from hiergraph.pipeline.images.stages import PluginError, register_segmenter
from hiergraph.pipeline.job import parts, plan
from tests.generated import picture, write_pictures
from tests.support import IN_PROCESS, ROOT, file_times, wait_until

pytestmark = pytest.mark.usefixtures("small_parts")
SETTINGS = GraphSettings(views=2)
OVERWRITE, SKIP_BAD = replace(IN_PROCESS, overwrite=True), replace(IN_PROCESS, skip_bad=True)


@pytest.fixture
def copy(graph_store, tmp_path):
    return shutil.copytree(str(graph_store), tmp_path / "copy")


@pytest.fixture
def source(tmp_path):
    return write_pictures(tmp_path / "source", 4)


def stop_at_the_test_split(*arguments):
    write_part = parts.write_part

    def interrupt(folder, *rest):
        if Path(str(folder)).parent.name == "test":
            raise KeyboardInterrupt
        return write_part(folder, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "write_part", interrupt)
        with pytest.raises(KeyboardInterrupt):
            build_graphs(*arguments)


def test_a_finished_store_is_left_alone(copy, pictures, capsys):
    before = file_times(copy)
    build_graphs(pictures, copy, SETTINGS, IN_PROCESS)
    assert "nothing left to do" in capsys.readouterr().err
    with pytest.raises(HiergraphError, match="segments was 20 and is now 9"):
        build_graphs(pictures, copy, replace(SETTINGS, segments=9), IN_PROCESS)
    assert file_times(copy) == before


def test_a_changed_source_needs_overwrite(source, tmp_path):
    first = build_graphs(source, tmp_path / "store", options=IN_PROCESS).digest
    Image.fromarray(picture(99)).save(source / "red" / "002.png")
    with pytest.raises(HiergraphError, match="source has changed"):
        build_graphs(source, tmp_path / "store", options=IN_PROCESS)
    assert build_graphs(source, tmp_path / "store", options=OVERWRITE).digest != first


def test_the_old_store_stays_until_the_new_is_complete(copy, graph_store, source, tmp_path):
    (source / "red" / "bad.png").touch()
    with pytest.raises(HiergraphError, match=r"bad\.png"):
        build_graphs(source, copy, GraphSettings(7), OVERWRITE)
    (source / "red" / "bad.png").unlink()
    stop_at_the_test_split(source, copy, SETTINGS, OVERWRITE)
    assert (Store(copy).digest, Store(copy).damaged_parts()) == (graph_store.digest, [])

    staged = {p: when for p, when in file_times(copy).items() if "train/00000-b" in p.as_posix()}
    store = build_graphs(source, copy, SETTINGS, OVERWRITE)
    assert staged
    assert staged.items() <= file_times(copy).items()
    assert {p.relative_to(copy).as_posix() for p in copy.glob("*/0*")} == {
        part.path for part in store.all_parts
    }
    assert store.digest == build_graphs(source, tmp_path / "fresh", SETTINGS, IN_PROCESS).digest


@pytest.mark.parametrize("change", ["features", "library"])
def test_an_upgrade_never_mixes_old_parts_with_new(source, tmp_path, monkeypatch, change):
    out = tmp_path / "store"
    stop_at_the_test_split(source, out, SETTINGS, IN_PROCESS)
    before = file_times(out)
    if change == "features":
        monkeypatch.setattr(encoder, "FEATURE_VERSION", 999)
    else:
        monkeypatch.setattr(plan, "versions", lambda *_: {"numpy": "99"})
    build_graphs(source, out, SETTINGS, IN_PROCESS)
    assert before
    assert not before.items() & file_times(out).items()


def test_a_plug_in_that_fails_or_changes(source, tmp_path):
    out, settings = tmp_path / "store", GraphSettings(segmenter="changing", views=1)
    register_segmenter("changing")(lambda image, segments: image[1:, :, 0])
    with pytest.raises(PluginError, match=r"\.png: .*changing"):
        build_graphs(source, out, settings, SKIP_BAD)
    register_segmenter("changing")(lambda image, segments: image[..., 0] // 128)
    first = build_graphs(source, out, settings, IN_PROCESS).digest
    register_segmenter("changing")(lambda image, segments: image[..., 1] // 128)
    with pytest.raises(HiergraphError, match=r"built differently.*changing"):
        build_graphs(source, out, settings, IN_PROCESS)
    assert build_graphs(source, out, settings, OVERWRITE).digest != first


def test_a_finished_format_1_store_is_kept_until_overwritten(tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "old")
    out, before = old / "graphs.zarr", file_times(old / "graphs.zarr")
    source, settings = old / "pictures", GraphSettings(4, size=16)
    assert build_graphs(source, out, settings, IN_PROCESS).manifest["format_version"] == 1
    with pytest.raises(HiergraphError, match="mirror was True and is now False"):
        build_graphs(source, out, replace(settings, mirror=False), IN_PROCESS)
    (source / "red/002.png").rename(source / "blue/002.png")
    with pytest.raises(HiergraphError, match="samples or their classes differ"):
        build_graphs(source, out, settings, IN_PROCESS)
    assert file_times(out) == before

    old_keys = {key for split in ("train", "val", "test") for key in Store(out).keys(split)["file"]}
    store = build_graphs(source, out, settings, OVERWRITE)
    assert (store.manifest["format_version"], file_times(out).keys() & before) == (2, set())
    assert old_keys.issuperset(store.keys("train")["file"])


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


def test_skipping_never_empties_a_class(source, tmp_path):
    for number, path in enumerate((source / "red").iterdir()):
        path.write_text(f"an error page {number}")
    with pytest.raises(HiergraphError, match="no training samples of the classes red"):
        build_graphs(source, tmp_path / "store", options=SKIP_BAD)


def test_a_passing_read_fault_is_not_remembered(graph_store, pictures, tmp_path, monkeypatch):
    def unreachable(*_):
        raise HiergraphError("Cannot read it") from OSError("the network share is down")

    with monkeypatch.context() as patch:
        patch.setattr(encoder.GraphEncoder, "decode", unreachable)
        with pytest.raises(HiergraphError, match="Cannot read 90 of"):
            build_graphs(pictures, tmp_path, SETTINGS, IN_PROCESS)
    assert build_graphs(pictures, tmp_path, SETTINGS, IN_PROCESS).digest == graph_store.digest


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


# Imports once, then forks a build for each line that it reads, so that many kills are quick.
BUILDER = """
import os, sys
from hiergraph.pipeline import GraphSettings, JobOptions, build_graphs
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.sources import open_images
import zarr
GraphEncoder.part_size = lambda *_: 8
samples = open_images(sys.argv[1], None)
GraphEncoder(GraphSettings()).fitted(samples).expected_bytes(samples)
for line in sys.stdin:
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        build_graphs(*sys.argv[1:], GraphSettings(views=2), JobOptions(workers=0, overwrite=True))
        sys.stdin.read()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_kills_while_one_store_replaces_another(graph_store, pictures, source, tmp_path):
    out, moments = tmp_path / "store", random.Random(0)
    digests = {build_graphs(source, out, options=IN_PROCESS).digest, graph_store.digest}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", BUILDER, pictures, out]
    with subprocess.Popen(command, **pipes, text=True, cwd=ROOT) as builder:
        for begun in range(1, 22, 4):
            print(file=builder.stdin, flush=True)
            build = int(builder.stdout.readline())
            wait_until(lambda count=begun: len(list(out.glob("*/0*-b"))) >= count)
            time.sleep(moments.uniform(0, 0.03))
            os.kill(build, 9)
            assert int(builder.stdout.readline()) == -9
            assert Store(out).digest in digests
            assert Store(out).column("test", "y").size
    store = build_graphs(pictures, out, SETTINGS, OVERWRITE)
    assert (store.digest, store.damaged_parts()) == (graph_store.digest, [])
    assert not list(out.rglob("*.partial"))

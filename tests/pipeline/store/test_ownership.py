"""Only files that we wrote are deleted, and only by their own names."""

import shutil
from dataclasses import replace

import pytest

from hiergraph.pipeline import GraphSettings, HiergraphError, build_graphs
from hiergraph.pipeline.sources.archives import unpack
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.scratch import noting, scratch_folder
from tests.generated import write_pictures
from tests.support import IN_PROCESS

OVERWRITE = replace(IN_PROCESS, overwrite=True)
GROUP = '{"zarr_format": 3, "node_type": "group"}'


@pytest.fixture
def source(tmp_path):
    return write_pictures(tmp_path / "source", 4)


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(GROUP)
    return [folder / name for name in names]


@pytest.mark.parametrize("left", [(), ("hiergraph-build/lock",)])
@pytest.mark.parametrize("name", ["train/notes.txt", "zarr.json"])
def test_a_foreign_folder_is_never_claimed(pictures, tmp_path, name, left):
    put(tmp_path, name, *left)
    before = set(tmp_path.rglob("*"))
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(HiergraphError, match="left alone"):
            build_graphs(pictures, out, options=OVERWRITE)
    assert set(tmp_path.rglob("*")) == before


def test_a_failed_build_leaves_what_it_found(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "empty")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    before = set(tmp_path.rglob("*"))
    for out in ("empty", "link", "new/deep/store"):
        for source in ("typo", "cut.zip"):
            with pytest.raises(HiergraphError, match=source):
                build_graphs(tmp_path / source, tmp_path / out)
    assert set(tmp_path.rglob("*")) == before


def test_images_put_into_a_failed_builds_folder_survive(tmp_path):
    put(tmp_path / "junk", "cat/a.png", "dog/b.png")
    with pytest.raises(HiergraphError, match="Cannot read 2"):
        build_graphs(tmp_path / "junk", tmp_path / "data", options=IN_PROCESS)
    images = list(write_pictures(tmp_path / "data" / "train", 4).glob("*/*.png"))
    store = build_graphs(tmp_path / "data", tmp_path / "data", options=IN_PROCESS)
    assert store.classes == ["blue", "green", "red"]
    assert sum(path.exists() for path in images) == 12


def test_overwriting_keeps_everything_that_is_not_ours(source, tmp_path):
    out = tmp_path / "s[1]"
    build_graphs(source, out, options=IN_PROCESS)
    theirs = put(tmp_path, "s1/train/00000/y/c/0", "s1/zarr.json") + put(
        out,
        *("notes.txt", "runs/a/run.json", "val/notes.txt", "test/00007/zarr.json"),
        *("train/00000/notes.txt", "train/00000/y/notes.txt", "train/00000/mine/c/0"),
        "hiergraph-build/unpacked/notes.txt",
    )
    inside = shutil.move(source, out / "train" / "photos")
    theirs += inside.glob("*/*")
    for segments in (5, 6):
        assert not build_graphs(inside, out, GraphSettings(segments), OVERWRITE).damaged_parts()
    assert [path for path in theirs if not path.exists()] == []
    assert not list(out.glob("*/*-b"))


@pytest.mark.parametrize("out", ["store", "out/store", "only/store", "only/red/store"])
def test_a_store_inside_its_source_changes_nothing(tmp_path, out):
    source = write_pictures(tmp_path / "source" / "only", 4).parent
    beside = build_graphs(source, tmp_path / "beside", options=IN_PROCESS)
    for _ in range(2):
        assert build_graphs(source, source / out, options=IN_PROCESS).digest == beside.digest


def test_a_killed_builds_scratch_is_cleared_by_name(source, tmp_path):
    archive = tmp_path / shutil.make_archive(source, "zip", tmp_path, "source")
    killed = tmp_path / "store" / "hiergraph-build" / f"scratch-{'0' * 16}"
    with noting(killed) as note:
        unpack(archive, killed, note)
        note("../../../source.zip")
    theirs = put(killed, "source/red/mine.png")
    with scratch_folder(Location(tmp_path / "store")) as scratch, noting(scratch) as note:
        note("rows").touch()
    assert [path for path in (tmp_path / "store").rglob("*") if path.is_file()] == theirs
    assert archive.exists()


def test_a_tilde_is_the_home_folder(source, tmp_path, monkeypatch, cli):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(source)
    cli("graphs", "~/source", "--out=~/store")
    assert (tmp_path / "store" / "zarr.json").exists()

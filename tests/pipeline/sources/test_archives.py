import hashlib
import io
import os
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.sources.archives import unpack
from hiergraph.pipeline.sources.named import Download, find_or_fetch
from tests.support import free_port

needs_symlinks = pytest.mark.skipif(os.name == "nt", reason="Windows keeps links to folders back")


def write_tar(path, *members):
    """Each member is a name and its bytes, or a name, a type and where it links to."""
    with tarfile.open(path, "w:gz") as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size, info.mode = len(rest[0]), 0o4000
                archive.addfile(info, io.BytesIO(rest[0]))
            else:
                info.type, info.linkname = rest
                archive.addfile(info)
    return path


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_tar_gives_plain_files(tmp_path):
    archive = write_tar(
        tmp_path / "a.tgz",
        ("cat/chained", tarfile.SYMTYPE, "soft"),
        ("cat/soft", tarfile.SYMTYPE, "../dog/1"),
        ("./dog/1", b"old"),
        ("/dog/1", b"new"),
        ("cat/hard", tarfile.LNKTYPE, "dog/1"),
        ("pipe", tarfile.FIFOTYPE, ""),
    )
    noted = []
    unpack(archive, tmp_path / "out", noted.append)
    names = ["cat/chained", "cat/soft", "cat/hard", "dog/1"]
    assert set(noted) == {*names, "cat", "dog"}
    assert contents(tmp_path / "out") == dict.fromkeys(names, b"new")
    assert sorted(os.listdir(tmp_path / "out")) == ["cat", "dog"]
    assert (tmp_path / "out/dog/1").stat().st_mode & 0o4600 == 0o600


@needs_symlinks
def test_links_to_folders_survive_a_move(tmp_path, capsys):
    members = ("all/cat/1", b"1"), ("train/cat", tarfile.SYMTYPE, "../all/cat")
    unpack(write_tar(tmp_path / "a.tgz", *members, ("x", tarfile.SYMTYPE, "y")), tmp_path / "out")
    assert ((tmp_path / "out").rename(tmp_path / "moved") / "train/cat/1").read_bytes() == b"1"
    assert "lead nowhere, such as 'x'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "members",
    [
        [("../notes", b"lost")],
        [("a\\..\\..\\notes", b"lost")],
        [("up", tarfile.SYMTYPE, ".."), ("up/notes", b"lost")],
        [("copy", tarfile.LNKTYPE, "../notes"), ("copy", b"lost")],
        [("copy", tarfile.SYMTYPE, "../notes")],
        pytest.param(
            [("here", tarfile.SYMTYPE, "."), ("here/up", tarfile.SYMTYPE, "..")],
            marks=needs_symlinks,
        ),
    ],
)
def test_tar_reaches_nothing_outside(tmp_path, members):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(HiergraphError, match=r"a\.tgz: .*outside it"):
        unpack(write_tar(tmp_path / "a.tgz", *members), tmp_path / "out")
    assert (tmp_path / "notes").read_text() == "mine"


def test_zip_names_as_other_programs_write_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("../pets/", "../pets/cat/1", "pets\\dog\\", "pets\\dog\\2"):
            archive.writestr(name, name[-1].strip("/\\"))
    unpack(tmp_path / "a.zip", tmp_path / "out")
    assert contents(tmp_path / "out") == {"pets/cat/1": b"1", "pets/dog/2": b"2"}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_larger_than_the_disk_is_refused_unopened(tmp_path, monkeypatch, kind):
    (tmp_path / "set").mkdir()
    for number in range(10):
        (tmp_path / "set" / str(number)).write_bytes(bytes(100_000))
    archive = tmp_path / shutil.make_archive(tmp_path / "a", kind, tmp_path / "set")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=900_000))
    with pytest.raises(HiergraphError, match="larger disk"):
        unpack(archive, tmp_path / "out")
    assert not os.listdir(tmp_path / "out")


def test_an_archive_that_is_already_there_is_hashed(tmp_path):
    archive = write_tar(tmp_path / "set.tgz", ("set/1", b"published"))
    published = archive.read_bytes()
    download = Download("set.tgz", hashlib.sha256(published).hexdigest(), (), ("set",))
    write_tar(archive, ("set/1", b"altered"))
    with pytest.raises(HiergraphError, match=r"set\.tgz is damaged"):
        find_or_fetch(download, tmp_path)
    assert os.listdir(tmp_path) == ["set.tgz"]
    archive.write_bytes(published)
    assert contents(find_or_fetch(download, tmp_path)) == {"1": b"published"}


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
@pytest.mark.parametrize("kept", [0, 100, 1024, 4096])
def test_a_cut_archive_is_named(tmp_path, kind, kept):
    (tmp_path / "set").mkdir()
    for number in range(9):
        (tmp_path / "set" / str(number)).write_bytes(hashlib.shake_128(bytes(number)).digest(1000))
    archive = tmp_path / shutil.make_archive(tmp_path / "a", kind, tmp_path / "set")
    os.truncate(archive, kept)
    with pytest.raises(HiergraphError, match=archive.name):
        unpack(archive, tmp_path / "out")


@pytest.fixture
def mirror(tmp_path):
    """A download whose mirrors are dead, an error page, and good, in that order."""
    for folder in ("bad", "good"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bad" / "set.tgz").write_text("<html>Try later</html>")
    content = write_tar(tmp_path / "good" / "set.tgz", ("set/1", b"published")).read_bytes()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        places = (f"{free_port()}/", f"{server.server_port}/bad/", f"{server.server_port}/good/")
        mirrors = tuple(f"http://127.0.0.1:{place}" for place in places)
        yield Download("set.tgz", hashlib.sha256(content).hexdigest(), mirrors, ("set",))
        server.shutdown()


def test_a_download_falls_over_to_a_good_mirror(mirror, tmp_path):
    folder = find_or_fetch(mirror, tmp_path / "raw")
    assert contents(folder) == {"1": b"published"}
    assert find_or_fetch(replace(mirror, mirrors=()), tmp_path / "raw") == folder


def test_a_failed_download_keeps_nothing(mirror, tmp_path):
    with pytest.raises(HiergraphError, match="local copy"):
        find_or_fetch(replace(mirror, mirrors=mirror.mirrors[:2]), tmp_path / "raw")
    assert not os.listdir(tmp_path / "raw")

import hashlib
import io
import os
import pickle
import shutil
import threading
import unicodedata
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hiergraph.pipeline import GraphSettings, HiergraphError, build_graphs
from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.images import pixels
from hiergraph.pipeline.images.pixels import read_image, to_rgb
from hiergraph.pipeline.sources import open_images, splits
from hiergraph.pipeline.sources.named import Download, find_or_fetch
from hiergraph.pipeline.sources.samples import TEST, TRAIN, VAL, Samples, make_table
from tests.generated import COLOURS, labelled_pictures, picture, write_cifar, write_pictures
from tests.support import IN_PROCESS, free_port


@pytest.fixture
def opened(tmp_path):
    return lambda source, limit=None: open_images(source, tmp_path / "scratch", limit)


def pack(folder, kind="gztar"):
    return Path(shutil.make_archive(f"{folder}-packed", kind, folder.parent, folder.name))


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("version", "protocol"), [("binary", 0), ("python", 2), ("python", 4), ("python", 5)]
)
def test_cifar_versions(tmp_path, opened, version, protocol, packed, hundred):
    train, test = write_cifar(tmp_path / "cifar", version, 4, hundred, protocol)
    samples = opened(pack(tmp_path / "cifar") if packed else tmp_path / "cifar")
    np.testing.assert_array_equal(list(samples.contents()), [*train, *test])
    assert samples.classes == list(COLOURS)
    assert samples.table["label"][:4].tolist() == [0, 1, 2, 0]
    assert samples.names()[-1] == "test/3"


def test_python_2_archive(shared_data, opened):
    samples = opened(shared_data / "samples" / "cifar-10-python-120.tar.gz")
    assert np.bincount(samples.table["split"]).tolist() == [90, 10, 20]
    assert samples.classes[:2] == ["airplane", "automobile"]


def test_validation_is_the_authors():
    samples = Samples(Path(), [], [], make_table([np.zeros(50_000)], [TRAIN]))
    chosen = np.flatnonzero(splits.with_cifar_validation(samples).table["split"] == VAL)
    assert set(chosen) == set(np.random.RandomState(1).permutation(50_000)[:5000])


def test_a_pickle_runs_no_code(tmp_path, opened):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_cifar(tmp_path / "cifar", "python")
    (tmp_path / "cifar" / "data_batch_2").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(HiergraphError, match=r"data_batch_2.*only NumPy"):
        opened(tmp_path / "cifar")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content", [b"\x80\x02}r\xff\xff\xff\x7f.", b"\x80\x05\x96\0\0\0\0\x40\0\0\0."]
)
def test_a_pickle_cannot_claim_more_memory_than_it_holds(tmp_path, opened, content):
    write_cifar(tmp_path / "cifar", "python")
    (tmp_path / "cifar" / "batches.meta").write_bytes(content)
    with pytest.raises(HiergraphError, match=r"batches.meta: (it is a damaged|expected \d+ bytes)"):
        opened(tmp_path / "cifar")


def test_an_error_with_no_words_is_named():
    with pytest.raises(HiergraphError, match=r"^Cannot read f: MemoryError$"), reading("f"):
        raise MemoryError


@pytest.mark.parametrize(
    ("version", "name"), [("binary", "test_batch.bin"), ("python", "test_batch")]
)
def test_cut_or_missing_batch(tmp_path, opened, version, name):
    write_cifar(tmp_path / "cifar", version)
    os.truncate(tmp_path / "cifar" / name, 5000)
    with pytest.raises(HiergraphError, match=f"Cannot read .*{name}"):
        opened(tmp_path / "cifar")
    (tmp_path / "cifar" / name).unlink()
    with pytest.raises(HiergraphError, match=f"lacks {name}"):
        opened(tmp_path / "cifar")


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
@pytest.mark.parametrize("kept", [0, 100, 1024, 4096])
def test_cut_archive(tmp_path, opened, kind, kept):
    archive = pack(write_pictures(tmp_path / "pictures", 3), kind)
    os.truncate(archive, kept)
    with pytest.raises(HiergraphError, match=archive.name):
        opened(archive)


@pytest.fixture
def mirror(tmp_path):
    """A download whose mirrors are dead, an error page, and good, in that order."""
    write_cifar(tmp_path / "cifar", "python")
    content = pack(tmp_path / "cifar").read_bytes()
    for folder, served in (("bad", b"<html>Try later</html>"), ("good", content)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "c.tar.gz").write_bytes(served)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        places = (f"{free_port()}/", f"{server.server_port}/bad/", f"{server.server_port}/good/")
        mirrors = tuple(f"http://127.0.0.1:{place}" for place in places)
        yield Download("c.tar.gz", hashlib.sha256(content).hexdigest(), mirrors, ("cifar",))
        server.shutdown()


def test_download_falls_over_to_a_good_mirror(mirror, tmp_path):
    folder = find_or_fetch(mirror, tmp_path / "raw")
    assert (folder / "test_batch").read_bytes() == (tmp_path / "cifar" / "test_batch").read_bytes()
    assert find_or_fetch(replace(mirror, mirrors=()), tmp_path / "raw") == folder


def test_failed_download_keeps_nothing(mirror, tmp_path):
    with pytest.raises(HiergraphError, match="local copy"):
        find_or_fetch(replace(mirror, mirrors=mirror.mirrors[:2]), tmp_path / "raw")
    assert not list((tmp_path / "raw").iterdir())


@pytest.mark.parametrize("kind", [None, "zip"])
def test_split_folders_match_classes_by_name(tmp_path, opened, kind):
    root = tmp_path / "pets"
    files = ["train/café/a.PNG", "train/犬/b.jpg", "train/犬/c.webp", "valid/犬/d.bmp"]
    files += [f"Test/{unicodedata.normalize('NFD', 'CAFÉ')}/e.tif"]
    for name in [*files, "train/犬/._b.jpg", "__MACOSX/train/犬/b.jpg", "train/.cache/f.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(0)).save(root / name)
    samples = opened(pack(root, kind) if kind else root)
    assert samples.classes == ["café", "犬"]
    assert samples.table[["split", "label"]].tolist() == [
        *((TEST, 0), (TRAIN, 0), (TRAIN, 1), (TRAIN, 1), (VAL, 1))
    ]


def test_missing_splits_and_limit_cover_every_class(pictures, opened):
    for limit, expected in ((None, [24, 2, 4]), (15, [3, 1, 1])):
        table = opened(pictures, limit).table
        for label in range(3):
            assert np.bincount(table["split"][table["label"] == label]).tolist() == expected


def test_a_class_may_be_called_train(tmp_path, opened):
    (write_pictures(tmp_path / "vehicles", 3) / "red").rename(tmp_path / "vehicles" / "train")
    assert opened(tmp_path / "vehicles").classes == ["blue", "green", "train"]


def test_ambiguous_folders_are_explained(tmp_path, opened):
    write_pictures(tmp_path / "set" / "train", 2)
    (write_pictures(tmp_path / "set" / "test", 1) / "red").rename(tmp_path / "set" / "test" / "rde")
    with pytest.raises(HiergraphError, match="rde"):
        opened(tmp_path / "set")
    Image.fromarray(picture(0)).save(tmp_path / "set" / "test" / "loose.png")
    with pytest.raises(HiergraphError, match=r"test/loose\.png"):
        opened(tmp_path / "set")


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x.transpose(0, 3, 1, 2),
        np.asfortranarray,
    ],
)
def test_npz_spellings(tmp_path, opened, convert):
    images, labels = labelled_pictures(12)
    arrays = {"x_train": convert(images[:9]), "y_train": labels[:9, None] + 1}
    arrays |= {"test_images": convert(images[9:]), "test_labels": labels[9:] + 1.0}
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    samples = opened(tmp_path / "set.npz")
    np.testing.assert_array_equal([to_rgb(row) for row in samples.contents()], images)
    assert (samples.classes, samples.table["label"].tolist()) == (["1", "2", "3"], labels.tolist())


def test_npz_with_other_names(tmp_path, opened):
    np.savez(tmp_path / "set.npz", foo=np.zeros(3))
    with pytest.raises(HiergraphError, match=r"set\.npz has the arrays foo"):
        opened(tmp_path / "set.npz")


COLOUR = picture(1, shape=(20, 28)) // 64 * 64
GREY = COLOUR[..., :1].repeat(3, 2)
ON_ITS_SIDE = Image.Exif()
ON_ITS_SIDE[0x0112] = 6


@pytest.mark.parametrize(
    ("expected", "image", "name", "options"),
    [
        (COLOUR, Image.fromarray(COLOUR), "a.bmp", {}),
        (COLOUR, Image.fromarray(COLOUR), "a.webp", {"lossless": True}),
        (COLOUR, Image.fromarray(COLOUR), "really-a-png.jpg", {"format": "PNG"}),
        (COLOUR, Image.fromarray(COLOUR).quantize(), "a.png", {}),
        (COLOUR, Image.fromarray(COLOUR).convert("RGBA"), "a.png", {}),
        (COLOUR, Image.fromarray(COLOUR).convert("CMYK"), "a.tiff", {}),
        (COLOUR, Image.fromarray(np.rot90(COLOUR)), "a.png", {"exif": ON_ITS_SIDE}),
        (COLOUR, Image.fromarray(np.rot90(COLOUR)), "a.tiff", {"exif": ON_ITS_SIDE}),
        (GREY, Image.fromarray(GREY[..., 0]), "a.png", {}),
        (GREY, Image.fromarray(GREY[..., 0]).convert("LA"), "a.png", {}),
        (GREY, Image.fromarray(GREY[..., 0] * np.uint16(257)), "a.png", {}),
        (GREY, Image.fromarray(GREY[..., 0] * np.uint16(257)), "a.tiff", {}),
        (GREY, Image.fromarray(GREY[..., 0] / np.float32(255)), "a.tiff", {}),
        (GREY * 0 + 255, Image.new("RGBA", (28, 20), (9, 9, 9, 0)), "a.png", {}),
    ],
)
def test_image_spellings(tmp_path, expected, image, name, options):
    image.save(tmp_path / name, **options)
    np.testing.assert_array_equal(read_image(tmp_path / name), expected)


def test_too_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "MAX_FILE_PIXELS", 1000)
    Image.fromarray(picture(0)).save(tmp_path / "huge.png")
    with pytest.raises(HiergraphError, match=r"huge\.png.*limit of 1,000"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("size", "expected"), [(None, {(32, 32), (112, 224)}), (16, {(16, 16), (8, 16)})]
)
def test_size(tmp_path, size, expected):
    folder = write_pictures(tmp_path / "mixed", 1)
    encoded = io.BytesIO()
    Image.fromarray(picture(0, shape=(300, 600))).save(encoded, "JPEG")
    (folder / "red" / "002.png").write_bytes(encoded.getvalue())
    store = build_graphs(folder, tmp_path / "store", GraphSettings(size=size), IN_PROCESS)
    assert set(map(tuple, store.column("train", "shape"))) == expected

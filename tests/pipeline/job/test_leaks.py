"""Copies that show only once they are decoded, and what a build says of its splits."""

import numpy as np
import pytest
from PIL import Image

from hiergraph.pipeline import GraphSettings, HiergraphError, Store, build_graphs
from hiergraph.pipeline.images.decoding import Decoder
from hiergraph.pipeline.store.digests import key_of_bytes
from tests.generated import labelled_pictures, write_cifar, write_pictures
from tests.support import IN_PROCESS, file_times

ONE_VIEW = GraphSettings(views=1)


def save_again(paths, folder):
    for path in list(paths):
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(folder / path.parent.name / f"{path.stem}.bmp")


def splits_by_stem(store):
    found = {}
    for sample in store.samples():
        found.setdefault(sample["name"][:-4], []).append(sample["split"])
    return found


def test_copies_in_another_format_share_a_split(tmp_path):
    source, out = write_pictures(tmp_path / "source", 8), tmp_path / "store"
    save_again(source.glob("*/*"), source)
    store = build_graphs(source, out, ONE_VIEW, IN_PROCESS)
    assert all(first == second for first, second in splits_by_stem(store).values())
    assert store.splits == {"train": 36, "val": 6, "test": 6}

    (out / store.parts("val")[0].path / "y/c/0").unlink()
    before = file_times(out)
    assert build_graphs(source, out, ONE_VIEW, IN_PROCESS).manifest == store.manifest
    assert {path.parts[-5] for path, _ in before.items() - file_times(out).items()} <= {
        "val",
        "00000",
    }


def test_copies_of_a_given_test_split_leave_the_others(tmp_path, capsys):
    source = write_pictures(tmp_path / "source" / "train", 8).parent
    copied = sorted(source.glob("train/*/00[0-5].png"))
    save_again(copied, source / "test")
    store = build_graphs(source, tmp_path / "store", ONE_VIEW, IN_PROCESS)
    assert store.splits == {"train": 15, "val": 3, "test": 6}
    assert list(store.manifest["left_out"]) == [p.relative_to(source).as_posix() for p in copied]
    assert "6 copies of test samples were left out" in capsys.readouterr().err


def test_folds_agree_about_copies_that_only_some_would_part(tmp_path):
    source, tested = write_pictures(tmp_path / "source", 6), []
    save_again([source / "red/002.png"], source)
    for fold in ("1/3", "2/3", "3/3"):
        store = build_graphs(source, tmp_path / fold, ONE_VIEW, IN_PROCESS, fold=fold)
        tested += store.column("test", "name").tolist()
    assert len(set(tested)) == len(tested) == 19


def test_a_benchmark_keeps_its_splits_and_states_the_overlap(tmp_path):
    write_cifar(tmp_path / "cifar", "binary")
    (tmp_path / "cifar/test_batch.bin").write_bytes(
        (tmp_path / "cifar/data_batch_2.bin").read_bytes()
    )
    store = build_graphs(tmp_path / "cifar", tmp_path / "store", ONE_VIEW, IN_PROCESS)
    assert store.splits == {"train": 18, "val": 2, "test": 4}
    assert store.manifest["overlap"] == {"val": 0, "test": 4}
    assert any("4 test samples have a copy" in note for note in store.manifest["split_notes"])


@pytest.mark.parametrize("convert", [np.asarray, lambda x: x / 255, lambda x: x * np.uint16(257)])
def test_rows_keep_the_key_that_format_1_gave_them(tmp_path, convert):
    images, labels = labelled_pictures(9)
    np.savez(tmp_path / "set.npz", images=convert(images), labels=labels)
    store = build_graphs(tmp_path / "set.npz", tmp_path / "store", ONE_VIEW, IN_PROCESS)
    rows = store.column("test", "index")
    assert store.column("test", "name").tolist() == [f"images[{row}]" for row in rows]
    assert store.keys("test")["file"].tolist() == [key_of_bytes(x.tobytes()) for x in images[rows]]


def test_a_store_like_another_has_views_of_its_own(tmp_path):
    source, mirrored = write_pictures(tmp_path / "source", 4), GraphSettings(5, mirror=True)
    first = build_graphs(source, tmp_path / "first", mirrored, IN_PROCESS).manifest
    turned = GraphSettings(turn=True)
    second = build_graphs(source, tmp_path / "second", turned, IN_PROCESS, like=first).manifest
    assert second["settings"] == first["settings"] | {"mirror": False, "turn": True}


def test_a_store_like_another_knows_its_images_in_any_format(tmp_path, cli):
    source = write_pictures(tmp_path / "source", 4)
    first = build_graphs(source, tmp_path / "first", GraphSettings(5, size=20), IN_PROCESS)
    save_again(source.glob("*/*"), tmp_path / "again")
    command = ("graphs", tmp_path / "again", "--out", tmp_path / "second", "--like", first)
    assert "leave those options out" in cli(*command, "--size", 9, fails=True)
    cli(*command, "--views", 1)
    second = Store(tmp_path / "second")
    assert second.manifest["settings"] == first.manifest["settings"] | {"views": 1}
    np.testing.assert_array_equal(second.keys("test")["content"], first.keys("test")["content"])
    assert not set(second.keys("test")["file"]) & set(first.keys("test")["file"])


def test_the_pass_decodes_each_file_once(tmp_path, monkeypatch):
    source, decoded, decode = write_pictures(tmp_path / "source", 4), [], Decoder.__call__
    monkeypatch.setattr(Decoder, "__call__", lambda *call: decoded.append(call[1]) or decode(*call))
    monkeypatch.setattr(
        "hiergraph.pipeline.job.encoding.say", lambda _: decoded.clear()
    )  # the survey has ended
    build_graphs(source, tmp_path / "store", GraphSettings(views=2), IN_PROCESS)
    assert sorted(decoded) == sorted(source.glob("*/*"))


def test_a_tiny_validation_split_gets_a_remedy(tmp_path, capsys):
    source = write_pictures(tmp_path / "source", 2)
    store = build_graphs(source, tmp_path / "store", ONE_VIEW, IN_PROCESS)
    assert "give a val folder" in capsys.readouterr().err
    with pytest.raises(HiergraphError, match=r"0 in its val split.*give a val folder"):
        store.check_trainable()


def test_too_few_different_samples(tmp_path):
    source = write_pictures(tmp_path / "source", 1)
    for path in list(source.glob("*/*")):
        path.with_stem("copy").write_bytes(path.read_bytes())
    with pytest.raises(HiergraphError, match="too few different samples to split: 3"):
        build_graphs(source, tmp_path / "store", ONE_VIEW, IN_PROCESS)

import shutil
import unicodedata

import pytest

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.sources import open_shapes
from hiergraph.pipeline.sources.samples import TEST, TRAIN, VAL
from tests.pipeline.sources.trees import split_of, splits_by, under, write_tree


@pytest.mark.parametrize("pattern", ["{split}/{{}}", "{{}}/{split}", "pets/v2/{split}/{{}}"])
@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "Test"),
        ("train_set", "test_set"),
        ("Training Data", "Testing Data"),
        ("trainset", "TestImages"),
        ("train2017", "test-1"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training_set/training_set", "test_set"),
        ("train/images", "test/images"),
        ("Train", "Evaluation"),
        ("pets_train", "pets_eval"),
        ("trainval", "test"),
        ("TRAINING_SET", "held-out"),
        ("trn", "tst"),
    ],
)
def test_splits_are_found_under_their_ordinary_names(tmp_path, opened, pattern, train, test):
    folders = under(pattern.format(split=train)) | under(pattern.format(split=test), each=3)
    samples = opened(write_tree(tmp_path / "set", folders))
    assert samples.classes == ["cat", "dog"]
    assert splits_by(samples, lambda name: test in name) == {
        True: {"test"},
        False: {"train", "val"},
    }


@pytest.mark.parametrize(
    "layout",
    [
        under("{}"),
        under("{}/images"),
        under("all/{}"),
        under("train/{}", "test/{}"),
        under("{}/train", "{}/test"),
        under("pets/train/{}", "pets/test/{}"),
    ],
)
def test_one_stray_file_changes_nothing(tmp_path, opened, layout):
    root = write_tree(tmp_path / "set", layout)
    clean = split_of(opened(root))
    above = {folder.rsplit("/", depth)[0] for folder in layout for depth in (1, 2) if "/" in folder}
    strays = ["cover.png", "test/a.png", "test", "meta", *(f"{f}/cover.png" for f in above)]
    strays += ["docs/figure.png"] * bool(above and "cat/images" not in layout)
    for stray in (root / name for name in strays if not (root / name).exists()):
        is_new = not stray.parent.exists()
        stray.parent.mkdir(exist_ok=True)
        stray.write_text("stray")
        samples = opened(root)
        assert samples.classes == ["cat", "dog"], stray
        if "cat/images" in layout and stray.parent.name in samples.classes:
            assert not any(samples.file_groups)  # it is one more sample of its class
        else:
            assert split_of(samples) == clean, stray
        shutil.rmtree(stray.parent) if is_new else stray.unlink()


def test_eval_is_validation_beside_a_test_split(tmp_path, opened):
    samples = opened(write_tree(tmp_path / "set", under("train/{}", "eval/{}", "test/{}")))
    found = splits_by(samples, lambda name: name.split("/")[0])
    assert found == {"train": {"train"}, "eval": {"val"}, "test": {"test"}}


def test_a_patient_in_two_given_splits_is_named(tmp_path, opened):
    folders = under(*(f"train/{{}}/p{n}" for n in range(4)), "test/{}/p2", each=2)
    notes = opened(write_tree(tmp_path / "set", folders)).notes
    assert any("subfolders p2 are in more than one" in note for note in notes)


def test_what_is_ignored_is_named(tmp_path, opened, capsys):
    folders = under("seg_train/seg_train/{}", "seg_test/{}") | {"seg_pred/seg_pred": 7}
    assert len(opened(write_tree(tmp_path / "set", folders))) == 40
    assert "7 files outside the class folders: seg_pred/seg_pred/0.png" in capsys.readouterr().err


@pytest.mark.parametrize("inner", ["", "/images", "/{}-1"])
@pytest.mark.parametrize("name", ["train", "valid", "test_tube", "bullet train"])
def test_a_class_may_sound_like_a_split(tmp_path, opened, name, inner):
    folders = {(top + inner).format(top): 10 for top in ("car", "van", name)}
    assert opened(write_tree(tmp_path / "set", folders)).classes == sorted(["car", "van", name])


@pytest.mark.parametrize(
    ("folders", "seen"),
    [
        (under("train/{}") | {"test": 8}, "test holds 8 files outside any class folder"),
        ({"train": 8, "test": 8, "other": 8}, "files outside any class folder"),
        (under("{}", "test/{}"), "test is named like a split, but lies beside cat, dog"),
        (under("train/{}", "test/{}", "extra/{}"), "extra is no split"),
        (under("train/{}", "test/{}", "test2/{}"), "test, test2 could each be the test split"),
        (under("{}", "{}/test"), "10 files of cat lie in none"),
        (under("{}/a/train", "{}/a/test", "{}/b"), "cat/a holds test, train"),
        (under("v1/train/{}", "v1/test/{}", "v2/train/{}", "v2/test/{}"), "v1, v2, or cat, dog"),
        (under("train/{}") | {"test/cta": 2}, "no training samples of the classes cta"),
        (under("fold1/{}", "fold2/{}"), "could be fold1, fold2, or cat, dog"),
        (under("learn/{}", "evaluation/{}", classes="abcd"), "could be evaluation, learn, or a"),
        (under("tr/{}", "te/{}", classes="abcd"), "could be te, tr, or a"),
        (under("train/patient1/{}", "train/patient2/{}"), "train/patient2, or cat, dog"),
        (under("oslo/{}", "rome/{}"), "classes are oslo, rome, and the groups cat, dog"),
        (under("val/{}", "test/{}"), "no train folder"),
        ({"cat": 9}, "only one class, cat"),
        ({"train/cat": 9, "test/cat": 3}, "only one class, cat"),
        ({"a.png": 1}, "no class folders"),
    ],
)
def test_unclear_layouts_are_refused_with_what_was_seen(tmp_path, opened, folders, seen):
    with pytest.raises(HiergraphError, match=seen):
        opened(write_tree(tmp_path / "set", folders))


@pytest.mark.parametrize("packed", [False, True])
def test_classes_are_matched_by_name(tmp_path, opened, packed):
    files = ["train/café/a.PNG", "train/犬/b.jpg", "train/犬/c.ppm", "valid/犬/d.bmp"]
    files += [f"Test/{unicodedata.normalize('NFD', 'CAFÉ')}/e.tif"]
    files += ["train/犬/._b.jpg", "__MACOSX/train/犬/b.jpg", "train/.cache/f.png"]
    files += ["train/犬/@eaDir/b.jpg/thumb.jpg", "train/#recycle/g.png"]
    root = write_tree(tmp_path / "pets", dict.fromkeys(files))
    samples = opened(shutil.make_archive(root, "zip", tmp_path, "pets") if packed else root)
    assert samples.classes == ["café", "犬"]
    assert samples.table[["split", "label"]].tolist() == [
        *((TEST, 0), (TRAIN, 0), (TRAIN, 1), (TRAIN, 1), (VAL, 1))
    ]


def test_a_source_may_start_with_a_tilde(tmp_path, opened, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    root = write_tree(tmp_path / "set", under("{}"))
    assert opened("~/set").root == root


def test_a_stray_hdf5_file_does_not_hide_the_meshes(tmp_path):
    root = write_tree(tmp_path / "set", under("{}") | {"cat/cache.h5": 1}, ".off")
    assert len(open_shapes(root, tmp_path / "scratch")) == 20
    with pytest.raises(HiergraphError, match=r"no class folders with .*\.off"):
        open_shapes(write_tree(tmp_path / "pictures", under("{}")), tmp_path / "scratch")

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.sources import open_shapes
from hiergraph.pipeline.sources.options import SourceOptions
from hiergraph.pipeline.sources.samples import TEST, TRAIN, VAL, Samples, make_table
from hiergraph.pipeline.sources.splits import deal
from tests.pipeline.sources.trees import split_of, splits_by, under, write_tree

MODELNET10 = "bathtub bed chair desk dresser monitor night_stand sofa table toilet".split()  # noqa: SIM905
PATIENTS = [f"{{}}/p{n}" for n in range(10)]
SIZES = st.lists(st.integers(1, 60), min_size=2, max_size=5)


def samples_of(labels, **fields):
    files, splits = list(map(str, range(len(labels)))), [TRAIN] * len(labels)
    table = make_table(np.array(labels)[:, None], splits)
    return Samples(Path(), files, list("abcde"), table, file_splits=splits, **fields)


def counts(samples):
    return np.bincount(samples.table["split"]).tolist()


@given(SIZES)
def test_single_samples_are_drawn_as_they_always_were(sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    expected = np.full(len(labels), TRAIN)
    for split, share in ((TEST, 0.15), (VAL, 0.1)):
        for label in range(len(sizes)):
            members = np.flatnonzero((labels == label) & (expected == TRAIN))
            count = max(int(share * len(members)), len(members) > 1)
            expected[np.random.RandomState(label).permutation(members)[:count]] = split
    np.testing.assert_array_equal(deal(samples_of(labels)).table["split"], expected)


def test_the_stratified_split_is_the_studys():
    labels = np.repeat([0, 1], [156, 615])
    splits = deal(samples_of(labels, options=SourceOptions(split="stratified"))).table["split"]
    for label, sizes in enumerate(([124, 7, 25], [492, 30, 93])):
        members = np.random.RandomState(label).permutation(np.flatnonzero(labels == label))
        np.testing.assert_array_equal(splits[members], np.repeat([TRAIN, VAL, TEST], sizes))


def test_cifars_validation_is_the_authors():
    table = make_table([np.zeros(50_000), np.zeros(9)], [TRAIN, TEST])
    table["key"] = 1  # copies change nothing in a published split
    samples = Samples(Path(), [], [], table, file_splits=[TRAIN, TEST], benchmark="cifar10")
    chosen = np.flatnonzero(deal(samples).table["split"] == VAL)
    assert set(chosen) == set(np.random.RandomState(1).permutation(50_000)[:5000])


@given(
    st.integers(0, 99),
    st.sampled_from([{}, {"split": "stratified"}, {"shares": "60/20/20"}, {"fold": "2/3"}]),
)
def test_no_group_or_copy_is_ever_parted(seed, options):
    random = np.random.default_rng(seed)
    groups = [str(n) if n < 40 else "" for n in random.integers(0, 80, 200)]
    samples = samples_of(random.integers(0, 3, 200), file_groups=groups)
    samples.table["key"] = random.integers(1, 1500, 200)
    table = deal(replace(samples, options=SourceOptions(**options))).table
    for ties in (table["key"].tolist(), [group or place for place, group in enumerate(groups)]):
        assert len(set(zip(ties, table["split"], strict=True))) == len(set(ties))
    assert set(table["split"]) == {TRAIN, VAL, TEST}


@pytest.mark.parametrize("place", ["{}/p%d", "{}/images/p%d", "{}/p%d/scan/left", "train/{}/p%d"])
def test_a_subfolder_shares_a_split_even_across_classes(tmp_path, opened, place):
    samples = opened(write_tree(tmp_path / "set", under(*(place % n for n in range(10)), each=3)))
    by_patient = splits_by(samples, lambda name: name.split("/p")[1][0])
    assert all(len(splits) == 1 for splits in by_patient.values())
    assert counts(samples) == [48, 6, 6]


def test_a_lone_wrapper_is_no_group_but_a_lone_patient_is(tmp_path, opened):
    wrapped = opened(write_tree(tmp_path / "wrapped", under("{}/shots", each=20)))
    assert counts(wrapped) == [32, 2, 6]
    folders = under(*PATIENTS, classes=["cat"]) | {"dog/p99": 10}
    samples = opened(write_tree(tmp_path / "lone", folders))
    assert splits_by(samples, lambda name: name[:3])["dog"] == {"train"}


def test_too_few_groups_and_how_to_go_on(tmp_path, opened):
    root = write_tree(tmp_path / "set", under("{}/indoor", "{}/outdoor"))
    with pytest.raises(HiergraphError, match=r"too few groups.*--no-groups"):
        opened(root)
    assert counts(opened(root, groups=False)) == [32, 2, 6]


def test_copies_leave_the_splits_before_a_given_one(tmp_path, opened):
    root = write_tree(tmp_path / "set", under("train/{}", "val/{}", "test/{}", each=4))
    for copy, original in (("train", "test"), ("val", "test"), ("train", "val")):
        shutil.copy(root / original / "cat/0.png", root / copy / f"dog/from-{original}.png")
    samples = opened(root)
    assert counts(samples) == [8, 8, 8, 3]
    assert all(("from" in name) == (split is None) for name, split in split_of(samples).items())
    assert "2 copies of test samples were left out of train and val." in samples.notes


def test_a_val_split_that_repeats_the_test_split_is_drawn_afresh(tmp_path, opened):
    root = write_tree(tmp_path / "set", under("train/{}", "test/{}"))
    shutil.copytree(root / "test", root / "val")
    assert splits_by(opened(root), lambda name: name.split("/")[0]) == {
        "train": {"train", "val"},
        "val": {None},
        "test": {"test"},
    }
    shutil.copytree(root / "train/dog", root / "test/dog", dirs_exist_ok=True)
    with pytest.raises(HiergraphError, match="no training samples of the classes dog"):
        opened(root)


@pytest.mark.parametrize("places", [["{}"], PATIENTS])
def test_folds_test_each_sample_once(tmp_path, opened, places):
    root = write_tree(tmp_path / "set", under(*places, each=20 // len(places)))
    tested = []
    for fold in range(1, 6):
        splits = split_of(opened(root, fold=f"{fold}/5"))
        tested += (names := [name for name in splits if splits[name] == "test"])
        assert Counter(name[:3] for name in names) == {"cat": 4, "dog": 4}
    assert sorted(tested) == sorted(splits)


def test_shares(tmp_path, opened):
    root = write_tree(tmp_path / "set", under("train/{}", "test/{}"))
    assert counts(opened(root / "train", shares="60/20/20")) == [12, 4, 4]
    assert counts(opened(root, shares="70/30")) == [14, 6, 20]
    assert counts(opened(root, shares="60/20/20", split="stratified")) == [24, 8, 8]
    for options in ({"shares": "60/20/20"}, {"fold": "1/2"}):
        with pytest.raises(HiergraphError, match=r"its own test split.*--split stratified"):
            opened(root, **options)


@pytest.mark.parametrize(
    "options",
    [{"fold": text} for text in ("0/5", "6/5", "1/1", "2", "a/b", "1/11")]
    + [{"shares": text} for text in ("60/20/10", "100/0/0", "0.6/0.2/0.2", "80/20")],
)
def test_impossible_requests(tmp_path, opened, options):
    with pytest.raises(HiergraphError, match=next(iter(options))):
        opened(write_tree(tmp_path / "set", under("{}")), **options)


def test_only_modelnet10_by_name_is_pooled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = [(name, n, "test" if n > 7 else "train") for name in MODELNET10 for n in range(12)]
    files = [f"{name}/{split}/{name}_{n:04d}.off" for name, n, split in places]
    root = write_tree(tmp_path / "data/raw/ModelNet10", dict.fromkeys(files))
    shutil.copy(root / files[0], root / files[-1])
    by_path, by_name = (open_shapes(source, tmp_path) for source in (root, "modelnet10"))
    assert (by_path.benchmark, counts(by_path)) == ("modelnet10", [70, 10, 40])
    assert splits_by(by_path, lambda name: "/test/" in name)[True] == {"test"}
    assert counts(by_name) == [80, 10, 30]
    assert split_of(open_shapes(root, tmp_path, None, "stratified")) == split_of(by_name)


def test_a_limit_reaches_every_class_and_group(tmp_path, opened):
    root = write_tree(tmp_path / "set", under(*PATIENTS, each=8))
    assert {name[:6] for name in opened(root, 8).names()} == set(under(*PATIENTS[:4]))
    with pytest.raises(HiergraphError, match=r"--limit 1 leaves no .* dog\. Raise it"):
        opened(root, 1)

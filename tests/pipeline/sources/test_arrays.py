import shutil

import h5py
import numpy as np
import pytest

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.sources import open_shapes
from tests.pipeline.sources.trees import split_of, splits_by

LABELS = np.arange(24) % 2
IMAGES = np.random.default_rng(0).integers(0, 256, (24, 8, 9, 3), np.uint8)
CLOUDS = np.random.default_rng(0).normal(size=(24, 50, 3))


@pytest.fixture
def saved(tmp_path, opened):
    def save(limit=None, **arrays):
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return opened(tmp_path / "set.npz", limit)

    return save


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, lambda x: np.moveaxis(x, 3, 1)])
@pytest.mark.parametrize(
    "images",
    [IMAGES, IMAGES / 255, IMAGES.astype(">i2") * 9 - 99, IMAGES.repeat(4, 3)[:, :, :8]],
    ids=["bytes", "floats", "signed", "12 bands"],
)
def test_rows_keep_their_type_and_bands(saved, images, arrange):
    samples = saved(
        x_train=arrange(images[:18]),
        y_train=LABELS[:18, None] + 1,
        test_images=arrange(images[18:]),
        test_labels=LABELS[18:] + 1.0,
    )
    native = images.astype(images.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.array(list(samples.contents())), native, strict=True)
    assert (samples.classes, samples.table["label"].tolist()) == (["1", "2"], LABELS.tolist())
    assert samples.names()[17:19] == ["x_train[17]", "test_images[0]"]


def test_equal_rows_share_a_split(saved):
    samples = saved(images=np.tile(IMAGES, (3, 1, 1, 1)), labels=np.tile(LABELS, 3))
    by_image = splits_by(samples, lambda name: int(name[7:-1]) % 24)
    assert sorted(map(len, by_image.values())) == [1] * 24


def test_a_limit_does_not_miss_a_late_class(saved):
    samples = saved(6, images=IMAGES, labels=[*LABELS[:21], 2, 2, 2])
    assert np.bincount(samples.table["label"]).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"foo": LABELS}, r"set\.npz has the arrays foo"),
        ({"x": IMAGES, "images": IMAGES, "y": LABELS}, "both images and x"),
        ({"x": IMAGES, "y": LABELS, "classes": ["crane", "crane"]}, "class is called crane"),
        ({"x": IMAGES, "y": LABELS * 0}, "only one class"),
        ({"x": np.zeros((24, 8, 8, 8)), "y": LABELS}, "bands first or last"),
        (
            {"x_train": IMAGES, "y_train": LABELS, "x_test": ~IMAGES, "y_test": LABELS + 1},
            "no training samples of the classes 2",
        ),
    ],
)
def test_unclear_arrays_are_refused(saved, arrays, message):
    with pytest.raises(HiergraphError, match=message):
        saved(**arrays)


def write_clouds(folder, files, **options):
    for name, rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file.create_dataset("data", data=CLOUDS[rows], **options)
            file["label"] = LABELS[rows, None]
    return folder


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_hdf5(tmp_path, compression):
    files = {
        "ply_data_test0": slice(4),
        "ply_data_train0": slice(4, 9),
        "ply_data_train1": slice(9, 24),
    }
    root = write_clouds(tmp_path / "set" / "inner", files, compression=compression)
    (root / "shape_names.txt").write_text("bed\nnight stand\n")
    samples = open_shapes(root.parent, tmp_path / "scratch")
    assert samples.classes == ["bed", "night stand"]
    assert splits_by(samples, lambda name: "test" in name)[True] == {"test"}
    np.testing.assert_array_equal(list(samples.take([20, 1, 11]).contents()), CLOUDS[[20, 1, 11]])


@pytest.mark.parametrize("unseen", ["set", "scratch"])
def test_compressed_rows_are_inflated_once_where_workers_can_see_them(tmp_path, unseen):
    root = write_clouds(tmp_path / "set", {"all": slice(24)}, compression="gzip")
    samples = open_shapes(root, tmp_path / "scratch")
    shutil.rmtree(tmp_path / unseen)
    np.testing.assert_array_equal(list(samples.take([20, 1]).contents()), CLOUDS[[20, 1]])


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("{}_objects", "{}_objects_jittered", "objects_jittered"),
        ("{}_1024", "{}_2048", "2048"),
        ("{}_v1", "{}_v2", "v_2"),
        ("split1/{}", "split1_nobg/{}", "split_1_nobg"),
    ],
)
def test_versions_of_the_same_objects_are_not_merged(tmp_path, first, second, name):
    rows = {"training": slice(18), "test": slice(18, 24)}
    files = {version.format(split): rows[split] for version in (first, second) for split in rows}
    root = write_clouds(tmp_path / "set", files)
    with pytest.raises(HiergraphError, match=f"versions.*{name}.*--variant"):
        open_shapes(root, tmp_path)
    chosen = split_of(open_shapes(root, tmp_path, variant=name))
    assert (len(chosen), chosen[second.format("test") + ".h5[0]"]) == (24, "test")


def test_a_file_for_each_class_is_no_version(tmp_path):
    root = write_clouds(tmp_path / "set", {"bed": slice(0, 24, 2), "sofa": slice(1, 24, 2)})
    assert len(open_shapes(root, tmp_path)) == 24

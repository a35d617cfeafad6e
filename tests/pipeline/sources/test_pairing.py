import pytest

from hiergraph.pipeline import HiergraphError
from tests.pipeline.sources.trees import splits_by, under, write_tree


def write_pairs(root, images, masks, splits=("train", "test")):
    write_tree(root, under(images, classes=splits), ".jpg")
    return write_tree(root, under(masks, classes=splits))


@pytest.mark.parametrize(
    ("images", "masks", "is_given"),
    [
        ("images/{}", "masks/{}", False),
        ("set/Images/{}", "set/annotations/{}", False),
        ("{}/images", "{}/masks", False),
        ("{}", "{}annot", False),
        ("{}_images", "{}_masks", False),
        ("{}", "{}_labels", False),
        ("{}", "../truth/{}", True),
        ("{}", "truth/{}", True),
        ("photos/{}", "truth/{}", True),
    ],
)
def test_masks_are_paired_by_path_and_stem(tmp_path, opened, images, masks, is_given):
    (tmp_path / "source").mkdir()
    root = write_pairs(tmp_path / "source", images, masks)
    samples = opened(root, masks=root / masks.removesuffix("/{}") if is_given else None)
    assert len(samples) == 20
    for image, mask in zip(samples.paths(), samples.masks, strict=True):
        split = "test" if "test" in image.read_text() else "train"
        assert mask.read_text() == f"{masks.format(split)}/{image.stem}.png"
    assert splits_by(samples, lambda name: "test" in name) == {
        True: {"test"},
        False: {"train", "val"},
    }


def test_missing_masks_are_named_or_skipped(tmp_path, opened):
    root = write_pairs(tmp_path / "source", "{}/images", "{}/masks")
    before = opened(root).fingerprint()
    (root / "train/masks/3.png").write_text("drawn again")
    (root / "train/masks/4.png").rename(root / "train/masks/4_mask.png")
    assert opened(root).fingerprint() != before
    (root / "train/masks/3.png").unlink()
    write_tree(root, {"val/images": 2})
    with pytest.raises(HiergraphError, match=r"3 of the 22 .* train/images/3.jpg, val/images/0"):
        opened(root)
    assert len(opened(root, skip_bad=True).skipped) == 3


def test_a_videos_frames_share_a_split(tmp_path, opened):
    root = write_pairs(tmp_path / "source", "images/{}", "masks/{}", list("abcdef"))
    by_video = splits_by(opened(root), lambda name: name[:8])
    assert sorted(map(len, by_video.values())) == [1] * 6


def test_a_class_may_be_called_mask(tmp_path, opened):
    for names in (["mask", "no_mask"], ["with_mask", "without_mask"]):
        root = write_tree(tmp_path / names[0], under("{}", classes=names))
        assert opened(root).classes == names


@pytest.mark.parametrize(
    ("folders", "seen"),
    [
        (under("{}/images", "{}/masks"), "cat, dog could be classes"),
        ({"images": 9, "masks": 9, "labels": 9}, "both labels and masks"),
        ({"images": 9, "masks": 9, "masks/0.bmp": 1}, "masks of one image"),
    ],
)
def test_unclear_pairs_are_refused(tmp_path, opened, folders, seen):
    with pytest.raises(HiergraphError, match=seen):
        opened(write_tree(tmp_path / "source", folders))

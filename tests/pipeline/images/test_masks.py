import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hiergraph.pipeline import GraphSettings, HiergraphError
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.images.masks import at_stored_size, count_by_region
from hiergraph.pipeline.images.views import plan_view
from tests.generated import picture
from tests.pipeline.images.helpers import fitted, packed, write

LABELS = np.zeros((3, 32, 32), np.uint8)
LABELS[0, 5:20, 3:14] = LABELS[2, 20:] = 1
LABELS[1, 9:30, 11:] = LABELS[2, :7, 5:] = 2
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [200, 0, 0]], np.uint8)
BINARY = LABELS > 0


@pytest.fixture
def images(tmp_path):
    return write(tmp_path / "images", [picture(seed) for seed in range(3)])


def with_palette(places, colours=COLOURS):
    image = Image.fromarray(places.astype(np.uint8))
    image.putpalette(colours.tobytes())
    return image


def optimised(labels):
    """With the shortest palette, so that its places differ from file to file."""
    used, places = np.unique(labels, return_inverse=True)
    return with_palette(places, COLOURS[used])


def on_glass(labels):
    return np.dstack(
        [np.where(labels[..., None], COLOURS[labels], 77), (labels > 0) * np.uint8(255)]
    )


HEX = ["#000000", "#008000", "#c80000"]


@pytest.mark.parametrize(
    ("masks", "suffix", "classes", "expected"),
    [
        (LABELS, ".png", "012", LABELS),
        (LABELS + 1, ".png", "123", LABELS),
        (LABELS * np.uint16(300), ".png", ["0", "300", "600"], LABELS),
        (LABELS.astype(np.int64), ".tif", "012", LABELS),
        (LABELS.astype(np.float32), ".tif", "012", LABELS),
        (LABELS[..., None].repeat(3, 3), ".png", "012", LABELS),
        ([*map(with_palette, LABELS)], ".png", "012", LABELS),
        ([with_palette(LABELS[0]), *LABELS[1:]], ".png", "012", LABELS),
        (COLOURS[LABELS], ".png", HEX, LABELS),
        ([*map(optimised, LABELS)], ".png", HEX, LABELS),
        ([*map(on_glass, LABELS)], ".png", HEX, LABELS),
        ([with_palette(LABELS[0]), *COLOURS[LABELS[1:]]], ".png", HEX, LABELS),
        (BINARY * np.uint8(255), ".png", ["0", "255"], BINARY),
        ([BINARY[0], *BINARY[1:] * np.uint8(255)], ".png", ["0", "255"], BINARY),
        (
            [with_palette(BINARY[0], np.uint8([0] * 3 + [255] * 3)), *BINARY[1:] * np.uint8(255)],
            ".png",
            ["0", "255"],
            BINARY,
        ),
        (np.uint8([0, 128, 255])[LABELS], ".png", ["0", "128", "255"], LABELS),
        (np.uint8([0, 1, 255])[LABELS], ".png", "01", np.array([0, 1, -1])[LABELS]),
        (np.int16([0, -1, 1])[LABELS], ".tif", "01", np.array([0, -1, 1])[LABELS]),
    ],
)
def test_kinds_of_mask(tmp_path, images, masks, suffix, classes, expected):
    paths = write(tmp_path / "masks", masks, suffix)
    arrays, manifest = packed(fitted(images, paths, features="basic"), images, paths)
    assert (manifest["task"], manifest["classes"]) == ("regions", list(classes))
    np.testing.assert_array_equal(arrays["mask"], np.ravel(expected))
    totals = [[(mask == label).sum() for label in range(len(classes))] for mask in expected]
    assert arrays["counts"][arrays["ptr"][1:] - 1].tolist() == totals
    assert arrays["y"].tolist() == np.argmax(totals, 1).tolist()


@pytest.mark.parametrize(
    ("values", "text", "ignore", "labels"),
    [
        ([0, 1, 2], "\ufeffsea\r\nsand bar \r\nrock\r\n\r\n", None, ["sea", "sand bar", "rock"]),
        ([0, 1, 2], "grade 1\ngrade 2\ngrade 3", None, ["grade 1", "grade 2", "grade 3"]),
        ([0, 2, 3], "sea\nunseen\nsand\nrock", None, ["sea", "sand", "rock"]),
        ([1, 2, 3], "sea\nsand\nrock", None, ["sea", "sand", "rock"]),
        ([0, 1, 2], "void\nsand\nrock", 0, [None, "sand", "rock"]),
        ([0, 1, 2], "sand\nrock", 0, [None, "sand", "rock"]),
        ([0, 1, 2], "sea\nsand", "2", ["sea", "sand", None]),
        ([0, 1, 2], "sea\nsand\nrock", "sand", ["sea", None, "rock"]),
        ([0, 1, 255], "sea\nsand", None, ["sea", "sand", None]),
        ([0, 1, 255], "sea\nsand\nrock", None, ["sea", "sand", "rock"]),
        ([0, 2, 255], "sea\nunseen\nrock", None, ["sea", "rock", None]),
        ([0, 1, 255], None, "none", ["0", "1", "255"]),
        ([0, 7, 9], "9 land\n0: sea\n7,land", None, ["sea", "land", "land"]),
        ([0, 7, 9], "id,name\n0,sea\n7,sand\n9,rock", None, ["sea", "sand", "rock"]),
        (
            COLOURS,
            'Title\n"B";G;R;id;Name;\n0;0;0;5;"a;b";\n;;;;;\n0;128;0;6;c;\n0;0;200;7;d;',
            None,
            ["a;b", "c", "d"],
        ),
        (COLOURS, None, "0,128,0", ["#000000", None, "#c80000"]),
        (COLOURS, "#c80000 rock\n0 128 0 sand", "#000000", [None, "sand", "rock"]),
        (
            COLOURS,
            "name,r,g,b\nsea,0,0,0\nsand, 0, 128, 0\nrock,200,0,0",
            "sea",
            [None, "sand", "rock"],
        ),
    ],
)
def test_classes_and_ignore(tmp_path, images, values, text, ignore, labels):
    masks = write(tmp_path / "masks", np.uint8(values)[LABELS])
    (names := tmp_path / "names.txt").write_bytes((text or "").encode())
    found = fitted(images, masks, classes=text and names, ignore=ignore).mask_format
    named = np.array([*found.classes, None])[found.read(masks[2], (32, 32))]
    np.testing.assert_array_equal(named, np.array(labels, object)[LABELS[2]])


@pytest.mark.parametrize(
    ("masks", "settings", "message"),
    [
        (LABELS * 0, {}, "have 1 classes"),
        (LABELS, {"classes": ["sea", "sand"]}, "2 names, and the masks hold 0, 1, 2"),
        (LABELS, {"classes": ["sea", "sand", "sea"]}, "'sea' 2 times"),
        (LABELS, {"classes": ["0 sea", "1 sand"]}, "hold 2, which --classes does not name"),
        (LABELS, {"ignore": "rock"}, "--ignore rock"),
        (COLOURS[LABELS], {"classes": ["sea", "sand", "rock"]}, "`#000000 sea`"),
        ((), {"ignore": 255}, "--masks"),
    ],
)
def test_unclear_classes_are_refused(tmp_path, images, masks, settings, message):
    with pytest.raises(HiergraphError, match=message):
        fitted(images, write(tmp_path / "masks", masks), **settings)


@pytest.mark.parametrize("kind", ["jpeg", "jpeg saved as png", "blurred", "small"])
def test_a_faulty_mask_is_named_and_adds_no_class(tmp_path, images, kind):
    masks = write(tmp_path / "masks", BINARY * np.uint8(255))
    bad = Image.fromarray(BINARY[0] * np.uint8(255)).rotate(20)
    if kind.startswith("jpeg"):
        bad.save(masks[0], "JPEG", quality=95)
        if kind != "jpeg":
            Image.open(masks[0]).copy().save(masks[0])
    elif kind == "blurred":
        bad.rotate(9, Image.Resampling.BILINEAR).save(masks[0])
    else:
        bad.resize((16, 32), Image.Resampling.NEAREST).save(masks[0])
    encoder = fitted(images, masks)
    assert encoder.mask_format.classes == ["0", "255"]
    problem = "is 16 x 32, and its image is 32 x 32" if kind == "small" else "smeared"
    with pytest.raises(HiergraphError, match=rf"masks.0\.png.*{problem}"):
        encoder.encode(images[0], mask=masks[0])


def test_a_class_that_training_lacks_is_named(tmp_path, images):
    masks = write(tmp_path / "masks", LABELS)
    _, manifest = packed(fitted(images, masks), images[:1], masks[:1])
    assert "No training mask has these classes: 2." in manifest["notices"]


def test_a_set_of_jpeg_masks_is_refused_at_once(tmp_path, images):
    with pytest.raises(HiergraphError, match=r"(?s)0\.jpg.*JPEG.*smeared.*3 of 3"):
        fitted(images, write(tmp_path / "masks", BINARY * np.uint8(255), ".jpg"))


@pytest.mark.parametrize("side", [12, 17])
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.integers(0, 7))
def test_counts_follow_the_image_through_resizing_and_views(side, seed, height, width, view):
    labels = np.random.default_rng(seed).integers(-1, 3, (height, width), np.int16)
    tree = GraphEncoder(GraphSettings(6, "basic")).encode(picture(seed, shape=(side, 17))).tree
    moved = plan_view((side, 17), seed, view, mirror=True, turn=True)
    by_pixel = np.zeros((side, 17, 4), int)
    rows, columns = np.indices(labels.shape)
    cells = ((rows + 0.5) * side // height).astype(int), ((columns + 0.5) * 17 // width).astype(int)
    np.add.at(by_pixel, (*cells, labels), 1)
    expected = [moved.of(by_pixel)[tree.mask(r)].sum(0)[:3] for r in range(len(tree.parent))]
    np.testing.assert_array_equal(count_by_region(labels, 3, tree, moved), expected)
    doubled = by_pixel.argmax(2).repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(at_stored_size(doubled, moved), moved.of(by_pixel.argmax(2)))


@pytest.mark.parametrize(
    ("values", "numbers"), [([1, 2, 5], [1, 2, 5]), ([0, 255, 255], [0, 1]), (COLOURS, [0, 1, 2])]
)
def test_a_painted_mask_scores_what_the_counts_say(tmp_path, values, numbers):
    images = write(tmp_path / "images", [picture(0, shape=(45, 70))])
    truth = np.asarray(Image.fromarray(LABELS[2]).resize((70, 45), Image.Resampling.NEAREST))
    masks = write(tmp_path / "masks", [np.uint8(values)[truth]])
    encoder = GraphEncoder.like(packed(fitted(images, masks, size=32), images, masks)[1])
    counts = encoder.encode(images[0], mask=masks[0]).counts
    plain = encoder.encode(images[0])
    guess = np.arange(plain.tree.leaves) % len(numbers)
    encoder.paint(plain, guess).save(tmp_path / "guess.png")
    with Image.open(tmp_path / "guess.png") as painted:
        assert (painted.mode, painted.size) == ("P", (70, 45))
        right = np.asarray(painted) == np.array(numbers)[truth.clip(max=len(numbers) - 1)]
        assert len(painted.convert("RGB").getcolors()) == len(numbers)
    assert right.sum() == counts[np.arange(len(guess)), guess].sum()


@pytest.mark.parametrize(
    ("shape", "stored", "segments"),
    [((32, 32), (32, 32), 77), ((360, 480), (360, 480), 1000), ((512, 1024), (256, 512), 870)],
)
def test_with_masks_the_defaults_suit_the_image(tmp_path, shape, stored, segments):
    images = write(tmp_path / "images", [np.zeros(shape, np.uint8)])
    encoder = fitted(images, write(tmp_path / "masks", [np.indices(shape)[0] > 9]))
    assert (encoder.shape_for(*shape), encoder.settings.segments) == (stored, segments)

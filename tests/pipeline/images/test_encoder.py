import re

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays as arrays_of
from PIL import Image

from hiergraph.pipeline import GraphSettings, Store, build_graphs
from hiergraph.pipeline.images.columns import RICH
from hiergraph.pipeline.images.compact import Layout
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.images.pictures import PICTURE_ARRAYS, unpack_picture
from hiergraph.pipeline.images.stages import FEATURES, register_features
from hiergraph.pipeline.images.stored import expand, stored_names
from tests.generated import picture, write_pictures
from tests.pipeline.images.helpers import fitted, packed, pixels_of, samples_of, write
from tests.support import IN_PROCESS, ROOT

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1" / "graphs.zarr"


def read(store, part, names):
    return expand(store.read(part, stored_names(names, part.digests)), store.manifest)


def test_every_float16_is_decoded_and_every_tie_rounds_to_even():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (values[1:] + values[:-1]) / 2
    column = np.hstack([values, ties, np.nextafter(ties, np.float32(0)), np.float32([1e9, -1e9])])
    layout = Layout.plan(["a"], (), ["a"], small=False)
    restored = layout.restore(layout.compact(column[:, None].repeat(3, 1)))
    np.testing.assert_array_equal(restored[:, 0], column.clip(-65504, 65504).astype(np.float16))


@given(arrays_of(np.uint8, st.sampled_from([(1, 1, 3), (9, 14, 3), (32, 32, 3)])), st.booleans())
def test_stored_features_are_near_and_counts_exact(image, small):
    x = GraphEncoder(GraphSettings()).encode(image).tree.x
    layout = Layout.plan(RICH, RICH, (), small)
    restored = layout.restore(layout.compact(x))
    np.testing.assert_allclose(restored, x, rtol=5e-4, atol=2**-9)
    exact = [bool(re.search("cube|area|_sum|contrast|altitude|mean_[xy]|left", n)) for n in RICH]
    np.testing.assert_array_equal(restored[:, exact], x[:, exact])


def test_counts_of_a_large_image_do_not_overflow(tmp_path):
    paths = write(tmp_path, [picture(0, shape=(300, 300))])
    arrays, manifest = packed(fitted(paths, size=300), paths)
    assert expand(arrays, manifest)["x"][-1, RICH.index("area")] == 90_000


def test_a_small_graph_takes_under_380_bytes_a_region(tmp_path):
    paths = write(tmp_path, [picture(0)])
    arrays, _ = packed(fitted(paths), paths)
    assert sum(arrays[n].nbytes for n in stored_names(["x"], arrays)) < 380 * len(arrays["parent"])


@pytest.mark.parametrize("features", ["paper", "huge", "basic+huge"])
def test_paper_and_plug_in_columns_are_exact_and_have_positions(tmp_path, monkeypatch, features):
    list(FEATURES)
    monkeypatch.setattr(FEATURES, "_stages", dict(FEATURES._stages))

    @register_features("huge", columns=["energy_asm_180"])
    def huge(image, tree):
        return np.arange(len(tree.parent))[:, None] * 1e6 + 0.125

    paths = write(tmp_path, [picture(0)])
    encoder = fitted(paths, features=features)
    found = expand(*packed(encoder, paths))
    np.testing.assert_array_equal(found["x"], encoder.encode(paths[0]).tree.x)
    centres = GraphEncoder(GraphSettings(features="basic")).encode(paths[0]).tree.x[:, 3:]
    np.testing.assert_allclose(found["pos"], centres, rtol=1e-6)


def test_a_new_file_gets_the_values_that_the_store_holds(graph_store, pictures):
    part = graph_store.parts("test")[0]
    held = read(graph_store, part, [*PICTURE_ARRAYS, "pos", "pairs", "pair_ptr", "name"])
    encoder = GraphEncoder.like(graph_store.manifest)
    alone = expand(
        encoder.pack([encoder.encode(pictures / held["name"][2])])[0], graph_store.manifest
    )
    stored = unpack_picture(held, 2)
    np.testing.assert_array_equal(alone["x"], stored.tree.x)
    np.testing.assert_array_equal(alone["pos"], stored.tree.x[:, 12:14])
    np.testing.assert_array_equal(held["pairs"][slice(*held["pair_ptr"][2:4])].T, stored.tree.pairs)


def test_format_1_gives_the_same_logical_arrays():
    store = Store(FORMAT_1)
    held = read(store, store.parts("test")[0], [*PICTURE_ARRAYS, "pos", "pairs", "pair_ptr"])
    encoder = GraphEncoder.like(store.manifest)
    images = [unpack_picture(held, row).image for row in range(len(held["shape"]))]
    again = expand(encoder.pack([*map(encoder.encode, images)])[0], store.manifest)
    for name, array in held.items():
        np.testing.assert_allclose(again[name], array, rtol=1e-6, atol=1e-6, err_msg=name)


def test_a_format_1_run_is_given_the_pixels_that_it_was_trained_on(tmp_path):
    encoder = GraphEncoder.like(Store(FORMAT_1).manifest)
    shape = encoder.shape_for(600, 600)
    (jpeg,) = write(tmp_path, [picture(0, shape=(600, 600))], ".jpg")
    with Image.open(jpeg) as image:
        whole = image.resize(shape[::-1], Image.Resampling.BICUBIC, reducing_gap=3)
    np.testing.assert_array_equal(pixels_of(encoder, jpeg), whole)
    deep = picture(0, shape=shape) * np.uint16(16)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(deep))
    for content in (tmp_path / "deep.png", deep):
        np.testing.assert_array_equal(pixels_of(encoder, content), deep >> 8)


@pytest.mark.parametrize(
    ("size", "expected"), [(None, [[32, 32], [112, 224]]), (16, [[16, 16], [8, 16]])]
)
def test_new_files_are_resized_as_the_stores_were(tmp_path, size, expected):
    paths = write(tmp_path, [picture(0), picture(1, shape=(600, 1200))], ".jpg")
    arrays, manifest = packed(fitted(paths, size=size), paths)
    assert arrays["shape"].tolist() == expected
    np.testing.assert_equal(packed(GraphEncoder.like(manifest), paths)[0], arrays)


def test_settings_as_text_equal_those_as_values(tmp_path):
    paths = write(tmp_path, [picture(0)])
    as_text = fitted(paths, parameters={"segmenter.compactness": "30"}, rgb_bands="3, 2,1")
    as_values = fitted(paths, parameters={"segmenter.compactness": 30}, rgb_bands=(3, 2, 1))
    assert as_text.identity() == as_values.identity()


def test_identity_follows_what_was_fitted(tmp_path):
    dim, bright = (write(tmp_path / f"{f}", [picture(0) * np.uint16(f)], ".tif") for f in (4, 16))
    assert fitted(dim).identity() == fitted(dim).identity() != fitted(bright).identity()


@pytest.mark.parametrize("settings", [{"size": 96}, {"segments": 60, "features": "paper"}])
def test_the_size_estimate_is_within_a_quarter(tmp_path, settings):
    source = write_pictures(tmp_path / "source", 14)
    build_graphs(source, tmp_path / "store", GraphSettings(**settings), IN_PROCESS)
    taken = sum(path.stat().st_size for path in (tmp_path / "store").rglob("*") if path.is_file())
    encoder = fitted(files := sorted(source.glob("*/*")), **settings)
    parts = Store(tmp_path / "store").all_parts
    expected = encoder.expected_bytes(samples_of(files)) * sum(part.samples for part in parts)
    assert 0.75 < expected / taken < 1.25


def test_the_format_pages_reader_gives_the_features(graph_store):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "format.md").read_text(), re.S)[1]
    found = {}
    exec(code.replace('"data/cifar10.zarr"', repr(str(graph_store))), found)
    tree = unpack_picture(read(graph_store, graph_store.parts("test")[0], PICTURE_ARRAYS), 3).tree
    for name in ("x", "parent", "superpixels"):
        np.testing.assert_array_equal(found[name], getattr(tree, name))

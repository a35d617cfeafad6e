import contextlib
import tarfile

import h5py
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from hiergraph.pipeline import HiergraphError, PointSettings, build_points
from hiergraph.pipeline.shapes.encoder import PointEncoder
from hiergraph.pipeline.shapes.files import read_shape
from hiergraph.pipeline.shapes.numbers import read_numbers
from hiergraph.pipeline.shapes.off import parse_off
from hiergraph.pipeline.shapes.sampling import sample_shape
from hiergraph.pipeline.sources import open_shapes
from tests.generated import solid, write_pictures
from tests.support import IN_PROCESS

VERTICES = "0 0 0\n2 0 0\n2 1 0\n0 1 0\n1 0.5 3\n"
FACES = "4 0 3 2 1\n3 0 1 4\n3 1 2 4\n3 2 3 4\n3 3 0 4\n"
PYRAMID = f"OFF\n5 5 0\n{VERTICES}{FACES}"
POINTS = "1.5 2 -3\n4 0.25 6\n-7 8 9e1\n1 1 1\n"


@pytest.fixture
def cloud_of(tmp_path):
    def read(content, name="shape.off"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return PointEncoder(PointSettings(64)).encode(tmp_path / name).pos

    return read


@given(st.lists(st.lists(st.floats(-1e30, 1e30), min_size=1), min_size=1), st.sampled_from("efg"))
def test_numbers_are_pythons(lines, style):
    words = [[f"{value:{style}}" for value in line] for line in lines]
    values, boundaries = read_numbers("\n".join(map(" ".join, words)).encode())
    np.testing.assert_allclose(values, [float(w) for line in words for w in line], 1e-14, 1e-300)
    assert np.diff(boundaries).tolist() == [len(line) for line in lines]


@pytest.mark.parametrize(
    "text",
    [
        PYRAMID.replace("OFF\n", "OFF"),
        PYRAMID.replace("OFF\n", "OFF "),
        PYRAMID.replace("5 5 0", "5 5"),
        PYRAMID.replace("5 5 0", "5 5 8"),
        "# made by\n\n" + PYRAMID.replace("\n", " # 1 é\n\n"),
        PYRAMID.replace(" ", "\t"),
        PYRAMID.replace("\n", "\r\n"),
        PYRAMID.replace("\n", "\r"),
        "\ufeff" + PYRAMID,
        PYRAMID.rstrip(),
        "COFF\n5 5 0\n" + (VERTICES + FACES).replace("\n", " 255 0 0.5 1\n"),
        f"OFF\n5 7 0\n{VERTICES}3 0 0 1\n{FACES}2 0 1\n",
        "OFF\n5 5 0\n" + VERTICES.replace(" ", "e200 ").replace("\n", "E+200\n") + FACES,
    ],
)
def test_off_variants(cloud_of, text):
    np.testing.assert_allclose(cloud_of(text, "VARIANT.OFF"), cloud_of(PYRAMID), atol=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not start with OFF"),
        ("OFF\n", "lacks the counts"),
        (PYRAMID[:-8], "cut off"),
        (PYRAMID[:-3], "face 4"),
        (PYRAMID.replace("3 0 4", "3 0 5"), "vertex 5"),
        (PYRAMID.replace("3 0 4", "3 0 -1"), "vertex -1"),
        (PYRAMID.replace("0.5", "nan"), "line 7 has 'nan'"),
        (PYRAMID.replace("0.5", "0,5"), "line 7 has '0,5'"),
        (PYRAMID.replace("0.5 3", "0.5"), "vertex 4"),
        (PYRAMID.replace("5 5 0", "5 999999999999 0"), "more than its"),
        ("OFF\n3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2", "no area"),
        (f"OFF\n5 0 0\n{VERTICES}", "no area"),
    ],
)
def test_bad_off_is_named(cloud_of, text, message):
    with pytest.raises(HiergraphError, match=rf"shape\.off: .*{message}"):
        cloud_of(text)


@settings(max_examples=300)
@given(st.integers(0, len(PYRAMID)), st.integers(0, 4), st.text("0123456789 \n-.e#x", max_size=6))
def test_damaged_off_gives_a_cloud_or_a_message(at, dropped, inserted):
    with contextlib.suppress(ValueError):
        pos, _ = sample_shape(
            *parse_off((PYRAMID[:at] + inserted + PYRAMID[at + dropped :]).encode()), 16
        )
        assert np.linalg.norm(pos, axis=1).max() == pytest.approx(1)


@given(
    st.lists(st.floats(0.1, 1), min_size=4, max_size=12),
    st.integers(0, 2),
    st.sampled_from([1, -1]),
)
def test_a_concave_polygon_keeps_its_area(radii, axis, winding):
    angles = winding * 2 * np.pi * np.arange(len(radii)) / len(radii)
    x, y = radii * np.cos(angles), radii * np.sin(angles)
    rows = "".join(f"{a} {b} {c}\n" for a, b, c in np.roll([x, y, 0 * x], axis, axis=0).T)
    face = " ".join(map(str, [len(radii), *range(len(radii))]))
    mesh = trimesh.Trimesh(
        *parse_off(f"OFF {len(radii)} 1 0\n{rows}{face}".encode()), process=False
    )
    assert mesh.area == pytest.approx(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def test_sampling_follows_area_and_fills_the_unit_sphere():
    box = trimesh.creation.box([1, 2, 4]).subdivide()
    pos, _ = sample_shape(box.vertices + 1e9, box.faces, 20_000)
    on_side = np.isclose(pos, pos.min(0), atol=1e-5) | np.isclose(pos, pos.max(0), atol=1e-5)
    np.testing.assert_allclose(on_side.mean(0), np.array([8, 4, 2]) / 14, atol=0.01)
    np.testing.assert_allclose(pos.mean(0), 0, atol=1e-5)
    assert np.linalg.norm(pos, axis=1).max() == pytest.approx(1)


def test_published_meshes(shared_data):
    with tarfile.open(shared_data / "samples" / "modelnet10-originals.tar.xz") as archive:
        texts = [archive.extractfile(m).read() for m in archive if m.isfile() and m.size < 300_000]
    assert texts
    for text in texts:
        vertices, triangles = parse_off(text)
        lines = text.splitlines()[2:]
        np.testing.assert_allclose(vertices, np.loadtxt(lines[: len(vertices)]), rtol=1e-15)
        np.testing.assert_array_equal(triangles, np.loadtxt(lines[len(vertices) :])[:, 1:])
    assert len(read_shape(shared_data / "samples" / "libigl_quads_cube.off")[1]) == 12


@pytest.mark.parametrize(
    ("kind", "options"),
    [("obj", {}), ("stl", {}), ("stl_ascii", {}), ("ply", {}), ("ply", {"encoding": "ascii"})],
)
def test_mesh_formats_agree(cloud_of, kind, options):
    mesh = solid("cone", 0)
    content, name = mesh.export(file_type=kind, **options), f"shape.{kind[:3]}"
    np.testing.assert_allclose(
        cloud_of(content, name), cloud_of(mesh.export(file_type="off")), atol=1e-5
    )
    text = content.encode() if isinstance(content, str) else content
    if b"\0" not in text:
        windows = b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip()
        np.testing.assert_array_equal(cloud_of(windows, name), cloud_of(text, name))
    with pytest.raises(HiergraphError, match=name):
        cloud_of(text[: text.rfind(b"\nf") + 4] if kind == "obj" else text[:-60], name)


@pytest.mark.parametrize(
    "text",
    [
        POINTS.replace(" ", ","),
        POINTS.replace(" ", ", "),
        POINTS.replace(" ", ";"),
        POINTS.replace(" ", "\t").replace("\n", "\r\n\r\n"),
        POINTS.replace("\n", " 0 0 1\n"),
        "\ufeff" + POINTS.rstrip(),
        "4\n# scan 7\nx y z\n" + POINTS,
        "//X,Y,Z\n" + POINTS.replace(" ", ",").replace("\n", ",\n"),
        ",x,y,z\n"
        + "".join(f"{i},{p.replace(' ', ',')}\n" for i, p in enumerate(POINTS.splitlines())),
    ],
)
def test_point_text_variants(cloud_of, text):
    np.testing.assert_array_equal(cloud_of(text, "variant.txt"), cloud_of(POINTS, "clean.xyz"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POINTS.replace(".", ","), "commas inside"),
        (POINTS.replace(" ", ";").replace(".", ","), "commas inside"),
        (POINTS + "1 2\n", "point 5 has 2"),
        ("1,,3,4\n" * 3, "empty field"),
        (POINTS.replace("1.5", "NaN"), "line 1"),
        (POINTS.replace("1.5", "n/a"), "line 1 has 'n/a'"),
        (POINTS.replace("1.5 ", ""), "line 1 has fewer"),
        (POINTS.replace("1.5", "#DIV/0!").replace(" ", ","), "line 1"),
        ("read me\n", "no line of three"),
    ],
)
def test_ambiguous_point_text_is_named(cloud_of, text, message):
    with pytest.raises(HiergraphError, match=rf"scan\.xyz: .*{message}"):
        cloud_of(text, "scan.xyz")


def test_npy_is_the_same_cloud(cloud_of, tmp_path):
    np.save(tmp_path / "a.npy", np.loadtxt(POINTS.splitlines()).astype(np.float32))
    np.testing.assert_array_equal(
        cloud_of((tmp_path / "a.npy").read_bytes(), "a.npy"), cloud_of(POINTS, "a.xyz")
    )


def test_hdf5(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "shape_names.txt").write_text("bed\nnight stand\n")
    clouds = np.random.default_rng(0).normal(size=(10, 50, 3))
    for name, rows in (("ply_data_train0", slice(8)), ("ply_data_test0", slice(8, 10))):
        with h5py.File(tmp_path / "set" / f"{name}.h5", "w") as file:
            file["data"], file["label"] = clouds[rows], np.arange(10, dtype="u1")[rows, None] % 2
    store = build_points(tmp_path / "set", tmp_path / "store", PointSettings(64), IN_PROCESS)
    assert (store.classes, store.splits) == (
        ["bed", "night stand"],
        {"train": 6, "val": 2, "test": 2},
    )
    np.testing.assert_array_equal(
        store.column("test", "pos")[1], sample_shape(clouds[9], None, 64)[0]
    )
    assert store.column("test", "distinct").tolist() == [50, 50]


def test_splits(meshes, tmp_path):
    official, pooled = (open_shapes(meshes, tmp_path, None, split) for split in ("official", None))
    assert np.bincount(official.table["split"]).tolist() == [33, 3, 12]
    assert [("/test/" in name) for name in official.names()] == list(official.table["split"] == 2)
    assert np.bincount(pooled.table["split"]).tolist() == [33, 3, 12]
    assert len(set(pooled.table["index"])) == len(pooled)
    assert pooled.scheme == "stratified"
    assert (pooled.table["split"] != official.table["split"]).any()


def test_stratified_counts_are_the_studys(tmp_path):
    for name, count in (("bathtub", 156), ("bed", 615)):
        (tmp_path / "set" / name).mkdir(parents=True)
        for number in range(count):
            (tmp_path / "set" / name / f"{number}.off").touch()
    samples = open_shapes(tmp_path / "set", tmp_path, None, "stratified")
    assert np.bincount(samples.table["split"]).tolist() == [124 + 492, 7 + 30, 25 + 93]


def test_a_folder_of_images_is_not_shapes(tmp_path):
    with pytest.raises(HiergraphError, match=r"no class folders with .*\.off"):
        build_points(write_pictures(tmp_path / "pictures", 1), tmp_path / "store")
    assert not (tmp_path / "store").exists()

import contextlib
import tarfile

import numpy as np
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.shapes.files import read_shape
from hiergraph.pipeline.shapes.numbers import read_numbers
from hiergraph.pipeline.shapes.obj import parse_obj
from hiergraph.pipeline.shapes.off import parse_off
from tests.pipeline.shapes.writers import CORNERS, MIXED, WRITERS, obj, off, ply

VERTICES = "0 0 0\n2 0 0\n2 1 0\n0 1 0\n1 0.5 3\n"
FACES = "4 0 3 2 1\n3 0 1 4\n3 1 2 4\n3 2 3 4\n3 3 0 4\n"
PYRAMID = f"OFF\n5 5 0\n{VERTICES}{FACES}"


def area(shape):
    return trimesh.triangles.area(shape.vertices[shape.triangles]).sum()


@given(st.lists(st.lists(st.floats(-1e30, 1e30), min_size=1), min_size=1), st.sampled_from("efg"))
def test_numbers_are_pythons(lines, style):
    words = [[f"{value:{style}}" for value in line] for line in lines]
    values, boundaries = read_numbers("\n".join(map(" ".join, words)).encode())
    np.testing.assert_allclose(values, [float(w) for line in words for w in line], 1e-14, 1e-300)
    assert np.diff(boundaries).tolist() == [len(line) for line in lines]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_true_surface(save, cloud_of, name):
    content = WRITERS[name](*MIXED)
    assert area(read_shape(save(content, name))) == pytest.approx(9.5)
    expected = cloud_of(off(*MIXED), "plain.off").pos
    spellings = [content]
    if b"\0" not in content:
        windows = content.decode().replace("\n", "\r\n").rstrip()
        spellings += [windows.encode("utf-8-sig"), windows.encode("utf-16")]
        spellings += [content.replace(b"\n", b"\r"), content.replace(b" ", b" \t").upper()]
    for spelling in spellings:
        np.testing.assert_array_equal(cloud_of(spelling, name).pos, expected)
    with pytest.raises(HiergraphError, match=name):
        cloud_of(content[: -12 if name == "a.stl" else -4], name)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("obj", {}), ("stl", {}), ("stl_ascii", {}), ("ply", {}), ("ply", {"encoding": "ascii"})],
)
def test_files_that_trimesh_writes(save, kind, options):
    mesh = trimesh.creation.cone(0.3, 2, sections=8)
    shape = read_shape(save(mesh.export(file_type=kind, **options), f"cone.{kind[:3]}"))
    np.testing.assert_allclose(shape.vertices[shape.triangles], mesh.triangles, atol=1e-7)


def test_binary_stl_may_call_itself_solid_but_not_be_cut(save):
    content = b"solid" + trimesh.creation.box().export(file_type="stl")[5:]
    assert area(read_shape(save(content + b"\n", "box.stl"))) == pytest.approx(6)
    with pytest.raises(ValueError, match="cut off"):
        read_shape(save(content[:-50], "box.stl"))


@pytest.mark.parametrize(
    "text",
    [
        PYRAMID.replace("OFF\n", "OFF"),
        PYRAMID.replace("OFF\n", "OFF "),
        PYRAMID.replace("5 5 0", "5 5"),
        PYRAMID.replace("5 5 0", "5 5 8"),
        PYRAMID.replace("5 5 0", "5 5 2") + "0 1\n1 2\n",
        "# made by\n\n" + PYRAMID.replace("\n", " # 1 é\n\n"),
        "COFF\n5 5 0\n" + (VERTICES + FACES).replace("\n", " 255 0 0.5 1\n"),
        f"OFF\n5 7 0\n{VERTICES}3 0 0 1\n{FACES}2 0 1\n",
        "OFF\n5 5 0\n" + VERTICES.replace(" ", "e200 ").replace("\n", "E+200\n") + FACES,
        PYRAMID.replace("4 0 3 2 1", "4\n0 3\n2 1 0.5 0.5 0.5"),
        "OFF\n5 5 0\n" + VERTICES + FACES.replace(" ", "\n"),
        "OFF\n5 5 0\n" + VERTICES + FACES.replace("\n", " "),
        "OFF\n5 5 0\n" + (VERTICES + FACES).replace(" ", "\n"),
        PYRAMID.replace("\n", " "),
    ],
)
def test_off_spellings(cloud_of, text):
    expected = cloud_of(PYRAMID, "plain.off").pos
    np.testing.assert_allclose(cloud_of(text, "OTHER.OFF").pos, expected, atol=1e-7)


def test_obj_spellings():
    shape = parse_obj(
        b"mtllib f 1\no v\nv 0 0 0 1\nv 1 0 0 # f 1 2 3\nv 0 1 0\nvn nan 0 0\nvt 0 1\nusemtl a\n"
        b"f -3/1/1 -2/-1/1 -1//1\n#v 9 9 9\n  v 0 0 3\nv 1 0 3\nl 1 2\ng b\\\nusemtl b\n"
        b"f -2 \\\r\n -1\\\n 1 6#\nv 0 1 3\n"
    )
    assert shape.vertices[:, 2].tolist() == [0, 0, 0, 3, 3, 3]
    assert shape.triangles.tolist() == [[0, 1, 2], [3, 4, 0], [3, 0, 5]]


def test_ply_strips(save):
    header = "ply\nformat ascii 1.0\nelement tristrips 1\nproperty list int int vertex_indices\n"
    header += "element vertex 5\nproperty float z\nproperty float y\nproperty float x\nend_header\n"
    shape = read_shape(save(f"{header}8 0 1 3 2 -1 0 1 4\n{VERTICES}", "strips.ply"))
    assert shape.triangles.tolist() == [[0, 1, 3], [1, 3, 2], [0, 1, 4]]
    assert shape.vertices[4].tolist() == [3, 0.5, 1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.off", "", "does not start with OFF"),
        ("a.off", "OFF\n", "lacks the counts"),
        ("a.off", PYRAMID[:-8], "cut off"),
        ("a.off", PYRAMID[:-3], "face 4"),
        ("a.off", PYRAMID + "3 0 1 2\n", "miscounted"),
        ("a.off", PYRAMID.replace("3 0 1 4", "3 0 1"), "face 4"),
        ("a.off", PYRAMID.replace("3 0 4", "3 0 5"), "vertex 5"),
        ("a.off", PYRAMID.replace("3 0 4", "3 0 -1"), "vertex -1"),
        ("a.off", PYRAMID.replace("0.5", "nan"), "line 7 has 'nan'"),
        ("a.off", PYRAMID.replace("0.5", "0,5"), "line 7 has '0,5'"),
        ("a.off", PYRAMID.replace("0.5 3", "0.5"), "vertex 4"),
        ("a.off", PYRAMID.replace("5 5 0", "5 999999999999 0"), "more than its"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2", "no area"),
        ("a.off", f"OFF\n5 0 0\n{VERTICES}", "no area"),
        ("a.obj", "<html>", "no vertices"),
        ("a.obj", obj(*MIXED) + b"f 0 1 2", "vertex 0"),
        ("a.obj", obj(*MIXED) + b"f -11 1 2", "vertex -11"),
        ("a.obj", obj(*MIXED).replace(b"0.5", b"0,5"), "line 8 has '0,5'"),
        ("a.obj", obj(CORNERS, []) + b"surf 0 1 0 1 1 2 3 4", "free-form"),
        ("a.ply", ply(*MIXED).replace(b"face 3", b"face 2"), "more than its header"),
        ("a.ply", ply(*MIXED).replace(b"face 3", b"face 19999999"), "cut off"),
        ("a.ply", ply(*MIXED).replace(b"vertex_indices", b"other"), "vertex_indices"),
        ("a.ply", ply(*MIXED).replace(b"4 0.5", b"4 nan"), "NaN"),
    ],
)
def test_a_bad_mesh_is_named(cloud_of, name, text, message):
    with pytest.raises(HiergraphError, match=f"{name}: .*{message}"):
        cloud_of(text, name)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(list(WRITERS)),
    back=st.integers(0, 450),
    dropped=st.integers(0, 4),
    inserted=st.text("0123456789 \n-.e#x/\\\xff\0", max_size=6),
)
def test_a_damaged_mesh_gives_a_cloud_or_a_message(cloud_of, name, back, dropped, inserted):
    content = bytearray(WRITERS[name](*MIXED))
    at = -back % len(content)
    content[at : at + dropped] = inserted.encode("latin-1")
    with contextlib.suppress(HiergraphError):
        assert np.linalg.norm(cloud_of(content, name).pos, axis=1).max() == pytest.approx(1)


def assert_keeps_its_area(outline, start, winding, tilt):
    x, y = np.roll(outline, start, axis=0)[::winding].T
    corners = Rotation.from_rotvec(tilt).apply(np.column_stack([x, y, 0 * x]))
    shape = parse_off(off(corners.tolist(), [range(len(x))]))
    assert area(shape) == pytest.approx(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


PLACINGS = st.integers(0, 40), st.sampled_from([1, -1]), st.tuples(*[st.integers(-3, 3)] * 3)


@given(st.lists(st.floats(0.1, 1), min_size=4, max_size=30), *PLACINGS)
def test_a_star_keeps_its_area(radii, start, winding, tilt):
    angles = 2 * np.pi * np.arange(len(radii)) / len(radii)
    assert_keeps_its_area(
        (radii * np.array([np.cos(angles), np.sin(angles)])).T, start, winding, tilt
    )


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(-3, -1), st.integers(0, 3)), min_size=2, max_size=8), *PLACINGS
)
def test_stairs_with_corners_in_line_or_repeated_keep_their_area(columns, start, winding, tilt):
    sides = [
        [(x + end, ys[side]) for x, ys in enumerate(columns) for end in (0, 1)] for side in (0, 1)
    ]
    assert_keeps_its_area(np.array(sides[0] + sides[1][::-1], float), start, winding, tilt)


@settings(max_examples=100)
@given(*PLACINGS)
def test_holes_stay_open(start, winding, tilt):
    first, second = (
        [(1, 1), (1, 3), (2, 3), (2, 1), (1, 1)],
        [(5, 3), (5, 1), (3, 1), (3, 3), (5, 3)],
    )
    outline = [(0, 0), *first, (0, 0), (6, 0), (6, 4), *second, (6, 4), (0, 4)]
    assert_keeps_its_area(np.array(outline, float), start, winding, tilt)


def test_published_meshes(shared_data):
    with tarfile.open(shared_data / "samples" / "modelnet10-originals.tar.xz") as archive:
        texts = [archive.extractfile(m).read() for m in archive if m.isfile() and m.size < 300_000]
    assert texts
    for text in texts:
        vertices, triangles, *_ = parse_off(text)
        lines = text.splitlines()[2:]
        np.testing.assert_allclose(vertices, np.loadtxt(lines[: len(vertices)]), rtol=1e-15)
        np.testing.assert_array_equal(triangles, np.loadtxt(lines[len(vertices) :])[:, 1:])
    assert len(read_shape(shared_data / "samples" / "libigl_quads_cube.off").triangles) == 12

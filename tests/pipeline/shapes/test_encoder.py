import io

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from hiergraph.pipeline import HiergraphError, PointSettings, Store
from hiergraph.pipeline.shapes import keys
from hiergraph.pipeline.shapes.encoder import PointEncoder
from hiergraph.pipeline.shapes.normals import outward_normals
from hiergraph.pipeline.shapes.shape import Shape
from tests.pipeline.shapes.writers import off
from tests.support import ROOT

RANDOM = np.random.RandomState(0)
POINTS = RANDOM.normal(size=(50, 3)) * [1, 2, 3]
NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
COLOURS = RANDOM.randint(256, size=(50, 3))


def encoder(features="", points=50):
    return PointEncoder(PointSettings(points, features))


def as_shape(mesh):
    return Shape(np.array(mesh.vertices), np.array(mesh.faces))


def text(rows, header="", form="%.8f", prefix=""):
    saved = io.StringIO()
    np.savetxt(saved, rows, prefix + " ".join([form] * rows.shape[1]), header=header, comments="")
    return saved.getvalue()


def test_sampling_follows_area_and_fills_the_unit_sphere():
    box = trimesh.creation.box([1, 2, 4]).subdivide().apply_translation([1e9] * 3)
    pos = encoder(points=20_000).encode(as_shape(box)).pos
    on_side = np.isclose(pos, pos.min(0), atol=1e-5) | np.isclose(pos, pos.max(0), atol=1e-5)
    np.testing.assert_allclose(on_side.mean(0), np.array([8, 4, 2]) / 14, atol=0.01)
    np.testing.assert_allclose(pos.mean(0), 0, atol=1e-5)
    assert np.linalg.norm(pos, axis=1).max() == pytest.approx(1)


def test_like_matches_a_store_of_either_format():
    old = Store(ROOT / "tests/fixtures/format-1/clouds.zarr")
    assert (
        PointEncoder.like(old.manifest).encode(POINTS).pos.shape
        == old.column("val", "pos").shape[1:]
    )
    new = encoder("size+Color+normals")
    assert (
        PointEncoder.like({"settings": new.identity()}).settings.features == "normals+colour+size"
    )
    with pytest.raises(HiergraphError, match="normals, colour, size"):
        encoder("normal")


def test_a_mesh_has_one_key_in_every_format(save):
    found = set()
    for seed in range(5):
        random = np.random.RandomState(seed)
        mesh = trimesh.creation.icosphere(2).apply_scale(random.uniform(0.9, 1.1, 3))
        files = [save(mesh.export(file_type=k), f"a.{k}") for k in ("off", "obj", "ply", "stl")]
        shuffled = np.roll(random.permutation(mesh.faces), 1, axis=1)[:, ::-1]
        files.append(save(off([*mesh.vertices.tolist(), (9, 9, 9)], shuffled), "shuffled.off"))
        (key,) = set(map(encoder().content_key, files))
        found.add(key)
    assert len(found) == 5


def test_a_cloud_has_one_key_in_every_format(save):
    copies = [POINTS, POINTS.astype("f4"), POINTS[::-1], np.hstack([POINTS, NORMALS])]
    copies += [save(text(POINTS, form="%.6f"), "a.xyz"), save(text(POINTS, prefix="v "), "a.obj")]
    copies.append(save(trimesh.PointCloud(POINTS).export(file_type="ply"), "a.ply"))
    assert len(set(map(encoder().content_key, copies))) == 1


def test_other_clouds_have_other_keys():
    moved = POINTS.copy()
    moved[0] += 0.5
    others = [POINTS, moved, POINTS * 1.01, POINTS + 0.01, -POINTS, POINTS[1:], POINTS[:, ::-1]]
    clouds = np.random.RandomState(1).normal(size=(300, 2000, 3))
    others += list((clouds - clouds.mean(1, keepdims=True)) / clouds.std(1, keepdims=True))
    assert len(set(map(encoder().content_key, others))) == len(others)
    painted = [np.hstack([POINTS, colours]) for colours in (COLOURS, COLOURS / 255, 255 - COLOURS)]
    first, same, other = map(encoder("colour").content_key, painted)
    assert first == same != other


@given(st.integers(0, 1000), st.integers(1, 40))
def test_the_keys_sums_are_numpys(seed, count):
    cells = np.random.RandomState(seed).randint(len(POINTS), size=(count, 3))
    corners = POINTS[cells]
    centre, radius = keys._centre_and_radius(POINTS, cells)
    np.testing.assert_allclose(centre, corners.mean((0, 1)))
    assert radius == pytest.approx(np.sqrt(corners.var((0, 1)).sum()))
    phases = corners.mean(1) @ keys._WAVES[:3] + keys._WAVES[3]
    np.testing.assert_allclose(keys._wave_sums(POINTS, cells), abs(phases - phases.round()).sum(0))


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 1]), st.booleans(), st.booleans())
def test_normals_point_out_however_faces_are_wound(seed, flipped, doubled, unshared):
    ring = trimesh.creation.torus(2, 0.5, 12, 6)
    mesh = ring + trimesh.creation.box().apply_translation([9, 0, 0])
    is_flipped = np.random.RandomState(seed).rand(len(mesh.faces), 1) < flipped
    vertices, faces = np.array(mesh.vertices), np.where(is_flipped, mesh.faces[:, ::-1], mesh.faces)
    faces = np.vstack([faces, faces[:, ::-1]]) if doubled else faces
    if unshared:
        vertices, faces = vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
    normals = trimesh.unitize(outward_normals(vertices, faces))
    np.testing.assert_allclose(normals, np.tile(mesh.face_normals, (1 + doubled, 1)), atol=1e-9)


@pytest.mark.parametrize("depth", [-1, 0, 1])
def test_an_open_sheet_keeps_the_winding_of_most_of_it(depth):
    vertices = np.array([[0, 0, depth], [1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]], float)
    faces = np.array([[0, 2, 1], [0, 2, 3], [0, 3, 4], [0, 4, 1]])
    assert (outward_normals(vertices, faces)[:, 2] > 0).all()


@pytest.mark.parametrize("kind", ["ply", "obj", "off", "face.off", "face.ply"])
def test_features_of_a_mesh_belong_to_its_points(save, kind):
    box = trimesh.creation.box([1, 2, 4])
    on_faces = "face" in kind
    colours = 255 * (box.face_normals > 0 if on_faces else box.vertices > 0).astype(np.uint8)
    setattr(box.visual, "face_colors" if on_faces else "vertex_colors", colours)
    faces = np.insert(box.faces, 0, 3, axis=1)
    if kind == "off":
        content = f"COFF\n8 12 0\n{text(np.hstack([box.vertices, colours]))}{text(faces)}"
    elif kind == "face.off":
        content = f"OFF\n8 12 0\n{text(box.vertices)}{text(np.hstack([faces, colours]))}"
    else:
        content = box.export(file_type=kind[-3:])
    cloud = encoder("normals+colour+size", 500).encode(save(content, f"box.{kind}"))
    normals, colour, size = np.split(cloud.features, 3, axis=1)
    within = (cloud.pos - cloud.pos.min(0)) / np.ptp(cloud.pos, axis=0)
    np.testing.assert_allclose(normals, 1 * (within > 1 - 1e-6) - (within < 1e-6), atol=1e-6)
    np.testing.assert_allclose(colour, normals > 0 if on_faces else within, atol=1e-5)
    np.testing.assert_array_equal(size, [[1, 2, 4]] * 500)


def test_a_cloud_keeps_its_own_normals_and_colours(save):
    names = ["red", "green", "blue", "x", "y", "z", "nx", "ny", "nz"]
    named = np.hstack([COLOURS, POINTS, 3 * NORMALS])
    properties = "".join(f"property float {name}\n" for name in names)
    vertices = text(np.hstack([POINTS, COLOURS / 255]), prefix="v ")
    for content in (
        np.hstack([POINTS, NORMALS, COLOURS]),
        np.hstack([POINTS, COLOURS * 257, NORMALS]),
        save(text(named, " ".join(names)), "a.txt"),
        save(
            text(named, f"ply\nformat ascii 1.0\nelement vertex 50\n{properties}end_header"),
            "a.ply",
        ),
        save(vertices + text(NORMALS, prefix="vn "), "a.obj"),
    ):
        cloud = encoder("normals+colour", 70).encode(content)
        order = np.resize(np.random.RandomState(0).permutation(50), 70)
        np.testing.assert_allclose(cloud.pos, encoder(points=70).encode(POINTS).pos, atol=1e-6)
        expected = np.hstack([NORMALS, COLOURS / 255])[order]
        np.testing.assert_allclose(cloud.features, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("feature", "more"),
    [("normals", COLOURS), ("colour", NORMALS), ("colour", np.hstack([COLOURS[:, :1], COLOURS]))],
)
def test_a_feature_that_a_file_lacks_is_named(cloud_of, feature, more):
    with pytest.raises(HiergraphError, match=rf"a\.xyz: .*leave {feature} out of --features"):
        cloud_of(text(np.hstack([POINTS, more])), "a.xyz", feature)


def test_what_a_store_holds():
    sized = encoder("size")
    arrays, notes = sized.pack([sized.encode(np.eye(3) * side) for side in (1, 5, 1e9)])
    assert (arrays["features"].shape, arrays["features"].dtype) == ((3, 50, 3), np.float32)
    assert sized.describe([], [notes, sized.pack([])[1]])["typical_size"] == 5
    assert "features" not in encoder().pack([])[0]

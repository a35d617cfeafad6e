"""Shape files of every format, as vertices and triangles."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from hiergraph.pipeline.limits import MAX_SHAPE_FILE_BYTES, check_mesh_size
from hiergraph.pipeline.shapes.off import parse_off
from hiergraph.pipeline.shapes.shape import Shape, from_columns
from hiergraph.pipeline.shapes.tables import parse_table
from hiergraph.pipeline.sources.suffixes import SHAPE_SUFFIXES


def read_shape(path: Path) -> Shape:
    """Vertices, and triangles unless the file is a point cloud."""
    suffix = path.suffix.lower()
    if suffix not in SHAPE_SUFFIXES:
        raise ValueError(f"it is none of {', '.join(sorted(SHAPE_SUFFIXES))}")
    if path.stat().st_size > MAX_SHAPE_FILE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SHAPE_FILE_BYTES >> 30} GiB")
    if suffix == ".off":
        return Shape(*parse_off(path.read_bytes()))
    if suffix == ".npy":
        return from_columns(np.lib.format.open_memmap(path, "r"))
    if suffix in (".ply", ".obj", ".stl"):
        return Shape(
            *_read_with_trimesh(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), suffix[1:])
        )
    return Shape(parse_table(path.read_bytes()))


def _read_with_trimesh(content: bytes, kind: str) -> tuple[np.ndarray, np.ndarray | None]:
    import trimesh

    promised = _ply_counts(content) if kind == "ply" else (0, 0)
    if kind == "ply":
        header, end, body = content.partition(b"end_header")
        content = re.sub(rb"(?m)^comment.*\n", b"", header) + end + body  # in any encoding
    if kind == "obj":
        content = _geometry_lines(content)
    if kind == "stl" and content.lstrip()[:5].lower() == b"solid" and b"\0" not in content:
        content = b"solid\n" + content.partition(b"\n")[2]  # its name may be in any encoding
    try:
        scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    except Exception as error:
        raise ValueError(f"trimesh cannot read it as {kind.upper()} ({error})") from error
    if not scene.geometry:
        raise ValueError(f"it is cut off, empty, or not {kind.upper()}")
    shape: Any = trimesh.util.concatenate(list(scene.geometry.values()))
    triangles = getattr(shape, "faces", np.empty((0, 3)))
    if len(shape.vertices) < promised[0] or len(triangles) < promised[1]:
        raise ValueError("it is cut off: it holds less than its header promises")
    check_mesh_size(len(shape.vertices), len(triangles))
    return np.asarray(shape.vertices), np.asarray(triangles) if len(triangles) else None


def _ply_counts(content: bytes) -> tuple[int, int]:
    """The vertices and faces that the header promises. trimesh accepts fewer without a word."""
    header = content[: content.find(b"end_header")]
    counts = dict(re.findall(rb"element\s+(vertex|face)\s+(\d+)", header))
    vertices, faces = int(counts.get(b"vertex", 0)), int(counts.get(b"face", 0))
    check_mesh_size(vertices, faces)
    return vertices, faces


def _geometry_lines(obj: bytes) -> bytes:
    """Only vertices and faces. With materials, trimesh would regroup the faces."""
    lines = (
        line.partition(b"#")[0].split() for line in re.sub(rb"\\\r?\n", b" ", obj).splitlines()
    )
    kept = b"\n".join(b" ".join(words) for words in lines if words[:1] in ([b"v"], [b"f"]))
    if re.search(rb"^[vf](?: \S+){0,2}$", kept, re.MULTILINE):
        raise ValueError("a vertex or face has fewer than 3 numbers; it may be cut off")
    return re.sub(rb"/\S*", b"", kept) + b"\n"

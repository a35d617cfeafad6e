"""One polygon mesh, written in each format."""

import struct

import numpy as np

# An L whose fan would cover its notch, a quad and a triangle: areas 7, 2 and 0.5.
CORNERS = [(4, 0, 0), (4, 1, 0), (1, 1, 0), (1, 4, 0), (0, 4, 0), (0, 0, 0), (0, 0, 1)]
MIXED = (
    [*CORNERS, (0, 4, 0.5), (0, 0, 0.5), (1, 0, 0)],
    [(0, 1, 2, 3, 4, 5), (5, 4, 7, 8), (5, 6, 9)],
)


def _lines(rows, prefix=""):
    return "".join(f"{prefix}{' '.join(map(str, row))}\n" for row in rows)


def off(vertices, faces):
    counted = [(len(face), *face) for face in faces]
    return f"OFF\n{len(vertices)} {len(faces)} 0\n{_lines(vertices)}{_lines(counted)}".encode()


def obj(vertices, faces):
    return (_lines(vertices, "v ") + _lines([np.add(face, 1) for face in faces], "f ")).encode()


def stl(vertices, faces):
    loops = (_lines([vertices[at] for at in face], "  vertex ") for face in faces)
    facets = (f"facet normal 0 0 0\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid vertex 1\n{''.join(facets)}endsolid\n".encode()


def ply(vertices, faces, encoding="ascii"):
    """Each face has a flag before its corners, and a list after them."""
    header = (
        f"ply\nformat {encoding} 1.0\ncomment end_header é\nelement vertex {len(vertices)}\n"
        "property double x\nproperty float64 y\nproperty double z\nproperty uchar quality\n"
        f"element face {len(faces)}\nproperty uchar flag\nproperty list ushort int vertex_indices\n"
        "property list uchar float texcoord\nelement edge 1\nproperty short length\nend_header\n"
    )
    rows = [("dddB", (*vertex, 9)) for vertex in vertices]
    rows += [(f"BH{len(face)}iB2f", (7, len(face), *face, 2, 0.5, 0.5)) for face in faces]
    rows.append(("h", (1,)))
    if encoding == "ascii":
        return (header + _lines(values for _, values in rows)).encode()
    order = ">" if "big" in encoding else "<"
    return header.encode() + b"".join(struct.pack(order + form, *values) for form, values in rows)


WRITERS = {
    "a.off": off,
    "a.obj": obj,
    "a.stl": stl,
    "a.ply": ply,
    "little.ply": lambda *mesh: ply(*mesh, "binary_little_endian"),
    "big.ply": lambda *mesh: ply(*mesh, "binary_big_endian"),
}

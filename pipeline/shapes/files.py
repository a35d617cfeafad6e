"""Shape files of every format."""

import codecs
from pathlib import Path

import numpy as np

from hiergraph.pipeline.limits import MAX_SHAPE_FILE_BYTES
from hiergraph.pipeline.shapes.obj import parse_obj
from hiergraph.pipeline.shapes.off import parse_off
from hiergraph.pipeline.shapes.ply import parse_ply
from hiergraph.pipeline.shapes.shape import Shape, from_columns
from hiergraph.pipeline.shapes.stl import is_binary_stl, parse_binary_stl, parse_text_stl
from hiergraph.pipeline.shapes.tables import parse_table
from hiergraph.pipeline.sources.suffixes import SHAPE_SUFFIXES

_PARSERS = {".off": parse_off, ".obj": parse_obj, ".ply": parse_ply, ".stl": parse_text_stl}


def read_shape(path: Path) -> Shape:
    suffix = path.suffix.lower()
    if suffix not in SHAPE_SUFFIXES:
        raise ValueError(f"it is none of {', '.join(sorted(SHAPE_SUFFIXES))}")
    if path.stat().st_size > MAX_SHAPE_FILE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_SHAPE_FILE_BYTES >> 30} GiB")
    if suffix == ".npy":
        return from_columns(np.lib.format.open_memmap(path, "r"))
    content = path.read_bytes()
    if suffix == ".stl" and is_binary_stl(content):
        return parse_binary_stl(content)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16").encode()
    return _PARSERS.get(suffix, parse_table)(content.removeprefix(codecs.BOM_UTF8))

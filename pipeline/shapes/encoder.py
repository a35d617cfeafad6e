"""Shapes as the job sees them, and as a store holds them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.shapes.files import read_shape
from hiergraph.pipeline.shapes.sampling import sample_shape
from hiergraph.pipeline.shapes.settings import PointSettings
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.layout import Arrays, Record


class Cloud(NamedTuple):
    pos: np.ndarray
    distinct: int
    vertices: int
    faces: int


class PointEncoder:
    kind = "clouds"
    views = 1

    def __init__(self, settings: PointSettings) -> None:
        self.settings = settings

    def part_size(self, samples: Samples) -> int:
        return min(256, 2**21 // self.settings.points)

    def expected_bytes(self, samples: Samples) -> int:
        return 12 * self.settings.points

    def encode(self, content: Path | np.ndarray, index: int = 0, view: int = 0) -> Cloud:
        with reading(content if isinstance(content, Path) else f"shape {index}"):
            vertices, triangles = (
                read_shape(content) if isinstance(content, Path) else (content, None)
            )
            pos, distinct = sample_shape(vertices, triangles, self.settings.points)
        return Cloud(pos, distinct, len(vertices), 0 if triangles is None else len(triangles))

    def pack(self, encoded: Sequence[Cloud]) -> tuple[Arrays, Record]:
        pos = np.array([cloud.pos for cloud in encoded], np.float32)
        counts = {
            name: np.array([getattr(cloud, name) for cloud in encoded], np.int64)
            for name in ("distinct", "vertices", "faces")
        }
        return {"pos": pos.reshape(-1, self.settings.points, 3), **counts}, {}

    def describe(self, notes: Sequence[Record], training: Sequence[Record]) -> Record:
        return {}

"""Shapes as the job sees them, and as a store holds them."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.shapes.features import own_attributes, point_features, with_vertex_colours
from hiergraph.pipeline.shapes.files import read_shape
from hiergraph.pipeline.shapes.keys import shape_key
from hiergraph.pipeline.shapes.sampling import sample_shape
from hiergraph.pipeline.shapes.settings import POINT_FEATURES, PointSettings
from hiergraph.pipeline.shapes.shape import Shape, checked, from_columns
from hiergraph.pipeline.store.layout import Arrays, Record

if TYPE_CHECKING:
    from hiergraph.pipeline.sources.samples import Samples

Content = str | os.PathLike[str] | np.ndarray | Shape
VERSION = 2
"""Raised whenever some file would give other points or features than before."""
_COUNTS = ("distinct", "vertices", "faces")


class Cloud(NamedTuple):
    pos: np.ndarray
    """Points x 3, float32, in the unit sphere."""
    distinct: int
    """A small cloud repeats, after this many points, to fill the pool."""
    vertices: int
    faces: int
    features: np.ndarray | None = None
    """Points x the encoder's columns, float32."""


class PointEncoder:
    kind = "clouds"
    views = 1

    def __init__(self, settings: PointSettings) -> None:
        self.settings = settings
        self.columns = settings.columns

    @classmethod
    def like(cls, manifest: Record) -> Self:
        """The encoder that prepares new shapes as those of a store were."""
        settings = manifest["settings"]
        return cls(PointSettings(settings["points"], settings.get("features", "")))

    def fitted(self, samples: "Samples") -> Self:
        """Each shape is encoded by itself, so there is nothing to fit."""
        return self

    def identity(self) -> Record:
        return {**asdict(self.settings), "version": VERSION}

    def part_size(self, samples: "Samples") -> int:
        return min(256, 12 * 2**21 // self.expected_bytes(samples))

    def expected_bytes(self, samples: "Samples") -> int:
        return 4 * (3 + len(self.columns)) * self.settings.points

    def decode(self, content: Content) -> Shape:
        """A file, or N x 3 points with or without more columns, read once for the calls below."""
        if isinstance(content, Shape):
            return content
        name = str(content) if isinstance(content, str | os.PathLike) else "the array of points"
        with reading(name):
            if isinstance(content, str | os.PathLike):
                shape = checked(read_shape(Path(content).expanduser()))
            else:
                shape = checked(from_columns(np.asarray(content)))
            if "colour" in self.settings.feature_names:
                shape = with_vertex_colours(shape)
        return shape._replace(name=name)

    def content_key(self, content: Content) -> int:
        """Equal for copies in any format. Colours and normals count if they are features."""
        shape = self.decode(content)
        with reading(shape.name):
            attributes = own_attributes(shape, self.settings.feature_names)
        return shape_key(shape.vertices, shape.triangles, list(attributes.values()))

    def encode(self, content: Content, index: int = 0, view: int = 0, mask: None = None) -> Cloud:
        shape = self.decode(content)
        with reading(shape.name):
            pos, pool = sample_shape(shape, self.settings.points)
            features = point_features(shape, pool, self.settings.feature_names)
        faces = 0 if shape.triangles is None else len(shape.triangles)
        filled = self._filled(features) if self.columns else None
        return Cloud(self._filled(pos), len(pos), len(shape.vertices), faces, filled)

    def _filled(self, rows: np.ndarray) -> np.ndarray:
        return np.resize(rows.astype(np.float32), (self.settings.points, rows.shape[1]))

    def pack(self, encoded: Sequence[Cloud]) -> tuple[Arrays, Record]:
        def stack(name: str, dtype: type, *row: int) -> np.ndarray:
            return np.array([getattr(cloud, name) for cloud in encoded], dtype).reshape(-1, *row)

        arrays = {"pos": stack("pos", np.float32, self.settings.points, 3)}
        arrays |= {name: stack(name, np.int64) for name in _COUNTS}
        if self.columns:
            arrays["features"] = stack(
                "features", np.float32, self.settings.points, len(self.columns)
            )
        if "size" not in self.settings.feature_names:
            return arrays, {}
        longest = arrays["features"][:, 0, -3:].max(axis=1)
        return arrays, {"longest_sides": longest.tolist()}

    def describe(self, notes: Sequence[Record], training: Sequence[Record]) -> Record:
        sets = {name: list(POINT_FEATURES[name]) for name in self.settings.feature_names}
        description: Record = {"columns": self.columns, "feature_sets": sets}
        if "size" in self.settings.feature_names:
            sides = [side for note in training for side in note["longest_sides"]]
            description["typical_size"] = float(np.median(sides))
        return description

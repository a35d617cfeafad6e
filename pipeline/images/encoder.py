"""Images as the job sees them, and as a store holds them."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hiergraph.pipeline.images.columns import COLUMNS
from hiergraph.pipeline.images.graph import RegionTree, image_to_graph
from hiergraph.pipeline.images.pixels import read_image, resize, to_rgb
from hiergraph.pipeline.images.settings import DEFAULT_SIZE, GraphSettings
from hiergraph.pipeline.images.views import make_view
from hiergraph.pipeline.scaling import Scaling, log_sums
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.layout import Arrays, Record, pixel_grids

Picture = tuple[np.ndarray, RegionTree]
PICTURE_ARRAYS = ("x", "parent", "ptr", "shape", "superpixels", "image")
_PART_BYTES = 40_000_000
_REGIONS_PER_SEGMENT = 2.36  # as on CIFAR-10


class GraphEncoder:
    kind = "graphs"

    def __init__(
        self,
        settings: GraphSettings,
        shape: Sequence[int] | None = None,
        longest: int | None = None,
    ) -> None:
        """To match a store, give the one `shape` of its images, or else their `longest` side."""
        self.settings, self.shape, self.longest = settings, shape, longest
        self.views = settings.views
        self.columns = COLUMNS[settings.features]

    def part_size(self, samples: Samples) -> int:
        fitting = max(_PART_BYTES // self.expected_bytes(samples), 1)
        return min(1024, 2 ** (fitting.bit_length() - 1))

    def expected_bytes(self, samples: Samples) -> int:
        height, width = self._shape_for(*(samples.row_shape or (DEFAULT_SIZE, DEFAULT_SIZE))[:2])
        regions = _REGIONS_PER_SEGMENT * (self.settings.segments or 20)
        return int(regions * 4 * (len(self.columns) + 1) + 3 * height * width)

    def encode(self, content: Path | np.ndarray, index: int = 0, view: int = 0) -> Picture:
        image = read_image(content) if isinstance(content, Path) else to_rgb(content)
        image = make_view(resize(image, self._shape_for(*image.shape[:2])), index, view)
        return image, image_to_graph(image, (self.settings.segments or 20), self.settings.features)

    def _shape_for(self, height: int, width: int) -> tuple[int, int]:
        """The longer side becomes `size`. Without one, only a large image is shrunk."""
        if self.shape:
            return self.shape[0], self.shape[1]
        longer = max(height, width)
        scale = (self.settings.size or min(longer, self.longest or DEFAULT_SIZE)) / longer
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def pack(self, encoded: Sequence[Picture]) -> tuple[Arrays, Record]:
        def join(pieces: list[np.ndarray], dtype: type, *row: int) -> np.ndarray:
            return np.concatenate(
                [np.empty((0, *row), dtype), *pieces], dtype=dtype, casting="unsafe"
            )

        trees = [tree for _, tree in encoded]
        arrays = {
            "x": join([tree.x for tree in trees], np.float32, len(self.columns)),
            "parent": join([tree.parent for tree in trees], np.int32),
            "ptr": np.cumsum([0] + [len(tree.parent) for tree in trees], dtype=np.int64),
            "shape": np.array([tree.superpixels.shape for tree in trees], np.int32).reshape(-1, 2),
            "superpixels": join([tree.superpixels.ravel() for tree in trees], np.uint16),
            "image": join([image.reshape(-1, 3) for image, _ in encoded], np.uint8, 3),
        }
        shapes = np.unique(arrays["shape"], axis=0)
        return arrays, {"log_sums": log_sums(arrays["x"]).tolist(), "shapes": shapes.tolist()}

    def describe(self, notes: Sequence[Record], training: Sequence[Record]) -> Record:
        sums = np.sum([note["log_sums"] for note in training], axis=0)
        shapes = {tuple(shape) for note in notes for shape in note["shapes"]}
        return {
            "columns": list(self.columns),
            "scaling": asdict(Scaling.from_sums(self.columns, sums)),
            "image_shape": list(min(shapes)) if len(shapes) == 1 else None,
            "longest_side": max(max(shape) for shape in shapes),
        }


def unpack_picture(arrays: Arrays, row: int) -> Picture:
    """One sample of a part's `PICTURE_ARRAYS`."""
    regions = slice(*arrays["ptr"][row : row + 2])
    (image,) = pixel_grids(arrays, "image", np.array([row]))
    (superpixels,) = pixel_grids(arrays, "superpixels", np.array([row]))
    x, parent = arrays["x"][regions], arrays["parent"][regions]
    return image, RegionTree(x, parent, superpixels.astype(np.int32))

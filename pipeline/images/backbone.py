"""Learned features: a frozen Hugging Face model's feature map, averaged over each region.

torch and transformers are imported only once a backbone is used.
"""

import hashlib
import inspect
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.pixels import resize
from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.pipeline.jit import kernel

PREFIX = "hf:"
LEAST_SIDE, MOST_SIDE = 224, 1024
"""The longer side of what a backbone sees. A small image is enlarged, to give a finer map."""
_BATCH_PIXELS = 16 * 224 * 224
_FILES = ("config.json", "preprocessor_config.json", "model*.safetensors*")
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@dataclass(frozen=True)
class Backbone:
    name: str
    revision: str
    """The commit on the hub, or the SHA-256 of a folder's files."""
    width: int
    folder: str | None = None
    """Where a local model was found."""

    @classmethod
    def find(cls, name: str) -> "Backbone":
        """The model in the folder of that name, or else its newest revision on the hub."""
        local = Path(name).expanduser()
        folder = str(local.resolve()) if name and local.is_dir() else None
        revision = _digest(Path(folder)) if folder else _download(name, None).name
        return cls(name, revision, _load(name, revision, folder).width, folder)

    @property
    def columns(self) -> list[str]:
        return [f"{PREFIX}{self.name}_{channel}" for channel in range(self.width)]

    def pool(self, images: Sequence[np.ndarray], trees: Sequence[RegionTree]) -> list[np.ndarray]:
        """Regions x width for each image. Only one batch of feature maps is held at a time."""
        network = _load(self.name, self.revision, self.folder)
        pooled: dict[int, np.ndarray] = {}
        for shape, batch in _batches([network.shape_for(*image.shape[:2]) for image in images]):
            maps = network(np.stack([resize(images[at], shape) for at in batch]))
            pooled |= {at: region_means(m, trees[at]) for at, m in zip(batch, maps, strict=True)}
        return [pooled[at] for at in range(len(images))]


def region_means(features: np.ndarray, tree: RegionTree) -> np.ndarray:
    """Each region's mean of a rows x columns x width map, were it stretched over the image.

    Bilinear stretching is linear, so a leaf's sum is a weighted sum of the map's cells.
    """
    from scipy.sparse import csr_array

    rows, columns, width = features.shape
    weights = _cell_weights(tree.superpixels, tree.leaves, rows, columns)
    sums = np.zeros((len(tree.parent), width + 1))
    sums[: tree.leaves, :-1] = csr_array(weights) @ features.reshape(-1, width)
    sums[: tree.leaves, -1] = weights.sum(1)
    add_up(sums, tree.parent)
    return (sums[:, :-1] / sums[:, -1:]).astype(np.float32)


@kernel
def _cell_weights(superpixels: np.ndarray, leaves: int, rows: int, columns: int) -> np.ndarray:
    height, width = superpixels.shape
    weights = np.zeros((leaves, rows * columns), np.float32)
    for y, x in np.ndindex(height, width):
        down = max((y + 0.5) * rows / height - 0.5, 0.0)
        across = max((x + 0.5) * columns / width - 0.5, 0.0)
        top, left = int(down), int(across)
        bottom, right = min(top + 1, rows - 1), min(left + 1, columns - 1)
        for row, share in ((top, 1 - (down - top)), (bottom, down - top)):
            weights[superpixels[y, x], row * columns + left] += share * (1 - (across - left))
            weights[superpixels[y, x], row * columns + right] += share * (across - left)
    return weights


def _batches(shapes: list[tuple[int, int]]) -> Iterator[tuple[tuple[int, int], list[int]]]:
    """The places of images of one shape, a bounded number of pixels at a time."""
    alike = defaultdict(list)
    for at, shape in enumerate(shapes):
        alike[shape].append(at)
    for shape, places in alike.items():
        size = max(_BATCH_PIXELS // (shape[0] * shape[1]), 1)
        for start in range(0, len(places), size):
            yield shape, places[start : start + size]


class _Network:
    """A loaded model, as a function from N x H x W x 3 bytes to N x rows x columns x width."""

    def __init__(self, folder: Path) -> None:
        import torch

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = _vision_model(folder).to(self._device)
        arguments = inspect.signature(self._model.forward).parameters
        self._options = {name: True for name in ["interpolate_pos_encoding"] if name in arguments}
        saved = folder / "preprocessor_config.json"
        statistics = _IMAGENET | (json.loads(saved.read_bytes()) if saved.exists() else {})
        self._mean, self._std = (
            255 * torch.tensor(statistics[name], device=self._device).reshape(-1, 1, 1)
            for name in _IMAGENET
        )
        # One trial shows the width and the stride, which every family configures differently.
        trial = self._last_layer(np.zeros((1, LEAST_SIDE, LEAST_SIDE, 3), np.uint8))
        self._stride = round(
            LEAST_SIDE / (trial.shape[2] if trial.ndim == 4 else isqrt(trial.shape[1]))
        )
        self.width: int = trial.shape[1] if trial.ndim == 4 else trial.shape[2]

    def shape_for(self, height: int, width: int) -> tuple[int, int]:
        """Whole strides, so that the map covers the image exactly."""
        longer = max(height, width)
        scale = min(max(longer, LEAST_SIDE), MOST_SIDE) / longer / self._stride
        rows, columns = (max(round(side * scale), 1) for side in (height, width))
        return rows * self._stride, columns * self._stride

    def __call__(self, images: np.ndarray) -> np.ndarray:
        layer = self._last_layer(images)
        if layer.ndim == 4:
            return layer.transpose(0, 2, 3, 1)
        rows, columns = (side // self._stride for side in images.shape[1:3])
        patches = layer[:, -rows * columns :]  # class and register tokens come first
        return patches.reshape(len(images), rows, columns, -1)

    def _last_layer(self, images: np.ndarray) -> np.ndarray:
        import torch

        with torch.inference_mode():
            pixels = torch.from_numpy(images).to(self._device).permute(0, 3, 1, 2)
            output = self._model(pixel_values=(pixels - self._mean) / self._std, **self._options)
            return output.last_hidden_state.cpu().numpy()


@lru_cache(4)
def _load(name: str, revision: str, folder: str | None) -> _Network:
    """Once in each process."""
    _require_transformers()
    with _quietly():
        found = _checked_folder(name, revision, folder) if folder else _download(name, revision)
        try:
            return _Network(found)
        except Exception as error:
            raise HiergraphError(
                f"Cannot use {name} as a backbone: {_first_line(error)}\nIt must be an image "
                "model that transformers itself has the code for, with safetensors weights."
            ) from None


def _checked_folder(name: str, revision: str, folder: str) -> Path:
    """Where it was or, on another machine, where its name leads."""
    found = Path(folder) if Path(folder).is_dir() else Path(name).expanduser()
    if not found.is_dir():
        raise HiergraphError(f"The backbone {name} is no longer in {folder}. Put it back.")
    if _digest(found) != revision:
        raise HiergraphError(
            f"The backbone in {found} has changed since these features were made. Put back the "
            "one that made them, or build and train again."
        )
    return found


@contextmanager
def _quietly() -> Iterator[None]:
    """Each worker would draw its own bars, and list the weights of any head that goes unused."""
    from transformers.utils import logging

    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _vision_model(folder: Path) -> Any:
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if getattr(config, "mask_ratio", None) is not None:
        raise ValueError("it shuffles its patches.")
    kind: Any = transformers.MODEL_MAPPING[type(config)]
    model, report = kind.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        # A config may name an attention kernel, which would be fetched and run.
        attn_implementation="sdpa" if kind._supports_sdpa else "eager",
        output_loading_info=True,
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {missing[0]}.")
    return getattr(model, "vision_model", model).eval()


def _download(name: str, revision: str | None) -> Path:
    """The hub's cache keeps each commit in a folder of that name. No code or pickle is fetched."""
    _require_transformers()
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:
        raise HiergraphError(
            f"{PREFIX}{name} is no folder here, and cannot be fetched from Hugging Face: "
            f"{_first_line(error)}"
        ) from None


def _digest(folder: Path) -> str:
    whole = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _require_transformers() -> None:
    if not find_spec("transformers"):
        raise HiergraphError(
            f'{PREFIX} features need transformers. Install it with `pip install "hiergraph[hf]"`.'
        )

"""What the page holds of the store: small pictures, the map, and each class's sizes."""

import base64
import io
import json
from collections.abc import Sequence

import numpy as np
from PIL import Image

from hiergraph.pipeline.store.layout import Arrays, Record, Store, pixel_grids
from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.viz.colours import Palette, paint
from hiergraph.trainer.viz.report.predictions import Predictions, most_urgent
from hiergraph.trainer.viz.stored import locate, read, source_order

MAPPED = 1500
MOST_NAMED = 10_000
MOST_MASKED = 150
THUMBNAIL_SIDE, MASK_SIDE = 96, 320
PREVIEW_POINTS = 512
_RUN_BYTES = 20
"""About what each run adds to the page for each sample."""


def embed_samples(
    store: Store, split: str, runs: Sequence[Predictions], palette: Palette, room: float
) -> tuple[Record, list[Record]]:
    """The samples' columns, and each run's. Pictures fill the `room`, most urgent first."""
    regions = runs[0].regions
    listed = most_urgent(runs, MOST_MASKED if regions else MOST_NAMED)
    names = store.column(split, "name")[listed].tolist()
    room = max(room - len(json.dumps(names)) - _RUN_BYTES * len(runs) * len(names), room / 3)
    trial = _pictures(store, split, np.arange(min(8, len(listed))), runs, palette)
    pictures = _pictures(
        store, split, listed[: 1 + int(room / _bytes(trial).mean())], runs, palette
    )
    pictures = pictures[: 1 + np.searchsorted(_bytes(pictures).cumsum(), room)]
    listed = listed[: len(pictures)] if regions else listed
    preview, *masks = zip(*pictures, strict=True)
    samples = {
        "name": names[: len(listed)],
        "label": store.column(split, "y")[listed].tolist(),
        "index": np.argsort(source_order(store, split))[listed].tolist(),
        "preview": preview,
        "truth": masks[0] if regions else [],
    }
    own = [
        {"masks": masks[1 + number]} if regions else {"map": _map(run.outcome, listed)}
        for number, run in enumerate(runs)
    ]
    return samples, [run.for_page(listed) | more for run, more in zip(runs, own, strict=True)]


def _pictures(
    store: Store, split: str, places: np.ndarray, runs: Sequence[Predictions], palette: Palette
) -> list[list[str]]:
    names = ["pos"] if store.kind == "clouds" else ["image", "shape"]
    names += ["mask", "superpixels"] * runs[0].regions
    ascending = np.sort(places)
    found: dict[int, list[str]] = {}
    for part, rows in locate(store, split, ascending):
        arrays = read(store, part, names)
        for row, place in zip(rows, ascending[len(found) :], strict=False):
            found[place] = [_encode(view) for view in _views(arrays, row, place, runs, palette)]
    return [found[place] for place in places]


def _bytes(pictures: list[list[str]]) -> np.ndarray:
    return np.array([sum(map(len, views)) for views in pictures])


def _views(
    arrays: Arrays, row: int, place: int, runs: Sequence[Predictions], palette: Palette
) -> list[Image.Image | bytes]:
    """The sample, made small; with regions, then the truth and each run's prediction."""
    if "image" not in arrays:
        return [np.rint(arrays["pos"][row, :PREVIEW_POINTS] * 127).astype(np.int8).tobytes()]

    def grid(name: str) -> np.ndarray:
        return next(pixel_grids(arrays, name, np.array([row])))

    image = Image.fromarray(grid("image"))
    image.thumbnail((MASK_SIDE if runs[0].regions else THUMBNAIL_SIDE,) * 2)
    if not runs[0].regions:
        return [image]
    leaves = grid("superpixels").astype(np.int64)
    labels = [grid("mask"), *(r.said[r.outcome.ptr[place] + leaves] for r in runs)]
    masks = (Image.fromarray(paint(each, palette)) for each in labels)
    return [
        image,
        *(mask.resize(image.size, Image.Resampling.NEAREST).quantize() for mask in masks),
    ]


def _encode(view: Image.Image | bytes) -> str:
    if isinstance(view, bytes):
        return base64.b64encode(view).decode()
    file, quality = io.BytesIO(), 90 if max(view.size) <= 48 else 70
    view.save(file, "WEBP", lossless=view.mode == "P", quality=quality, method=2)
    return f"data:image/webp;base64,{_encode(file.getvalue())}"


def _map(outcome: Outcome, listed: np.ndarray) -> list[list[float]]:
    """The listed place, x and y (0 to 1) of each embedded sample. Too few are put in a line."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    features = outcome.embeddings
    count = len(features)
    if count < 4 or features.shape[1] < 2 or not np.ptp(features, axis=0).any():
        dots = np.column_stack([(np.arange(count) + 0.5) / count, np.full(count, 0.5)])
    else:
        reduced = PCA(min(50, *features.shape), random_state=0).fit_transform(features)
        # Coarser than the defaults: several times quicker, and it keeps neighbours as well.
        tsne = TSNE(perplexity=min(20, (count - 1) / 3), max_iter=400, angle=1, random_state=0)
        dots = tsne.fit_transform(reduced).astype(float)
        dots = (dots - dots.min(0)) / np.maximum(np.ptp(dots, axis=0), 1e-9)
    place = {sample: at for at, sample in enumerate(listed.tolist())}
    pairs = zip(outcome.embedded.tolist(), dots.round(4).tolist(), strict=True)
    return [[place[sample], *dot] for sample, dot in pairs if sample in place]


def class_sizes(store: Store) -> Record:
    """By measure and split: each class's samples or pixels, or a size's five-number summary."""
    found: Record = {}
    for split in (split for split, count in store.splits.items() if count):
        labels = store.column(split, "y")
        counts = np.bincount(labels, minlength=len(store.classes))
        if store.manifest.get("task") == "regions":
            parts = (read(store, part, ["counts", "ptr"]) for part in store.parts(split))
            pixels = np.vstack([part["counts"][part["ptr"][1:] - 1] for part in parts]).sum(0)
            found.setdefault("pixels", {})[split] = pixels.tolist()
        else:
            found.setdefault("samples", {})[split] = counts.tolist()
        for measure, sizes in _sizes(store, split).items():
            groups = np.split(sizes[np.argsort(labels)], counts.cumsum()[:-1])
            found.setdefault(measure, {})[split] = [
                np.percentile(group, (0, 25, 50, 75, 100)).tolist() if len(group) else [None] * 5
                for group in groups
            ]
    return found


def _sizes(store: Store, split: str) -> Arrays:
    if store.kind == "clouds":
        return {measure: store.column(split, measure) for measure in ("vertices", "faces")}
    ptrs = (store.read(part, ["ptr"])["ptr"] for part in store.parts(split))
    return {"vertices": np.concatenate([np.diff(ptr) for ptr in ptrs])}

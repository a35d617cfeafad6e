"""The colours of region labels: those of the masks themselves, as `predict` paints them."""

import numpy as np

from hiergraph.pipeline.store.layout import Record

Palette = dict[str, str]
"""Each class's `#rrggbb`, in the classes' order."""
_STRIPES = ["#b0b0b0", "#d8d8d8"]


def palette_of(manifest: Record) -> Palette:
    masks = manifest.get("mask_format") or {"classes": [], "colours": []}
    return {n: f"#{c:06x}" for n, c in zip(masks["classes"], masks["colours"], strict=True)}


def paint(labels: np.ndarray, palette: Palette) -> np.ndarray:
    """H x W class numbers as RGB. Any colour may be a class's, so ignored pixels are striped."""
    colours = [list(bytes.fromhex(colour[1:])) for colour in (*palette.values(), *_STRIPES)]
    stripes = np.indices(labels.shape).sum(0) // (1 + max(labels.shape) // 100) % 2
    return np.array(colours, np.uint8)[np.where(labels < 0, -1 - stripes, labels)]

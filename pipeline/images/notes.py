"""What each part notes of its graphs, and what those notes add up to in the manifest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from hiergraph.pipeline.images.pictures import Picture
from hiergraph.pipeline.scaling import Scaling, log_sums
from hiergraph.pipeline.store.layout import Record


def take_notes(pictures: Sequence[Picture], x: np.ndarray) -> Record:
    totals = [picture.counts[-1] for picture in pictures if picture.counts is not None]
    return {
        "log_sums": log_sums(x).tolist(),
        "shapes": sorted(map(list, {picture.image.shape[:2] for picture in pictures})),
        "leaves": sorted(map(list, Counter(picture.tree.leaves for picture in pictures).items())),
        "classes": np.flatnonzero(np.any(totals, axis=0)).tolist(),
    }


def sum_up(notes: Sequence[Record], training: Sequence[Record], columns: Sequence[str]) -> Record:
    sums = np.sum([note["log_sums"] for note in training], axis=0)
    shapes = {tuple(shape) for note in notes for shape in note["shapes"]}
    leaves, images = np.array([pair for note in notes for pair in note["leaves"]]).T
    return {
        # The centroid may have followed the columns.
        "scaling": asdict(Scaling.from_sums(columns, sums[:, : len(columns)])),
        "image_shape": list(min(shapes)) if len(shapes) == 1 else None,
        "longest_side": max(max(shape) for shape in shapes),
        "superpixels": {
            "mean": float(np.average(leaves, weights=images)),
            "least": int(leaves.min()),
            "most": int(leaves.max()),
        },
    }


def untrained_classes(training: Sequence[Record], classes: Sequence[str]) -> list[str]:
    present = {label for note in training for label in note["classes"]}
    return [name for label, name in enumerate(classes) if label not in present]

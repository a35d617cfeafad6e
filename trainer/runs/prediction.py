"""Classifying files, prepared exactly as a run's training data was."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.shapes.settings import PointSettings
from hiergraph.pipeline.sources.folders import find_files
from hiergraph.pipeline.sources.samples import printable
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES, SHAPE_SUFFIXES
from hiergraph.pipeline.store.layout import Arrays, Record
from hiergraph.trainer.data.loader import make_batcher
from hiergraph.trainer.engine.devices import choose_device
from hiergraph.trainer.runs.run import Run

BATCH_SIZE = 32


class Preprocessor:
    """From files to a batch, through the encoder and the batcher that made the run's batches."""

    def __init__(self, run: Run) -> None:
        data, settings = run.data, run.settings
        self.encoder: Any
        if data["kind"] == "graphs":
            from hiergraph.pipeline.images.encoder import GraphEncoder

            built = {name: data["settings"][name] for name in ("segments", "features", "size")}
            self.encoder = GraphEncoder(
                GraphSettings(**built), data["image_shape"], data["longest_side"]
            )
            self.suffixes = IMAGE_SUFFIXES
        else:
            from hiergraph.pipeline.shapes.encoder import PointEncoder

            self.encoder = PointEncoder(PointSettings(data["settings"]["points"]))
            self.suffixes = SHAPE_SUFFIXES
        self.batcher = make_batcher(
            data, run.name, settings.adj or "", settings.columns, True, settings.points or 0
        )

    def pack(self, encoded: list[Any]) -> Arrays:
        return self.encoder.pack(encoded)[0]

    def batch(self, encoded: list[Any]) -> Batch:
        return self.batcher([(self.pack(encoded), np.arange(len(encoded)))])


@torch.no_grad()
def predict(
    run: str | os.PathLike[str], paths: Iterable[str | os.PathLike[str]], device: str | None = None
) -> list[Record]:
    """`file`, `label` and `probabilities` for each file, and for each file in each folder."""
    opened, target = Run(run), choose_device(device)
    model, preprocessor = opened.model.to(target), Preprocessor(opened)
    files = [file for path in paths for file in _files_at(Path(path), preprocessor.suffixes)]
    rows: list[list[float]] = []
    unreadable = []
    for start in range(0, len(files), BATCH_SIZE):
        encoded = []
        for file in files[start : start + BATCH_SIZE]:
            try:
                encoded.append(preprocessor.encoder.encode(file))
            except HiergraphError as error:
                unreadable.append(str(error))
        if not unreadable:
            rows += model(preprocessor.batch(encoded).to(target)).double().softmax(1).tolist()
    if unreadable:
        raise HiergraphError("\n".join(unreadable))
    return [
        {
            "file": printable(str(file)),
            "label": opened.classes[int(np.argmax(row))],
            "probabilities": dict(zip(opened.classes, row, strict=True)),
        }
        for file, row in zip(files, rows, strict=True)
    ]


def _files_at(path: Path, suffixes: frozenset[str]) -> list[Path]:
    if not path.exists():
        raise HiergraphError(f"{path} does not exist.")
    files = (
        [path.joinpath(*route) for route in find_files(path, suffixes)] if path.is_dir() else [path]
    )
    if not files:
        raise HiergraphError(f"{path} has no {', '.join(sorted(suffixes))} files.")
    return files

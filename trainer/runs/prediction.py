"""Labelling files, prepared exactly as a run's training data was."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import progress_bar
from hiergraph.pipeline.sources.samples import printable
from hiergraph.pipeline.sources.tree import find_files
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.engine.devices import choose_device
from hiergraph.trainer.runs.mask_files import mask_paths, save_mask
from hiergraph.trainer.runs.run import Run

Address = str | os.PathLike[str]
MOST_AT_ONCE = 32


def predict(
    run: Address,
    paths: Address | Iterable[Address],
    device: str | None = None,
    out: Address | None = None,
) -> list[Record]:
    """`file`, `label` and `probabilities` for each file, and for each file in each folder.

    A run on region labels writes their masks into the folder `out`, and gives `file` and `mask`.
    """
    opened = Run(run)
    if (opened.task.name == "regions") != (out is not None):
        does = "labels whole samples: leave out --out" if out else "writes masks: give --out FOLDER"
        raise HiergraphError(f"{opened.name} {does}.")
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = [pair for path in given for pair in _files_at(Path(path).expanduser(), opened)]
    files = [file for file, _ in found]
    masks = mask_paths(found, Path(out).expanduser()) if out else None
    results = []
    for place, (sample, logits) in enumerate(_logits(opened, files, choose_device(device))):
        result: Record = {"file": printable(str(files[place]))}
        if masks:
            save_mask(opened.encoder.paint(sample, logits.argmax(1).numpy()), masks[place])
            result["mask"] = printable(str(masks[place]))
        else:
            row = logits[0].double().softmax(0).tolist()
            result["label"] = opened.classes[int(np.argmax(row))]
            result["probabilities"] = dict(zip(opened.classes, row, strict=True))
        results.append(result)
    return results


@torch.no_grad()
def _logits(
    run: Run, files: list[Path], device: torch.device
) -> Iterator[tuple[Any, torch.Tensor]]:
    """Each file's encoding and rows of logits. Unreadable ones are named together, at the end."""
    model, encoder, unreadable = run.model.to(device), run.encoder, []

    def encode(file: Path) -> Any:
        try:
            return encoder.encode(file)
        except HiergraphError as error:
            unreadable.append(str(error) if file.name in str(error) else f"{file}: {error}")

    size = min(run.config.batch_size, MOST_AT_ONCE)
    with (
        ThreadPoolExecutor(torch.get_num_threads()) as pool,  # the kernels release the GIL
        progress_bar("predicting", len(files), "files", hide=len(files) <= size) as bar,
    ):
        for start in range(0, len(files), size):
            encoded = list(pool.map(encode, files[start : start + size]))
            if not unreadable:
                batch = run.batch(encoded).to(device)
                rows, sizes = run.task.scored(batch)
                logits = model(batch)[rows].cpu()
                yield from zip(encoded, logits.split(sizes.tolist()), strict=True)
            bar.update(len(encoded))
    if unreadable:
        raise HiergraphError("\n".join(sorted(unreadable)))


def _files_at(path: Path, run: Run) -> list[tuple[Path, Path]]:
    """Each file, and its name within the folder that was given."""
    if not path.exists():
        raise HiergraphError(f"{path} does not exist.")
    if not path.is_dir():
        return [(path, Path(path.name))]
    if not (names := [Path(*route) for route in find_files(path, run.kind.suffixes)]):
        raise HiergraphError(f"{run.name} takes {run.kind.samples}, and {path} has none.")
    return [(path / name, name) for name in names]

"""A run's scores, predictions and embeddings on a store."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import progress_bar
from hiergraph.pipeline.spreadsheets import write_csv
from hiergraph.pipeline.store.layout import Arrays, Record, Store
from hiergraph.trainer.data.loader import ShardLoader, StoreLike, open_store
from hiergraph.trainer.data.prefetch import prefetched
from hiergraph.trainer.engine.devices import choose_device, keep_freed_memory
from hiergraph.trainer.engine.inference import Outcome, apply_model, gather
from hiergraph.trainer.engine.tasks import task_of
from hiergraph.trainer.runs.overlap import check_unseen
from hiergraph.trainer.runs.run import Run

Address = str | os.PathLike[str]


def evaluate(
    run: Address,
    store: StoreLike,
    split: str = "test",
    device: str | None = None,
    *,
    predictions: Address | None = None,
    allow_mismatch: bool = False,
) -> Record:
    """The metrics of a run folder or a shipped model, as `--json` prints them.

    `predictions` is a CSV file to write, with a row for each sample.
    """
    path = _output_file(predictions, ".csv", "predictions") if predictions else None
    outcome = apply_run(Run(run), open_store(store), split, device, 0, allow_mismatch)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(file, outcome.task.sample_table(outcome))
    return {"split": split, **outcome.metrics()}


def embed(
    run: Address,
    store: StoreLike,
    split: str = "test",
    device: str | None = None,
    *,
    out: Address | None = None,
    allow_mismatch: bool = False,
) -> Arrays:
    """`embeddings`, `labels`, `names` and `classes`, which `out` gets as an .npz file.

    `labels` number the store's own classes, which the run need not know.
    """
    path = _output_file(out, ".npz", "out") if out else None
    opened, store = Run(run), open_store(store)
    mismatch = opened.mismatch(store, allow_mismatch, any_classes=True)
    loader = opened.unchecked_loader(store, split, store.classes)
    outcome = apply_to_split(opened.model, loader, split, device, store.splits.get(split, 0))
    arrays = {"embeddings": outcome.embeddings, "labels": outcome.labels}
    arrays |= {"names": np.repeat(outcome.names, outcome.sizes), "classes": np.array(store.classes)}
    arrays |= {"mismatch": np.array(mismatch)} if mismatch else {}
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    return arrays


def apply_run(
    run: Run,
    store: Store,
    split: str,
    device: Any = None,
    embeddings: int = 0,
    allow_mismatch: bool = False,
) -> Outcome:
    mismatch = run.mismatch(store, allow_mismatch)
    loader = run.unchecked_loader(store, split, run.classes)
    check_unseen(run.seen(), store, split, run.name)
    return apply_to_split(run.model, loader, split, device, embeddings, mismatch=mismatch)


def apply_to_split(
    model: nn.Module,
    loader: ShardLoader,
    split: str,
    device: Any,
    embeddings: int = 0,
    **known: Any,
) -> Outcome:
    """Run the model over a split, keeping at most `embeddings` of the samples' embeddings."""
    keep_freed_memory()
    target, task = choose_device(device), task_of(loader.store.manifest)
    names = loader.store.column(split, "name").tolist()
    embedded = np.sort(np.random.RandomState(0).permutation(len(names))[:embeddings])

    def batches() -> Iterator[Batch]:
        with progress_bar(split, len(names), "samples") as bar:
            for batch in prefetched(loader, target):
                yield batch
                bar.update(batch.num_graphs)

    try:
        found = list(
            apply_model(model.to(target), task, batches(), embedded if embeddings else None)
        )
    finally:
        model.cpu()
    known |= {
        "names": names,
        "files": loader.store.keys(split)["file"].tolist(),
        "embedded": embedded,
        "parameters": sum(map(torch.numel, model.parameters())),
    }
    return gather(task, list(loader.batcher.classes or loader.store.classes), found, **known)


def _output_file(address: Address, suffix: str, option: str) -> Path:
    if (path := Path(address).expanduser()).suffix.lower() != suffix:
        raise HiergraphError(f"--{option} must end in {suffix}, not {address}.")
    return path

"""Scoring a run on a store."""

import os
from dataclasses import dataclass

import numpy as np
import torch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import progress_bar, say
from hiergraph.pipeline.settings import differences
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.loader import ShardLoader, StoreLike, open_store
from hiergraph.trainer.engine.devices import choose_device, keep_freed_memory
from hiergraph.trainer.engine.metrics import score
from hiergraph.trainer.nn.classifier import Classifier
from hiergraph.trainer.runs.overlap import check_unseen
from hiergraph.trainer.runs.run import Run


@dataclass(frozen=True)
class Outcome:
    """A model's work on a split, in the store's order. Labels number the model's classes."""

    classes: list[str]
    labels: np.ndarray
    logits: np.ndarray
    embeddings: np.ndarray
    """Those of a fixed random choice of samples, whose places are `embedded`."""
    embedded: np.ndarray
    parameters: int

    def metrics(self) -> Record:
        return score(self.labels, self.logits.argmax(1), self.classes) | {
            "parameters": self.parameters
        }


def evaluate(
    run: str | os.PathLike[str], store: StoreLike, split: str = "test", device: str | None = None
) -> Record:
    """The metrics of a run folder or a shipped model, as `--json` prints them."""
    return {"split": split, **apply_run(Run(run), open_store(store), split, device).metrics()}


def apply_run(
    run: Run, store: Store, split: str, device: str | None = None, embeddings: int = 0
) -> Outcome:
    check_compatible(run, store)
    loader = run.loader(store, split)
    check_unseen(run.seen(), store, split, run.name)
    return apply_model(run.model, run.classes, loader, split, choose_device(device), embeddings)


def check_compatible(run: Run, store: Store) -> None:
    if store.kind != run.data["kind"]:
        raise HiergraphError(
            f"{run.name} takes {run.data['kind']}, but {store} holds {store.kind}."
        )
    if unknown := [name for name in store.classes if name not in run.classes]:
        raise HiergraphError(
            f"{store} has classes that {run.name} does not know: {', '.join(unknown[:10])}. "
            "Use a store of the data that it was trained on."
        )
    then, now = (
        {"segments": record["settings"].get("segments"), "image shape": record.get("image_shape")}
        for record in (run.data, store.manifest)
    )
    if changes := differences(then, now):
        say(f"{store} is not built as {run.name}'s training data was: {'; '.join(changes)}.")


@torch.no_grad()
def apply_model(
    model: Classifier,
    classes: list[str],
    loader: ShardLoader,
    split: str,
    device: torch.device,
    embeddings: int = 0,
) -> Outcome:
    """Run the model over a split, keeping at most `embeddings` of the samples' embeddings."""
    keep_freed_memory()
    model.to(device).eval()
    samples = loader.store.splits[split]
    embedded = np.sort(np.random.RandomState(0).permutation(samples)[:embeddings])
    wanted = torch.from_numpy(np.isin(np.arange(samples), embedded))
    labels, logits, kept, done = [], [], [], 0
    with progress_bar(split, samples, "samples") as bar:
        for batch in loader:
            labels.append(batch.y)
            embedding = model.embed(batch.to(device))
            logits.append(model.head(embedding).cpu())
            kept.append(embedding.cpu()[wanted[done : done + len(embedding)]])
            done += len(embedding)
            bar.update(len(embedding))
    numbering = np.array([classes.index(name) for name in loader.store.classes])
    return Outcome(
        classes,
        numbering[torch.cat(labels).numpy()],
        torch.cat(logits).numpy(),
        torch.cat(kept).numpy(),
        embedded,
        sum(parameter.numel() for parameter in model.parameters()),
    )

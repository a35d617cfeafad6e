"""The one pass over a split, for validation, scores, embeddings and the report."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from hiergraph.pipeline.store.layout import Arrays, Record
from hiergraph.trainer.engine.tasks import Task


def _none() -> np.ndarray:
    return np.empty((0, 0), np.int64)


@dataclass(frozen=True)
class Outcome:
    """A model's work on a split, in the store's order.

    There is a row for each sample or, with region labels, for each of its superpixels.
    """

    task: Task
    classes: list[str]
    logits: np.ndarray
    truth: np.ndarray
    """A sample's place in `classes`, or a superpixel's pixels of each class."""
    sizes: np.ndarray
    """Each sample's rows."""
    embeddings: np.ndarray = field(default_factory=_none)
    embedded: np.ndarray = field(default_factory=_none)
    """The samples whose rows `embeddings` has."""
    names: list[str] = field(default_factory=list)
    files: list[int] = field(default_factory=list)
    """Keys of the samples' bytes, since names such as `x_test[0]` recur in unrelated data."""
    parameters: int = 0
    mismatch: list[str] = field(default_factory=list)
    """How the store differs from what the model was trained on."""

    @property
    def labels(self) -> np.ndarray:
        """A superpixel's is its commonest."""
        return self.truth if self.truth.ndim == 1 else self.truth.argmax(1)

    @property
    def ptr(self) -> np.ndarray:
        return np.append(0, self.sizes.cumsum())

    def probabilities(self) -> np.ndarray:
        return torch.from_numpy(self.logits).double().softmax(1).numpy()

    def loss_and_accuracy(self) -> tuple[float, float]:
        logits, truth = torch.from_numpy(self.logits).double(), torch.from_numpy(self.truth)
        labels, loss, right = self.task.totals(logits, truth).tolist()
        return loss / max(labels, 1), right / max(labels, 1)

    def metrics(self) -> Record:
        return dict(self._metrics)

    @cached_property
    def _metrics(self) -> Record:
        stated = {"mismatch": self.mismatch} if self.mismatch else {}
        sizes = {"samples": len(self.sizes), "parameters": self.parameters}
        return sizes | stated | self.task.metrics(self)


@torch.no_grad()
def apply_model(
    model: nn.Module, task: Task, batches: Iterable[Batch], embedded: np.ndarray | None = None
) -> Iterator[Arrays]:
    """Each batch's fields of an `Outcome`, with the embeddings of the samples at `embedded`."""
    model.eval()
    done = 0
    for batch in batches:
        rows, sizes = task.scored(batch)
        found = {"truth": task.truth(batch)[rows].long(), "sizes": sizes}
        if embedded is None:
            logits = model(batch)
        else:
            logits, embeddings = _logits_and_embeddings(model, batch)
            wanted = np.isin(np.arange(done, done := done + batch.num_graphs), embedded)
            keep = torch.from_numpy(wanted).to(logits.device).repeat_interleave(sizes)
            found["embeddings"] = embeddings[rows][keep].float()
        found["logits"] = logits[rows].float()
        yield {name: values.cpu().numpy() for name, values in found.items()}


def gather(task: Task, classes: list[str], batches: Iterable[Arrays], **known: Any) -> Outcome:
    pieces = defaultdict(list)
    for batch in batches:
        for name, values in batch.items():
            pieces[name].append(values)
    known |= {name: np.concatenate(values) for name, values in pieces.items()}
    return Outcome(task, classes, **known)


def _logits_and_embeddings(model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """What `embed` gives or, without one, the last input of a layer with a row for each logit's."""
    seen: list[Any] = []
    with ExitStack() as stack:
        if has_embed := callable(getattr(model, "embed", None)) and not _is_layer(model.embed):
            stack.enter_context(_recording_embed(model, seen.append))
        else:
            for layer in (m for m in model.modules() if list(m.parameters(recurse=False))):
                stack.enter_context(
                    layer.register_forward_pre_hook(lambda _, x: seen.extend(x[:1]))
                )
        logits = model(batch)
    if has_embed:
        return logits, seen[-1] if seen else model.embed(batch)
    fitting = [x for x in seen if isinstance(x, Tensor) and x.shape[:-1] == logits.shape[:1]]
    return logits, fitting[-1] if fitting else logits


def _is_layer(member: object) -> bool:
    """`embed` is a common name for a model's first layer too."""
    return isinstance(member, nn.Module)


@contextmanager
def _recording_embed(model: Any, record: Callable[[Tensor], None]) -> Iterator[None]:
    """So that a `forward` that calls `embed` is not run twice."""
    embed = model.embed

    def recorded(batch: Batch) -> Tensor:
        record(embeddings := embed(batch))
        return embeddings

    model.embed = recorded
    try:
        yield
    finally:
        del model.embed

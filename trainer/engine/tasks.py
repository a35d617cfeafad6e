"""What is predicted: a task's targets, loss and scores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.augmentation import parse_augmentation
from hiergraph.trainer.data.mixing import NEEDS_ONE_LABEL
from hiergraph.trainer.engine.config import Config
from hiergraph.trainer.engine.metrics import roc_auc, score_confusion, wilson_interval

if TYPE_CHECKING:
    from hiergraph.trainer.engine.inference import Outcome


class Task:
    """One class for each sample."""

    name, row, headline = "classes", "sample", "accuracy"
    scores: tuple[str, ...] = ("accuracy", "mean_class_accuracy", "macro_f1", "roc_auc")
    """Those that tables show, and that may pick a checkpoint."""
    preset: ClassVar[Record] = {}
    arguments: ClassVar[Record] = {}
    """What a model's constructor is told."""

    def check_config(self, config: Config, store: Store) -> None:
        if config.select_by not in (allowed := [f"val_{s}" for s in (*self.scores, "loss")]):
            raise HiergraphError(f"For {store}, select_by must be one of {', '.join(allowed)}.")
        if config.select_by == "val_roc_auc" and len(set(store.column("val", "y"))) < 2:
            raise HiergraphError(f"{store} has one class in its validation split, so no ROC AUC.")
        if config.class_weights and len(config.class_weights) != len(store.classes):
            classes = ", ".join(store.classes)
            raise HiergraphError(f"class_weights needs a number for each class: {classes}.")

    def class_weights(self, store: Store, config: Config) -> Tensor:
        """They average 1 over the training split."""
        weights = torch.tensor(config.class_weights or [1] * len(store.classes)).float()
        if config.class_balance or config.class_weights:
            sizes = torch.from_numpy(self._class_sizes(store)).float()
            weights *= sizes.clamp(min=1) ** -config.class_balance
            weights /= weights @ sizes / sizes.sum()
        return weights

    def _class_sizes(self, store: Store) -> np.ndarray:
        return np.bincount(store.column("train", "y"), minlength=len(store.classes))

    def check(self, logits: Tensor, batch: Batch, classes: int, model: str) -> None:
        expected = (self._rows(batch), classes)
        if getattr(logits, "shape", None) != expected:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise HiergraphError(
                f"The model {model!r} returned {found} for the batch that begins with sample "
                f"{int(batch.sample[0])}. Expected logits of shape {expected}: a row for each "
                f"{self.row}, and a column for each class."
            )

    def _rows(self, batch: Batch) -> int:
        return batch.num_graphs

    def loss(self, logits: Tensor, batch: Batch, weights: Tensor, config: Config) -> Tensor:
        def against(y: Tensor) -> Tensor:
            # torch's own `weight` would also tilt the smoothed targets towards rare classes.
            smoothing = config.label_smoothing
            losses = cross_entropy(logits, y, reduction="none", label_smoothing=smoothing)
            return losses * weights[y.clamp(min=0)]

        losses = against(batch.y)
        if hasattr(batch, "partner_y"):
            losses = losses.lerp(against(batch.partner_y), batch.partner_share)
        return losses.sum() / (batch.y >= 0).sum()

    def truth(self, batch: Batch) -> Tensor:
        return batch.y

    def totals(self, logits: Tensor, truth: Tensor) -> Tensor:
        """The labels, their plain cross-entropy, and those that are predicted. Padding has none."""
        plain = cross_entropy(logits, truth, reduction="sum")
        return torch.stack([(truth >= 0).sum(), plain, (logits.argmax(1) == truth).sum()])

    def scored(self, batch: Batch) -> tuple[Tensor | slice, Tensor]:
        """The rows of the logits that are scored, and how many of them each sample has."""
        return slice(None), torch.ones_like(batch.ptr[1:])

    def metrics(self, outcome: "Outcome") -> Record:
        count, labels = len(outcome.classes), outcome.labels
        confusion = np.zeros((count, count), np.int64)
        np.add.at(confusion, (labels, outcome.logits.argmax(1)), 1)
        scores = score_confusion(confusion, outcome.classes)
        del scores["mean_iou"]
        for row in scores["per_class"].values():
            del row["iou"]
        return {
            "accuracy_interval": wilson_interval(int(confusion.trace()), len(labels)),
            "roc_auc": roc_auc(labels, outcome.probabilities()),
            **scores,
        }

    def sample_scores(self, outcome: "Outcome") -> np.ndarray:
        """A figure for each sample, on which two runs can be paired."""
        return (outcome.logits.argmax(1) == outcome.labels).astype(float)

    def sample_table(self, outcome: "Outcome") -> Iterator[list[Any]]:
        """A header, then a row for each sample."""
        classes = outcome.classes
        yield ["name", "label", "predicted", "confidence", *(f"p_{name}" for name in classes)]
        for name, label, row in zip(
            outcome.names, outcome.labels, outcome.probabilities(), strict=True
        ):
            yield [name, classes[label], classes[row.argmax()], float(row.max()), *row.tolist()]


class RegionTask(Task):
    """One class for each pixel. A model labels regions, whose targets are their pixels' counts."""

    name, row, headline = "regions", "vertex", "mean_iou"
    scores = ("mean_iou", "accuracy", "mean_class_accuracy", "macro_f1")
    preset: ClassVar[Record] = {
        "select_by": "val_mean_iou",
        "class_balance": 0.5,
        "inner_weight": 0.3,
        "batch_size": 4,
        "label_smoothing": 0.0,
    }
    arguments: ClassVar[Record] = {"regions": True}

    def check_config(self, config: Config, store: Store) -> None:
        super().check_config(config, store)
        if "mix" in parse_augmentation(config.augmentation, store.kind):
            raise HiergraphError(NEEDS_ONE_LABEL)

    def _class_sizes(self, store: Store) -> np.ndarray:
        from hiergraph.pipeline.images.stored import expand, stored_names

        sizes = np.zeros(len(store.classes), np.int64)
        for part in store.parts("train"):
            names = stored_names(["counts", "ptr"], part.digests)
            arrays = expand(store.read(part, names), store.manifest)
            sizes += arrays["counts"][arrays["ptr"][1:] - 1].sum(0, np.int64)  # the roots'
        return sizes

    def _rows(self, batch: Batch) -> int:
        return batch.num_nodes

    def loss(self, logits: Tensor, batch: Batch, weights: Tensor, config: Config) -> Tensor:
        """Leaves count by their pixels. Inner regions count alike, or the root would swamp them."""
        counts, is_leaf = batch.counts.to(logits.dtype), batch.level == 0
        pixels = counts.sum(1)
        targets = counts * weights / pixels.clamp(min=1)[:, None]
        smoothing = config.label_smoothing
        targets = targets * (1 - smoothing) + targets.mean(1, keepdim=True) * smoothing
        losses = cross_entropy(logits, targets, reduction="none")
        on_leaves, on_inner = (
            (losses * share).sum() / share.sum().clamp(min=1)
            for share in (pixels * is_leaf, (pixels > 0) & ~is_leaf)
        )
        return on_leaves + config.inner_weight * on_inner

    def truth(self, batch: Batch) -> Tensor:
        return batch.counts * (batch.level == 0)[:, None]

    def totals(self, logits: Tensor, truth: Tensor) -> Tensor:
        counts = truth.to(logits.dtype)
        right = counts.gather(1, logits.argmax(1, keepdim=True)).sum()
        return torch.stack([counts.sum(), cross_entropy(logits, counts, reduction="sum"), right])

    def scored(self, batch: Batch) -> tuple[Tensor | slice, Tensor]:
        is_leaf = batch.level == 0
        return is_leaf, batch.batch[is_leaf].bincount()

    def metrics(self, outcome: "Outcome") -> Record:
        ours, ceiling = (
            score_confusion(_pixel_confusion(outcome.truth, predicted), outcome.classes)
            for predicted in (outcome.logits.argmax(1), outcome.labels)
        )
        return {
            "pixels": int(outcome.truth.sum()),
            "ceiling_mean_iou": ceiling["mean_iou"],
            "ceiling_accuracy": ceiling["accuracy"],
            **ours,
        }

    def sample_scores(self, outcome: "Outcome") -> np.ndarray:
        """Each image's pixel accuracy."""
        right = np.take_along_axis(outcome.truth, outcome.logits.argmax(1)[:, None], 1)[:, 0]
        totals = np.add.reduceat([right, outcome.truth.sum(1)], outcome.ptr[:-1], axis=1)
        return totals[0] / np.maximum(totals[1], 1)

    def sample_table(self, outcome: "Outcome") -> Iterator[list[Any]]:
        yield ["name", "accuracy"]
        yield from map(list, zip(outcome.names, self.sample_scores(outcome).tolist(), strict=True))


def _pixel_confusion(counts: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    by_prediction = np.zeros((counts.shape[1],) * 2, np.int64)
    np.add.at(by_prediction, predicted, counts)
    return by_prediction.T


def task_of(data: Record) -> Task:
    """From a store's manifest, or a run's record of it."""
    return RegionTask() if data.get("task") == RegionTask.name else Task()

"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.data.augmentation import augment
from hiergraph.trainer.data.prefetch import prefetched
from hiergraph.trainer.engine.inference import apply_model, gather
from hiergraph.trainer.engine.learner import Learner
from hiergraph.trainer.engine.logs import Tally
from hiergraph.trainer.engine.replay import Replayed, Step
from hiergraph.trainer.engine.schedule import has_ended, learning_rate

STEPS_BETWEEN_LOOKS = 200
"""Looking at the loss makes a GPU wait."""


def fit(learner: Learner, on_step: Callable[[], object]) -> Iterator[Record]:
    """Train until the schedule ends, and yield each epoch's figures once they are recorded."""
    step: Step = partial(learn_from, learner, learner.network())
    if learner.replays:
        step = Replayed(step, learner.device)
    while not has_ended(learner.config, learner.history):
        row = {"epoch": len(learner.history) + 1}
        row |= _train_epoch(learner, step, on_step)
        with learner.compiling_only(None), learner.average.applied():
            row |= _validate(learner)
            learner.record(row)
        yield row


def learn_from(learner: Learner, network: nn.Module, batch: Batch) -> Tensor:
    """One step, which returns its figures. Nothing here waits for the device."""
    config, task = learner.config, learner.task
    batch = augment(batch, config.augmentation)
    with learner.autocast(), learner.compiling_only(batch):
        logits = network(batch)
    task.check(logits, batch, len(learner.classes), config.model)
    loss = task.loss(logits.float(), batch, learner.class_weights, config)
    loss.backward()
    learner.update()
    totals = task.totals(logits.detach().float(), task.truth(batch))
    return Tally.entry(batch, loss.detach(), totals)


def _train_epoch(learner: Learner, step: Step, on_step: Callable[[], object]) -> Record:
    config, epoch, tally = learner.config, len(learner.history), Tally()
    # Seeded by the epoch, so a resumed run draws what an unbroken one would.
    seeds = np.random.SeedSequence([config.seed, epoch, learner.ranks.rank])
    torch.manual_seed(int(seeds.generate_state(1)[0]))
    learner.training.set_epoch(epoch)
    learner.model.train()
    steps = len(learner.training)
    for number, batch in enumerate(prefetched(learner.training, learner.device)):
        lr = learning_rate(config, epoch + (number + 0.5) / steps, learner.history)
        learner.set_rate(lr)
        tally.add(entry := step(batch))
        learner.average.update(epoch * steps + number + 1)
        on_step()
        if number % STEPS_BETWEEN_LOOKS == 1 and not learner.ranks.all(entry.isfinite().all()):
            raise _diverged("the loss is not finite", epoch, lr)
    row = tally.figures(learner.ranks) | {"lr": lr}
    if not math.isfinite(row["train_loss"]):
        raise _diverged("the loss is not finite", epoch, lr)
    return row


def _validate(learner: Learner) -> Record:
    started, task = time.perf_counter(), learner.task
    learner.ranks.share_buffers(learner.model)
    mine = list(apply_model(learner.model, task, prefetched(learner.validation, learner.device)))
    outcome = gather(task, learner.classes, learner.ranks.join(mine))
    loss, accuracy = outcome.loss_and_accuracy()
    if not math.isfinite(loss):
        raise _diverged(
            "the validation loss is not finite", len(learner.history), learner.config.lr
        )
    row = {"val_samples": len(outcome.sizes), "val_loss": loss, "val_accuracy": accuracy}
    if wanted := {learner.config.select_by, f"val_{task.headline}"} - row.keys():
        scores = outcome.metrics()
        row |= {name: scores[name.removeprefix("val_")] for name in wanted}
    return row | {"val_seconds": time.perf_counter() - started}


def _diverged(cause: str, epoch: int, lr: float) -> HiergraphError:
    kept = f"The checkpoint of epoch {epoch} is kept. " if epoch else ""
    return HiergraphError(
        f"Training diverged in epoch {epoch + 1}, at learning rate {lr:.3g}: {cause}. "
        f"{kept}Try a lower --lr or --precision float32."
    )

"""The one training loop."""

import math
import os
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.messages import progress_bar, say, versions
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.augmentation import augment
from hiergraph.trainer.data.loader import StoreLike, open_store
from hiergraph.trainer.engine import devices
from hiergraph.trainer.engine.logs import EpochLog
from hiergraph.trainer.engine.loss import TrainingLoss
from hiergraph.trainer.engine.optimizers import learning_rate, make_optimizers, schedule_has_ended
from hiergraph.trainer.engine.recipes import Recipe, model_arguments, resolve
from hiergraph.trainer.engine.settings import TrainSettings
from hiergraph.trainer.nn import build_model
from hiergraph.trainer.runs.overlap import record_seen
from hiergraph.trainer.runs.run import CARD, EVENTS, RunWriter, make_loader, open_run_for_writing

_DATA_FIELDS = ("kind", "settings", "classes", "columns", "scaling", "image_shape", "longest_side")


def train(
    store: StoreLike,
    out: str | os.PathLike[str],
    settings: TrainSettings | None = None,
    *,
    device: str | None = None,
    precision: str = "auto",
    tensorboard: bool = False,
    overwrite: bool = False,
) -> None:
    """Train a model into the run folder `out`, or carry on from its last finished epoch."""
    store, folder = open_store(store), Path(out)
    settings, recipe = resolve(settings or TrainSettings(), store)
    target = devices.choose_device(device)
    devices.keep_freed_memory()
    with devices.join_ranks(target) as ranks, ExitStack() as stack:
        trainer = Trainer(store, settings, recipe, target, precision, ranks)
        log = stack.enter_context(
            EpochLog(folder / EVENTS if tensorboard and ranks.leads else None)
        )
        writer = stack.enter_context(open_run_for_writing(folder)) if ranks.leads else None
        previous = ranks.from_leader(writer and writer.begin(trainer.card(), overwrite))
        if previous and previous.get("finished"):
            say(f"{folder} is finished: nothing left to do.")
            return
        if previous:  # an upgrade may have changed what it began with
            with reading(folder / CARD):
                trainer.set_up(previous["arguments"], Recipe.from_record(previous["recipe"]))
        if writer:
            writer.write_seen(record_seen(store))
        if checkpoint := ranks.from_leader(writer and writer.checkpoint()):
            trainer.restore(checkpoint)
            say(f"Resuming {folder} after epoch {len(trainer.history)}.")
        trainer.fit(writer, log)


class Trainer:
    def __init__(
        self,
        store: Store,
        settings: TrainSettings,
        recipe: Recipe,
        device: torch.device,
        precision: str,
        ranks: devices.Ranks,
    ) -> None:
        self.store, self.settings = store, settings
        self.device, self.ranks = device, ranks
        self.bfloat16 = devices.wants_bfloat16(precision, device, store.kind)
        views = recipe.augmentation == "views"
        self.training = make_loader(store, "train", settings, shuffle=True, even=True, views=views)
        self.validation = make_loader(store, "val", settings)
        self.set_up(model_arguments(settings, len(store.classes)), recipe)
        least = 2 if self.arguments.get("head_norm") else 1
        _check_batches(store.splits["train"], recipe.batch_size, ranks.count, least)
        self.history: list[Record] = []
        self.best: dict[str, torch.Tensor] = {}

    def set_up(self, arguments: Record, recipe: Recipe) -> None:
        self.arguments, self.recipe = arguments, recipe
        torch.manual_seed(self.settings.seed)
        self.model = build_model(str(self.settings.model), arguments).to(self.device)
        self.optimizers = make_optimizers(self.model, recipe)
        self.loss = TrainingLoss(self.store, recipe).to(self.device)

    def fit(self, writer: RunWriter | None, log: EpochLog) -> None:
        network: nn.Module = self.model
        if self.ranks.count > 1:
            network = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
        steps = len(self.training)
        done, hide = steps * len(self.history), writer is None
        with progress_bar("training", steps * self.recipe.epochs, "steps", done, hide) as bar:
            while not self._should_stop():
                row = self._train_epoch(network, bar) | self._validate()
                self.history.append(row)
                if self._best_row() is row:
                    self.best = {k: v.cpu().clone() for k, v in self.model.state_dict().items()}
                if writer:
                    writer.save(self.checkpoint())
                    log.write(row)
        if writer:
            writer.save(self.checkpoint())  # in case a kill fell between the last save's files
            best = self._best_row()
            writer.finish(best["epoch"])
            say(f"Kept epoch {best['epoch']}, at {best['val_accuracy']:.2%}, in {writer.folder}")

    def _train_epoch(self, network: nn.Module, bar: tqdm) -> Record:
        epoch, recipe, steps = len(self.history), self.recipe, len(self.training)
        # Seeded by the epoch, so a resumed run draws what an unbroken one would.
        seeds = np.random.SeedSequence([self.settings.seed, epoch, self.ranks.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self.training.set_epoch(epoch)
        network.train()
        totals = torch.zeros(3, dtype=torch.float64, device=self.device)
        parameters, accuracies = list(network.parameters()), self._val_accuracies()
        norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm1d)]
        started, cpu_started = time.perf_counter(), time.process_time()
        for step, batch in enumerate(self.training):
            lr = learning_rate(recipe, epoch + (step + 0.5) / steps, accuracies)
            _set_norm_momentum(norms, epoch * steps + step)
            batch = augment(batch.to(self.device), recipe.augmentation)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                logits = network(batch)
            loss = self.loss(logits, batch.y)
            loss.backward()
            if not nn.utils.clip_grad_norm_(parameters, recipe.clip_norm, foreach=True).isfinite():
                raise _diverged(
                    f"the loss is {loss:.3g}, and its gradient is not finite", epoch, lr
                )
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = lr
                optimizer.step()
                optimizer.zero_grad()
            totals += _totals(loss.detach(), logits, batch.y)
            bar.update()
        samples, loss_sum, correct = self.ranks.total(totals).tolist()
        return {
            "epoch": epoch + 1,
            "train_samples": int(samples),
            "train_seconds": time.perf_counter() - started,
            "train_cpu_seconds": time.process_time() - cpu_started,
            "train_loss": loss_sum / samples,
            "train_accuracy": correct / samples,
            "lr": lr,
        }

    @torch.no_grad()
    def _validate(self) -> Record:
        self.ranks.share_buffers(self.model)
        self.model.eval()
        totals = torch.zeros(3, dtype=torch.float64, device=self.device)
        started = time.perf_counter()
        for batch in self.validation:
            logits = self.model(batch.to(self.device))
            totals += _totals(cross_entropy(logits, batch.y), logits, batch.y)
        samples, loss_sum, correct = self.ranks.total(totals).tolist()
        if not math.isfinite(loss_sum):
            raise _diverged("the validation loss is not finite", len(self.history), self.recipe.lr)
        return {
            "val_samples": int(samples),
            "val_seconds": time.perf_counter() - started,
            "val_loss": loss_sum / samples,
            "val_accuracy": correct / samples,
        }

    def _val_accuracies(self) -> list[float]:
        return [row["val_accuracy"] for row in self.history]

    def _best_row(self) -> Record:
        """Small validation sets often tie on accuracy, and then the loss decides."""
        by_loss = self.recipe.select_by == "val_loss"
        return min(
            self.history, key=lambda r: (0 if by_loss else -r["val_accuracy"], r["val_loss"])
        )

    def _should_stop(self) -> bool:
        if not self.history:
            return False
        done, recipe = len(self.history), self.recipe
        stale = done - self._best_row()["epoch"] >= (recipe.patience or math.inf)
        return done >= recipe.epochs or stale or schedule_has_ended(recipe, self._val_accuracies())

    def checkpoint(self) -> Record:
        return {
            "model": self.model.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "history": self.history,
            "best": self.best,
        }

    def restore(self, checkpoint: Record) -> None:
        self.model.load_state_dict(checkpoint["model"])
        for optimizer, state in zip(self.optimizers, checkpoint["optimizers"], strict=True):
            optimizer.load_state_dict(state)
        self.history, self.best = checkpoint["history"], checkpoint["best"]

    def card(self) -> Record:
        """Everything that a reader needs to know about the run."""
        manifest = self.store.manifest
        return {
            "settings": asdict(self.settings),
            "recipe": self.recipe.to_record(),
            "arguments": self.arguments,
            "ranks": self.ranks.count,
            "hardware": devices.describe(self.device) | {"bfloat16": self.bfloat16},
            "versions": versions("torch", "torch-geometric", "numba", "numpy"),
            "store": {"address": str(self.store), "digest": self.store.digest},
            "data": {key: manifest[key] for key in _DATA_FIELDS if key in manifest},
        }


def _set_norm_momentum(norms: list[nn.BatchNorm1d], steps_done: int) -> None:
    """Start as a plain average, or the placeholder statistics outlast a small data set's epochs."""
    for norm in norms:
        norm.momentum = max(0.1, 1 / (steps_done + 1))


def _totals(loss: torch.Tensor, logits: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Samples, summed loss and correct predictions."""
    return torch.stack([loss.new_tensor(len(y)), loss * len(y), (logits.argmax(1) == y).sum()])


def _check_batches(samples: int, batch_size: int, ranks: int, least: int) -> None:
    """Every rank needs a sample at every step, and batch norm in a head needs two."""
    if samples // ranks < least * math.ceil(samples / (batch_size * ranks)):
        raise HiergraphError(
            f"{samples} training samples, with --batch-size {batch_size} on {ranks} ranks, leave a "
            f"batch with fewer than {least}. Use a larger batch or fewer ranks."
        )


def _diverged(cause: str, epoch: int, lr: float) -> HiergraphError:
    kept = f"The checkpoint of epoch {epoch} is kept. " if epoch else ""
    return HiergraphError(
        f"Training diverged in epoch {epoch + 1}, at learning rate {lr:.3g}: {cause}. "
        f"{kept}Try a lower --lr or --precision float32."
    )

"""Everything that a config sets up for the loop, and the state that a checkpoint keeps."""

import math
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.adjacency import TRAINING_EDGE_BYTES
from hiergraph.trainer.data.augmentation import parse_augmentation
from hiergraph.trainer.data.loader import ShardLoader
from hiergraph.trainer.data.options import chosen_columns, scale_of
from hiergraph.trainer.engine.averaging import Average
from hiergraph.trainer.engine.config import Config
from hiergraph.trainer.engine.devices import describe, has_bfloat16, memory_of
from hiergraph.trainer.engine.optimizers import make_optimizers
from hiergraph.trainer.engine.ranks import Ranks
from hiergraph.trainer.engine.schedule import best_row
from hiergraph.trainer.engine.tasks import task_of
from hiergraph.trainer.engine.weights import Weights, build_model, copy_weights
from hiergraph.trainer.nn.registry import MODELS
from hiergraph.trainer.nn.shortcuts import triton_runs

STEPS_THAT_REPAY_COMPILING = 10_000


def make_loader(
    store: Store, split: str, config: Config, data: Record, **options: Any
) -> ShardLoader:
    """Batches as the config asks, with the columns and the scaling that `data` describes."""
    options |= {
        "columns": chosen_columns(data, config.columns, store) or "none",
        "scale": scale_of(data),
    }
    for name in ("adj", "points", "pixels", "batch_size", "seed"):
        if (value := getattr(config, name)) is not None:
            options[name] = value
    return ShardLoader(store, split, **options)


class Learner:
    def __init__(
        self,
        config: Config,
        store: Store,
        data: Record,
        device: torch.device,
        ranks: Ranks,
        compile: bool | None = None,
    ) -> None:
        self.config, self.device, self.ranks = config, device, ranks
        self.task, self.classes, self.stage = task_of(data), store.classes, MODELS[config.model]
        steps = math.ceil(store.splits["train"] / (config.batch_size * ranks.count))
        ours_on_cuda = device.type == "cuda" and self.stage.is_ours
        is_recordable = ours_on_cuda and ranks.count == 1 and not config.pixels
        self.replays = is_recordable and compile is not False
        if compile is None:
            is_long = steps * config.epochs >= STEPS_THAT_REPAY_COMPILING
            compile = ours_on_cuda and is_long and triton_runs(device.index)
        self.compiled = compile
        self.bfloat16 = config.precision == "bfloat16" or (
            config.precision == "auto" and has_bfloat16(device) and self._bfloat16_pays()
        )
        views = "views" in parse_augmentation(config.augmentation, store.kind)
        # Another's model is never padded: its norms might count the padding.
        pad = self.replays or (self.compiled and self.stage.is_ours)
        options = {"shuffle": True, "even": True, "views": views, "pad": pad}
        self.training = make_loader(store, "train", config, data, **options)
        self.training.check_fits(TRAINING_EDGE_BYTES, memory_of(device))
        self.validation = make_loader(store, "val", config, data)

        torch.manual_seed(config.seed)
        self.model = build_model(config, self.training).to(device)
        _check_batches(self.model, store.splits["train"] // ranks.count // steps, config, ranks)
        self.optimizers = make_optimizers(self.model, config, len(self.classes))
        self.average = Average(self.model, config.average * config.epochs * steps)
        self._parameters = [p for p in self.model.parameters() if p.requires_grad]
        self.class_weights = self.task.class_weights(store, config).to(device)
        self._rate = torch.zeros((), device=device)
        self.history: list[Record] = []
        self.best: Weights = {}

    def _bfloat16_pays(self) -> bool:
        return self.device.type == "cuda" or getattr(self.stage.target, "likes_bfloat16", False)

    def hardware(self) -> Record:
        return describe(self.device) | {"bfloat16": self.bfloat16, "compiled": self.compiled}

    def network(self) -> nn.Module:
        """The model as the training step calls it."""
        if self.compiled:
            self.model.compile(dynamic=False if self.stage.is_ours else None)
        if self.ranks.count == 1:
            return self.model
        unsure = not self.stage.is_ours
        return nn.parallel.DistributedDataParallel(self.model, find_unused_parameters=unsure)

    def compiling_only(self, batch: Batch | None) -> AbstractContextManager[Any]:
        """Compiled code is for a training batch of the usual shape: others would not repay it."""
        if not self.compiled or (batch is not None and self.training.is_usual(batch)):
            return nullcontext()
        return torch.compiler.set_stance("force_eager")

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def set_rate(self, lr: float) -> None:
        """A replayed step sees a new rate only in a tensor."""
        rate = self._rate.fill_(lr) if self.replays else lr
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group.update(lr=rate, capturable=self.replays)

    def update(self) -> None:
        if self.config.clip_norm:
            nn.utils.clip_grad_norm_(self._parameters, self.config.clip_norm)
        for optimizer in self.optimizers:
            with self.autocast():  # for Muon's products
                optimizer.step()
            optimizer.zero_grad()

    def record(self, row: Record) -> None:
        self.history.append(row)
        if best_row(self.config, self.history) is row:
            self.best = copy_weights(self.model)

    def checkpoint(self) -> Record:
        return {
            "model": copy_weights(self.model),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "average": self.average.means,
            "history": self.history,
            "best": self.best,
        }

    def restore(self, checkpoint: Record) -> None:
        self.model.load_state_dict(checkpoint["model"])
        for optimizer, state in zip(self.optimizers, checkpoint["optimizers"], strict=True):
            optimizer.load_state_dict(_without_dropped(state, checkpoint["model"], self.model))
        self.average.restore(checkpoint.get("average", []))  # format 1 has none
        self.history, self.best = checkpoint["history"], checkpoint["best"]


def _without_dropped(state: Record, weights: Weights, model: nn.Module) -> Record:
    """An optimiser's state from format 1, whose graph models had a norm that nothing used."""
    if dropped := weights.keys() - model.state_dict().keys():
        vectors = [name for name, tensor in weights.items() if tensor.ndim != 2]
        for group, names in product(state["param_groups"][-1:], (vectors, list(weights))):
            if len(group["params"]) == len(names):
                pairs = zip(group["params"], names, strict=True)
                group["params"] = [number for number, name in pairs if name not in dropped]
    return state


def _check_batches(model: nn.Module, smallest: int, config: Config, ranks: Ranks) -> None:
    """Every rank needs a sample at every step, and batch norm in a head needs two."""
    head = getattr(model, "head", None)
    layers = head.modules() if isinstance(head, nn.Module) else ()
    least = 2 if any(isinstance(layer, nn.BatchNorm1d) for layer in layers) else 1
    if smallest < least:
        raise HiergraphError(
            f"With --batch-size {config.batch_size} on {ranks.count} ranks, a batch would have "
            f"fewer than {least} training samples. Use a larger batch or fewer ranks."
        )

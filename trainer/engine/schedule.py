"""The rate, the epoch to keep and when to stop. They have no state, so resuming is exact."""

import math

from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.engine.config import Config

WARM_UP_SHARE = 0.05
PLATEAU_EPOCHS = 10
STOPPING_SHARE = 0.01
"""Both papers end at a hundredth of the rate that they start with."""


def learning_rate(config: Config, epochs_done: float, history: list[Record]) -> float:
    progress = epochs_done / config.epochs
    if config.schedule == "linear":
        return config.lr * min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
    if config.schedule == "cosine":
        wave = (1 + math.cos(math.pi * int(epochs_done) / config.epochs)) / 2
        return config.lr * (STOPPING_SHARE + (1 - STOPPING_SHARE) * wave)
    if config.schedule == "plateau":
        return config.lr * 0.5 ** _plateaus(config, history)
    return config.lr


def best_row(config: Config, history: list[Record]) -> Record:
    """Small validation sets often tie on a score, and then the loss decides."""
    return max(history, key=lambda row: (_merit(config, row), -row["val_loss"]))


def has_ended(config: Config, history: list[Record]) -> bool:
    if not history:
        return False
    stale = len(history) - best_row(config, history)["epoch"] >= (config.patience or math.inf)
    spent = config.schedule == "plateau" and 0.5 ** _plateaus(config, history) < STOPPING_SHARE
    return len(history) >= config.epochs or stale or spent


def _merit(config: Config, row: Record) -> float:
    return -row["val_loss"] if config.select_by == "val_loss" else row[config.select_by]


def _plateaus(config: Config, history: list[Record]) -> int:
    """How often `ReduceLROnPlateau` would have cut the rate."""
    best, waited, cuts = -math.inf, 0, 0
    for merit in (_merit(config, row) for row in history):
        best, waited = (merit, 0) if merit > best else (best, waited + 1)
        if waited > PLATEAU_EPOCHS:
            cuts, waited = cuts + 1, 0
    return cuts

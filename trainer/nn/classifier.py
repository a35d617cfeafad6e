"""What our models share: how they read a batch, and how they check their arguments."""

from numbers import Integral

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.nn.shortcuts import mapped

MAX_WIDTH = 4096


class Classifier(nn.Module):
    """Maps a PyG `Batch`, or one `Data`, to logits: a row for each sample, or for each region."""

    head: nn.Sequential

    def embed(self, batch: Data) -> Tensor:
        """What the head classifies."""
        raise NotImplementedError

    def forward(self, batch: Data) -> Tensor:
        return mapped(self.head, self.embed(batch))


def graph_boundaries(batch: Data) -> tuple[Tensor, int]:
    """`ptr`, and the largest graph's size. `ShardLoader` gives it, so no device need be asked."""
    if (ptr := getattr(batch, "ptr", None)) is None:
        rows = batch.pos if batch.x is None else batch.x
        return torch.arange(2, device=rows.device) * len(rows), len(rows)
    largest = getattr(batch, "largest", None)
    return ptr, largest if isinstance(largest, int) else int(ptr.diff().max())


def cloud_features(batch: Data, features: int) -> Tensor:
    x = batch.pos if features == 3 else batch.x
    if x is None or x.shape[1] != features:
        raise HiergraphError(
            f"This model reads {features} values for each point, which the batch does not have: "
            "`pos` holds 3, and `x` holds them followed by the store's --features."
        )
    return x


def check_count(option: str, value: int, least: int = 1, most: int | None = None) -> None:
    if not isinstance(value, Integral):
        raise HiergraphError(f"--{option} must be a whole number, not {value!r}.")
    check_range(option, value, least, most)


def check_sizes(features: int, classes: int, width: int = 1) -> None:
    for name, value in (("features", features), ("classes", classes)):
        if not isinstance(value, Integral) or value < 1:
            raise HiergraphError(f"A model's `{name}` is a count of at least 1, not {value!r}.")
    check_count("set width", width, 1, MAX_WIDTH)

"""Scoring the HGCIC authors' released weights, as their release runs them."""

import os

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_choice
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.data.loader import ShardLoader, StoreLike
from hiergraph.trainer.nn.released import ReleasedHGCIC
from hiergraph.trainer.runs.evaluation import apply_to_split
from hiergraph.trainer.runs.studies import PAPER_ADJACENCIES


def evaluate_released(
    weights: str | os.PathLike[str],
    store: StoreLike,
    adj: str,
    split: str,
    device: str | None = None,
) -> Record:
    """Batches of 64 in source order, since each prediction depends on the rest of its batch."""
    check_choice("adj", adj, PAPER_ADJACENCIES)
    model = ReleasedHGCIC(weights)
    loader = ShardLoader(store, split, adj, 64, columns="paper", scale=False, rank=0, world_size=1)
    if loader.store.kind != "graphs" or len(loader.store.classes) != 10:
        raise HiergraphError(
            f"The released weights are for CIFAR-10, and {store} is something else."
        )
    return {"split": split, **apply_to_split(model, loader, split, device).metrics()}

"""The order of an epoch, planned without touching the disk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch.distributed

WINDOW_PARTS = 4


@dataclass(frozen=True)
class EpochPlan:
    """Sample i is row `rows[i]` of part `parts[i]`. Batch b starts at sample `cuts[b]`."""

    parts: np.ndarray
    rows: np.ndarray
    cuts: np.ndarray

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def pieces(self, batch: int) -> list[tuple[int, np.ndarray]]:
        """The parts that a batch draws on, each with its rows."""
        parts, rows = (a[self.cuts[batch] : self.cuts[batch + 1]] for a in (self.parts, self.rows))
        return [(part, rows[parts == part]) for part in dict.fromkeys(parts.tolist())]


def rank_and_world_size() -> tuple[int, int]:
    """This process's place among those that train together. Outside `torchrun` it is alone."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def plan_epoch(
    sizes: Sequence[int],
    batch_size: int,
    random: np.random.Generator | None = None,
    rank: int = 0,
    ranks: int = 1,
    even: bool = False,
) -> EpochPlan:
    """Plan one rank's share of parts with these sizes, in order unless `random` is given.

    Shuffling permutes the parts, then the samples within each window of parts. Ranks take
    consecutive shares, so they read different parts, and cut them into equally many batches.
    With `even`, or with several ranks, batch sizes differ by at most one.
    """
    order = np.arange(len(sizes)) if random is None else random.permutation(len(sizes))
    counts = np.asarray(sizes)[order]
    total = int(counts.sum())
    share = np.arange(total * rank // ranks, total * (rank + 1) // ranks, dtype=np.int32)
    ends = np.cumsum(counts, dtype=np.int32)
    if random is not None:
        for window in np.split(
            share, np.searchsorted(share, ends[WINDOW_PARTS - 1 :: WINDOW_PARTS])
        ):
            random.shuffle(window)
    places = np.searchsorted(ends, share, side="right")

    steps = -(-total // (batch_size * ranks))
    if even or ranks > 1:
        cuts = np.unique(np.arange(steps + 1) * len(share) // steps)
    else:
        cuts = np.minimum(np.arange(steps + 1) * batch_size, total)
    starts = (ends - counts).astype(np.int32)
    return EpochPlan(order.astype(np.int32)[places], share - starts[places], cuts)


def draw_views(parts: int, views: int, seed: int, epoch: int) -> np.ndarray:
    """A view for each part. Over `views` epochs, a part goes through each of its views once."""
    cycle, turn = divmod(epoch, views)
    orders = np.tile(np.arange(views), (parts, 1))
    return np.random.default_rng([seed, cycle]).permuted(orders, axis=1)[:, turn]

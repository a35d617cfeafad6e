"""Streams a store's parts into PyG batches."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch.distributed
from torch.utils.data import IterableDataset, get_worker_info
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.columns import COLUMNS
from hiergraph.pipeline.scaling import Scaling
from hiergraph.pipeline.settings import check_choice, check_range
from hiergraph.pipeline.store.layout import Arrays, Part, Record, Store
from hiergraph.trainer.data.batches import Batcher, CloudBatcher, GraphBatcher, Pieces
from hiergraph.trainer.data.sampler import WINDOW_PARTS, EpochPlan, draw_views, plan_epoch
from hiergraph.trainer.engine.settings import ADJACENCIES

StoreLike = Store | str | os.PathLike[str]


def open_store(store: StoreLike) -> Store:
    return store if isinstance(store, Store) else Store(store)


class ShardLoader(IterableDataset[Batch]):
    """Serves each sample of a split once an epoch, holding only a few parts at a time.

    A batch of graphs has `x`, `edge_index`, `edge_attr` (the distance between an edge's ends in
    `x`) and `pos` (centroids, in pixels). A batch of clouds has `pos`. Both have `y`, `batch`,
    `ptr` and `sample`, each sample's place in the source's own split.

    Args:
        store: A store, or its path or URL.
        split: "train", "val" or "test".
        adj: For graphs: "hierarchy", "knn", "complete" or "spatial", which adds `edge_type`.
        batch_size: Samples in a batch, on each rank.
        shuffle: Draw a new order each epoch, and new views or subsets of points.
        seed: With the epoch, decides everything that is drawn.
        columns: For graphs: "basic", "paper" or "rich". The default is all that the store has.
        scale: For graphs: True for the store's training statistics, False for raw features, or
            the `Scaling` of a trained model.
        views: Whether shuffling draws on the store's augmented views.
        points: For clouds: the points in each.
        even: Make batch sizes differ by at most one, rather than end with a small batch.
        rank, world_size: This process's share. By default, that of `torch.distributed`.
    """

    def __init__(
        self,
        store: StoreLike,
        split: str = "train",
        adj: str = "hierarchy",
        batch_size: int = 64,
        shuffle: bool = False,
        *,
        seed: int = 0,
        columns: str | None = None,
        scale: bool | Scaling = True,
        views: bool = True,
        points: int = 1024,
        even: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        check_range("batch-size", batch_size, 1)
        self.store = open_store(store)
        self.batcher = make_batcher(self.store.manifest, self.store, adj, columns, scale, points)
        augmented = shuffle and views and split == "train"
        count = self.store.manifest["settings"].get("views", 1) if augmented else 1
        self._views = [self.store.parts(split, view) for view in range(count)]
        self.batch_size, self.shuffle, self.seed, self.even = batch_size, shuffle, seed, even
        joined = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = (torch.distributed.get_rank() if joined else 0) if rank is None else rank
        self.world_size = world_size or (torch.distributed.get_world_size() if joined else 1)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. Each pass advances it, except in `DataLoader` workers."""
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._plan(None))

    def __iter__(self) -> Iterator[Batch]:
        self.epoch += 1
        return self._batches(self.epoch - 1)

    def _plan(self, random: np.random.Generator | None) -> EpochPlan:
        sizes = [part.samples for part in self._views[0]]
        return plan_epoch(sizes, self.batch_size, random, self.rank, self.world_size, self.even)

    def _random(self, *key: int) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, len(key), *key]) if self.shuffle else None

    def _batches(self, epoch: int) -> Iterator[Batch]:
        plan = self._plan(self._random(epoch))
        views = draw_views(len(self._views[0]), len(self._views), self.seed, epoch)
        parts = [self._views[view][number] for number, view in enumerate(views)]
        worker = get_worker_info()
        place, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        mine = range(len(plan) * place // workers, len(plan) * (place + 1) // workers)
        for batch, pieces in zip(mine, self._read_ahead(plan, mine, parts), strict=True):
            yield self.batcher(pieces, self._random(epoch, self.rank, batch))

    def _read_ahead(self, plan: EpochPlan, batches: range, parts: list[Part]) -> Iterator[Pieces]:
        """Read parts in the background, a window ahead, and drop each after its last row."""
        needed = plan.parts[plan.cuts[batches.start] : plan.cuts[batches.stop]]
        numbers, first_use = np.unique(needed, return_index=True)
        unread = deque(numbers[np.argsort(first_use)].tolist())
        rows_left = np.bincount(needed)
        coming: deque[tuple[int, Future[Arrays]]] = deque()
        held: dict[int, Arrays] = {}
        reader = ThreadPoolExecutor(2)

        def fetch(number: int) -> Arrays:
            while True:
                while unread and len(coming) < WINDOW_PARTS:
                    part = parts[unread[0]]
                    future = reader.submit(self.store.read, part, self.batcher.arrays)
                    coming.append((unread.popleft(), future))
                if number in held:
                    return held[number]
                arrived, future = coming.popleft()
                held[arrived] = future.result()

        try:
            for batch in batches:
                pieces = plan.pieces(batch)
                yield [(fetch(number), rows) for number, rows in pieces]
                for number, rows in pieces:
                    rows_left[number] -= len(rows)
                    if not rows_left[number]:
                        del held[number]
        finally:
            reader.shutdown(cancel_futures=True)


def make_batcher(
    manifest: Record,
    name: object,
    adj: str,
    columns: str | None,
    scale: bool | Scaling,
    points: int,
) -> Batcher:
    """The batcher for data as `manifest` describes it, or an error if it cannot serve."""
    if manifest["kind"] == "clouds":
        check_range("points", points, 1)
        if points > (pool := manifest["settings"]["points"]):
            raise HiergraphError(
                f"{name} holds {pool:,} points for each shape, fewer than {points:,}. Rebuild it "
                f"with `hiergraph points SOURCE --out STORE --points {points} --overwrite`."
            )
        return CloudBatcher(points)

    check_choice("adj", adj, ADJACENCIES)
    columns = columns or manifest["settings"]["features"]
    check_choice("columns", columns, COLUMNS)
    stored, wanted = manifest["columns"], COLUMNS[columns]
    if not set(wanted) <= set(stored):
        raise HiergraphError(
            f"{name} lacks the {columns} columns. Rebuild it with `--features {columns}`."
        )
    chosen = [stored.index(column) for column in wanted]
    scaling = Scaling(**manifest["scaling"]) if scale is True else scale
    return GraphBatcher(
        adj,
        slice(len(chosen)) if chosen == list(range(len(chosen))) else chosen,
        scaling.select(wanted) if scaling else None,
    )

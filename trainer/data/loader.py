"""Streams a store's parts into PyG batches."""

import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info
from torch_geometric.data import Batch

from hiergraph.pipeline.scaling import Scaling as Scaling
from hiergraph.pipeline.settings import check_range
from hiergraph.pipeline.store.layout import Arrays, Part, Store
from hiergraph.trainer.data.adjacency import EDGE_BYTES, check_complete_fits
from hiergraph.trainer.data.options import Columns, Scale, make_batcher
from hiergraph.trainer.data.padding import Buckets
from hiergraph.trainer.data.prefetch import run_ahead
from hiergraph.trainer.data.sampler import (
    WINDOW_PARTS,
    EpochPlan,
    draw_views,
    plan_epoch,
    rank_and_world_size,
)
from hiergraph.trainer.data.spans import Pieces

StoreLike = Store | str | os.PathLike[str]


def open_store(store: StoreLike) -> Store:
    return store if isinstance(store, Store) else Store(store)


class ShardLoader(IterableDataset[Batch]):
    """Serves each sample of a split once an epoch, holding only a few parts at a time.

    A batch of graphs has `x`, `edge_index`, `edge_attr` (the distance between an edge's ends in
    `x`), `pos` (centroids, in pixels), `parent`, `level` and, with region labels, `counts`. A batch
    of clouds has `pos` and, with features, `x`. Both have `y`, `batch`, `ptr`, `largest` and
    `sample`, each sample's place in the source's own split.

    Args:
        store: A store, or its path or URL.
        split: "train", "val" or "test".
        adj: For graphs: "hierarchy", "knn", "complete", one of your own, or "spatial" or
            "touching", which add `edge_type`.
        batch_size: Samples in a batch, on each rank.
        shuffle: Draw a new order each epoch, and new views or subsets of points.
        seed: With the epoch, decides everything that is drawn.
        columns: Feature sets joined by "+", such as "paper" or "normals+size", or a list of single
            columns. The default is all that the store has.
        scale: True for the store's training statistics, False for raw features, or the `scaling`
            of a run.
        views: Whether shuffling draws on the store's augmented views.
        points: For clouds: the points in each.
        even: Make batch sizes differ by at most one, rather than end with a small batch.
        rank, world_size: This process's share. By default, that of `torch.distributed`.
        classes: Number `y` and `counts` by these names, rather than by the store's own classes.
        pixels: For graphs: add `image`, `superpixels` (each pixel's leaf) and `image_shape`.
        pad: For graphs: fill each batch up to one of a few shapes, with graphs whose `y` is -100.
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
        columns: Columns = None,
        scale: Scale = True,
        views: bool = True,
        points: int = 1024,
        even: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        classes: Sequence[str] | None = None,
        pixels: bool = False,
        pad: bool = False,
    ) -> None:
        check_range("batch-size", batch_size, 1)
        self.store = open_store(store)
        self.batcher = make_batcher(
            self.store.manifest, store, adj, columns, scale, points, classes=classes, pixels=pixels
        )
        augmented = shuffle and views and split == "train"
        count = self.store.manifest["settings"].get("views", 1) if augmented else 1
        self._views = [self.store.parts(split, view) for view in range(count)]
        self.batch_size, self.shuffle, self.seed, self.even = batch_size, shuffle, seed, even
        own_rank, ranks = rank_and_world_size()
        self.rank, self.world_size = own_rank if rank is None else rank, world_size or ranks
        self.pad = pad and self.store.kind == "graphs"
        self.epoch = 0
        self.check_fits()

    def check_fits(self, edge_bytes: int = EDGE_BYTES, memory: int | None = None) -> None:
        """Refuse "complete" batches that outgrow `memory`, by default this machine's."""
        if self.batcher.prepared.get("edges") == "complete":
            parts = self._views[0]
            sizes = np.diff(self.store.read(parts[0], ["ptr"])["ptr"])
            graphs = min(self.batch_size, sum(part.samples for part in parts))
            check_complete_fits(sizes, graphs, edge_bytes, memory)

    def is_usual(self, batch: Batch) -> bool:
        """False for the rare batch that outgrew the smallest padded shape."""
        return not self.pad or self._buckets.holds(batch.num_nodes, batch.largest)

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
        buckets = self._buckets if self.pad else None

        def assemble(batch: int, pieces: Pieces) -> Batch:
            fields = self.batcher.fields(pieces, self._random(epoch, self.rank, batch))
            return (buckets.pad(fields) if buckets else fields).to_batch(self.batcher.prepared)

        with closing(self._read_ahead(plan, mine, parts)) as read:
            tasks = (partial(assemble, *task) for task in zip(mine, read, strict=True))
            yield from run_ahead(tasks, self.batcher.threads)

    @cached_property
    def _buckets(self) -> Buckets:
        """Sized by the split's first graphs, whatever the epoch."""
        batch_size = int(np.diff(self._plan(None).cuts).max(initial=1))
        part = self.batcher.read(self.store, self._views[0][0])
        sizes = np.diff(part["ptr"])
        rows = np.arange(min(len(sizes), 4 * batch_size))
        groups = np.split(rows, rows[batch_size::batch_size])
        edges = [np.diff(self.batcher.fields([(part, g)], None).cuts["edge"]) for g in groups]
        return Buckets.around(sizes, np.concatenate(edges), batch_size)

    def _read_ahead(
        self, plan: EpochPlan, batches: range, parts: list[Part]
    ) -> Generator[Pieces, None, None]:
        """Read parts in the background, a window ahead, and drop each after its last row."""
        needed = plan.parts[plan.cuts[batches.start] : plan.cuts[batches.stop]]
        numbers, first_use = np.unique(needed, return_index=True)
        unread = deque(numbers[np.argsort(first_use)].tolist())
        rows_left = np.bincount(needed)
        coming: deque[tuple[int, Future[Arrays]]] = deque()
        held: dict[int, Arrays] = {}
        reader = ThreadPoolExecutor(2, "hiergraph-parts")

        def fetch(number: int) -> Arrays:
            while True:
                while unread and len(coming) < WINDOW_PARTS:
                    part = parts[unread[0]]
                    future = reader.submit(self.batcher.read, self.store, part)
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

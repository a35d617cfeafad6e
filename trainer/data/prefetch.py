"""Batches that are ready before the training step asks for them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import TypeVar

import torch
from torch_geometric.data import Batch

AHEAD = 2
Result = TypeVar("Result")


def run_ahead(tasks: Iterable[Callable[[], Result]], threads: int) -> Generator[Result, None, None]:
    """Each task's result, in order, while other threads run the next few. Closing it ends them."""
    pool = ThreadPoolExecutor(threads, "hiergraph-batches")
    coming: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            coming.append(pool.submit(task))
            if len(coming) > AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetched(loader: Iterable[Batch], device: torch.device | str) -> Generator[Batch, None, None]:
    """One pass over the loader, on the device. Another thread fetches the batches meanwhile.

    For a CUDA device that thread pins them too, so that the copy does not hold up the host.
    Leaving the loop early, or an error on either side, ends the thread and the loader's own.
    """
    device = torch.device(device)
    pins = device.type == "cuda"
    batches = iter(loader)

    def fetch() -> Batch | None:
        batch = next(batches, None)
        if batch is None or not pins:
            return batch
        with torch.cuda.device(device):  # or every rank would open a context on the first GPU
            return batch.pin_memory()

    try:
        with closing(run_ahead(repeat(fetch), 1)) as fetched:
            while (batch := next(fetched)) is not None:
                yield batch if device.type == "cpu" else batch.to(device, non_blocking=pins)
    finally:
        if isinstance(batches, Generator):
            batches.close()

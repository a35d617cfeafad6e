"""Batches that are ready before the training step asks for them."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch_geometric.data import Batch

AHEAD = 2


def prefetched(loader: Iterable[Batch], device: torch.device | str) -> Generator[Batch, None, None]:
    """One pass over the loader, on the device. Another thread assembles the batches meanwhile.

    For a CUDA device that thread pins them too, so that the copy does not hold up the host.
    Leaving the loop early, or an error on either side, ends the thread and the loader's reads.
    """
    device = torch.device(device)
    pins = device.type == "cuda"
    batches = iter(loader)

    def assemble() -> Batch | None:
        batch = next(batches, None)
        if batch is None or not pins:
            return batch
        with torch.cuda.device(device):  # or every rank would open a context on the first GPU
            return batch.pin_memory()

    assembler = ThreadPoolExecutor(1, "hiergraph-batches")
    try:
        coming = deque(assembler.submit(assemble) for _ in range(AHEAD))
        while (batch := coming.popleft().result()) is not None:
            coming.append(assembler.submit(assemble))
            yield batch if device.type == "cpu" else batch.to(device, non_blocking=pins)
    finally:
        assembler.shutdown(cancel_futures=True)
        if isinstance(batches, Generator):
            batches.close()

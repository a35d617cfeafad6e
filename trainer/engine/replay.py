"""A whole training step as a CUDA graph: one launch in place of about a thousand."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.data.fields import shallow_copy

Step = Callable[[Batch], Tensor]
PLAIN_STEPS = 2
"""Before a shape is recorded: the first compiles kernels and makes the optimisers' state."""


class Replayed:
    """Records `step` once for each shape of batch, then replays it on each new batch's values.

    `step` must not wait for the device, and must read whatever changes from a tensor.
    """

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device = step, device
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._met: Counter[Any] = Counter()
        self._recorded: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, batch: Batch) -> Tensor:
        tensors = list(batch.to_dict().values())
        shape = (batch.largest, *(tensor.shape for tensor in tensors))
        self._met[shape] += 1
        if self._met[shape] <= PLAIN_STEPS:
            return self._on_own_stream(batch)
        if shape not in self._recorded:
            graph = torch.cuda.CUDAGraph()
            self._recorded[shape] = graph, tensors, self._record(graph, batch)
        graph, inputs, output = self._recorded[shape]
        for recorded, new in zip(inputs, tensors, strict=True):
            recorded.copy_(new)
        graph.replay()
        return output.clone()

    def _record(self, graph: torch.cuda.CUDAGraph, batch: Batch) -> Tensor:
        # The loader's thread goes on pinning memory meanwhile.
        recording = torch.cuda.graph(graph, self._pool, self._stream, "thread_local")
        try:
            with torch.cuda.device(self._device), recording:
                return self._step(shallow_copy(batch))
        except RuntimeError as error:
            raise HiergraphError(
                f"A training step cannot be recorded as a CUDA graph here: {error}\n"
                "Run again with --no-compile."
            ) from error

    def _on_own_stream(self, batch: Batch) -> Tensor:
        """Libraries set up for each stream, which they cannot do while it is being recorded."""
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._stream):
            output = self._step(batch)
        torch.cuda.synchronize(self._device)
        return output.clone()

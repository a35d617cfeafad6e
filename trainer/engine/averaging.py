"""A running average of the weights, which is what a run validates and keeps."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Average:
    """Over about the last `span` steps. With a span of one step or less, it does nothing."""

    def __init__(self, model: nn.Module, span: float) -> None:
        self._model, self._span = model, span
        self.means = [tensor.clone() for tensor in self._weights()]

    def _weights(self) -> list[Tensor]:
        """Batch norm's statistics count too, since they must suit the averaged weights."""
        tensors = self._model.state_dict().values() if self._span > 1 else ()
        return [tensor for tensor in tensors if tensor.is_floating_point()]

    def update(self, steps_done: int) -> None:
        """The first steps count alike, so that the untrained weights leave no trace."""
        if self.means:
            torch._foreach_lerp_(self.means, self._weights(), 1 / min(steps_done, self._span))

    def restore(self, means: list[Tensor]) -> None:
        _copy(means, self.means)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """In place, where a recorded step and the optimisers expect the weights to be."""
        own = [tensor.clone() for tensor in self._weights()]
        _copy(self.means, self._weights())
        try:
            yield
        finally:
            _copy(own, self._weights())


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)

"""Gathering samples of uneven length from several parts."""

import math
from collections.abc import Sequence

import numpy as np

from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.store.layout import Arrays

Pieces = Sequence[tuple[Arrays, np.ndarray]]
"""Parts, each with the rows to take from it."""


class Spans:
    """The samples' stretches of those arrays that each part's `ptr` cuts."""

    def __init__(self, pieces: Pieces, ptr: str) -> None:
        self._bounds = [(part, part[ptr][rows], part[ptr][1:][rows]) for part, rows in pieces]
        self._lengths = np.concatenate([ends - starts for _, starts, ends in self._bounds])
        self.cuts = np.concatenate([[0], self._lengths.cumsum()])
        """Where each sample starts in what `take` gives."""

    def take(self, name: str) -> np.ndarray:
        like = self._bounds[0][0][name]
        taken = np.empty((self.cuts[-1], *like.shape[1:]), like.dtype)
        target, width, filled = _bytes(taken), like.itemsize * math.prod(like.shape[1:]), 0
        for part, starts, ends in self._bounds:
            source = _bytes(part[name].astype(like.dtype, copy=False))
            filled = _copy_spans(source, starts, ends, width, target, filled)
        return taken

    def renumbered(self, name: str, ptr: np.ndarray) -> np.ndarray:
        """An array of vertex numbers within each graph, as numbers within the batch."""
        taken = self.take(name)
        offsets = ptr[:-1].repeat(self._lengths * math.prod(taken.shape[1:]))
        return taken + offsets.reshape(taken.shape)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.ravel().view(np.uint8)


@kernel
def _copy_spans(
    source: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    width: int,
    target: np.ndarray,
    filled: int,
) -> int:
    """One copy for each sample, where `np.take` would make one for each of its short rows."""
    for span in range(len(starts)):
        piece, room = source[starts[span] * width : ends[span] * width], target[filled:]
        for at in range(len(piece)):
            room[at] = piece[at]
        filled += len(piece)
    return filled

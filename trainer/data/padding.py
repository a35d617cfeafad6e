"""Batches of graphs padded into a few shapes, so that one recorded step can serve many."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiergraph.trainer.data.fields import UNITS, Fields

IGNORED = -100
"""The label of a padding graph, which PyTorch's losses ignore."""
_FILLERS = {"y": IGNORED, "sample": -1}
_GROWTH = 1.125
_DEVIATIONS = 3


@dataclass(frozen=True)
class Buckets:
    """The smallest padded shape, which nearly every batch fits. Larger ones are multiples of it.

    A batch's shape depends on that batch alone, so a resumed run pads as an unbroken one does.
    """

    graphs: int
    vertices: int
    edges: int
    largest: int

    @classmethod
    def around(cls, vertices: np.ndarray, edges: np.ndarray, batch_size: int) -> Self:
        """For batches of graphs like those with these numbers of vertices and of edges."""

        def room(counts: np.ndarray) -> int:
            # A batch's total varies, and the mean of so few is uncertain too.
            spread = counts.std() * math.sqrt(batch_size * (1 + batch_size / len(counts)))
            return _rounded_up(batch_size * counts.mean() + _DEVIATIONS * spread + 1)

        largest = _rounded_up(_GROWTH * vertices.max())
        return cls(batch_size + 1, room(vertices), room(edges), largest)

    def holds(self, vertices: int, largest: int) -> bool:
        return vertices <= self.vertices and largest <= self.largest

    def pad(self, fields: Fields) -> Fields:
        """Add graphs of one vertex. The last takes the spare vertices, and edges as self loops."""
        used = {unit: int(cuts[-1]) for unit, cuts in fields.cuts.items()}
        extra = self.graphs - used["sample"]
        # Vertices and edges grow together, or their shapes would multiply.
        need = max((used["vertex"] + extra) / self.vertices, used["edge"] / self.edges)
        factor = _step_above(need, _GROWTH)
        vertices, edges = _rounded_up(factor * self.vertices), _rounded_up(factor * self.edges)
        totals = used | {"vertex": vertices, "edge": edges, "sample": self.graphs}

        cuts = {}
        for unit, starts in fields.cuts.items():
            each = 1 if unit in ("vertex", "sample") else 0
            cuts[unit] = np.r_[starts, used[unit] + each * np.arange(1, extra), totals[unit]]
        values = {}
        for name, real in fields.values.items():
            spare = totals[UNITS[name]] - used[UNITS[name]]
            if name == "edge_index":
                loops = np.resize(np.arange(cuts["vertex"][-2], vertices), spare)
                values[name] = np.concatenate([real, np.stack([loops, loops])], axis=1)
            elif name == "parent":
                values[name] = np.concatenate([real, np.arange(len(real), vertices)])
            else:
                filler = np.full((spare, *real.shape[1:]), _FILLERS.get(name, 0), real.dtype)
                values[name] = np.concatenate([real, filler])
        largest = self.largest * _step_above(fields.largest / self.largest, 1.5)
        return Fields(values, cuts, _rounded_up(largest))


def _step_above(ratio: float, growth: float) -> float:
    step = 1.0
    while step < ratio:
        step *= growth
    return step


def _rounded_up(count: float) -> int:
    return 8 * math.ceil(count / 8)

"""Running an adjacency on a batch, and checking what a user's returns."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch_geometric.data import Data

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.registry import Stage
from hiergraph.trainer.data.adjacency import Edges, Forest
from hiergraph.trainer.data.distances import edge_lengths


def find_edges(adjacency: Stage, forest: Forest, name_of: Callable[[int], str]) -> Edges:
    """`name_of` gives the words for one of the batch's graphs, should its edges be wrong."""
    if adjacency.details["batched"]:
        return adjacency.target(forest)
    found = []
    for number, (first, end) in enumerate(pairwise(forest.ptr.tolist())):
        graph = _one_graph(forest, first, end, adjacency.details["touching"])
        try:
            found.append(first + _checked(adjacency.target(graph), end - first))
        except Exception as error:
            cause = error if isinstance(error, HiergraphError) else repr(error)
            raise HiergraphError(f"The {adjacency} failed on {name_of(number)}: {cause}") from error
    edge_index = np.ascontiguousarray(np.concatenate(found, axis=1))
    ptr = np.cumsum([0] + [edges.shape[1] for edges in found])
    return Edges(edge_index, edge_lengths(forest.x, edge_index), ptr)


def _one_graph(forest: Forest, first: int, end: int, touching: bool) -> Data:
    """Copies, so that a function which changes its argument does not change the batch."""
    fields = {name: getattr(forest, name)[first:end].copy() for name in ("x", "pos", "level")}
    fields["parent"] = forest.parent[first:end] - first
    if touching:
        ends = forest.touching[:, 0]
        fields["touching"] = forest.touching[(first <= ends) & (ends < end)].T - first
    return Data(**{name: torch.from_numpy(values) for name, values in fields.items()})


def _checked(returned: object, vertices: int) -> np.ndarray:
    expected = f"Expected an edge_index: 2 x E whole numbers from 0 to {vertices - 1}."
    try:
        edges = np.asarray(returned.detach().cpu() if torch.is_tensor(returned) else returned)
    except (TypeError, ValueError):
        edges = np.array(None)
    if edges.dtype == object or isinstance(returned, Data):
        raise HiergraphError(f"it returned a {type(returned).__name__}. {expected}")
    if not edges.size:
        return np.empty((2, 0), np.int64)
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise HiergraphError(f"it returned {edges.dtype} of shape {edges.shape}. {expected}")
    if edges.min() < 0 or edges.max() >= vertices:
        raise HiergraphError(f"it returned vertices {edges.min()} to {edges.max()}. {expected}")
    return edges.astype(np.int64)

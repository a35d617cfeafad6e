"""Our adjacencies. Each makes a whole batch's edges at once, and none has self loops."""

from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.jit import kernel
from hiergraph.trainer.data.distances import NEIGHBOURS, all_pairs, distance, nearest
from hiergraph.trainer.data.registry import register_adjacency

TO_PARENT, TO_CHILD, TO_NEIGHBOUR = range(3)
EDGE_BYTES = 1000
"""The least that any model needs for an edge: a few narrow rows of features."""
TRAINING_EDGE_BYTES = 7000
"""What our models keep of an edge for the backward pass."""


class Forest(NamedTuple):
    """A batch of trees, with the vertices numbered across the batch. Graph g starts at `ptr[g]`."""

    x: np.ndarray
    pos: np.ndarray
    parent: np.ndarray
    level: np.ndarray
    ptr: np.ndarray
    touching: np.ndarray
    """P x 2 leaves that touch, graph by graph. Empty unless the adjacency asked for them."""


class Edges(NamedTuple):
    """A batch's edges, graph by graph. Those of graph g start at `ptr[g]`."""

    edge_index: np.ndarray
    lengths: np.ndarray
    ptr: np.ndarray
    types: np.ndarray | None = None


@register_adjacency("hierarchy", batched=True)
def hierarchy(forest: Forest) -> Edges:
    """Child to parent, and parent to child."""
    return Edges(*_both_ways(forest.x, forest.parent, forest.touching[:0], forest.ptr)[:3])


@register_adjacency("knn", batched=True)
def knn(forest: Forest) -> Edges:
    """From each vertex to its nearest in feature space, the earlier on a tie."""
    sizes = np.diff(forest.ptr)
    ptr = np.append(0, np.cumsum(sizes * np.minimum(sizes - 1, NEIGHBOURS)))
    return Edges(*nearest(forest.x, forest.ptr, ptr), ptr)


@register_adjacency("complete", batched=True)
def complete(forest: Forest) -> Edges:
    """To each vertex from all others."""
    sizes = np.diff(forest.ptr)
    check_complete_fits(sizes, len(sizes))
    ptr = np.append(0, np.cumsum(sizes * (sizes - 1)))
    return Edges(*all_pairs(forest.x, forest.ptr, ptr), ptr)


@register_adjacency("spatial", touching=True, batched=True)
def spatial(forest: Forest) -> Edges:
    """The tree's edges, and both ways between leaves that touch."""
    return Edges(*_both_ways(forest.x, forest.parent, forest.touching, forest.ptr))


@register_adjacency("touching", touching=True, batched=True)
def touching(forest: Forest) -> Edges:
    """Both ways between leaves that touch, and nothing of the tree."""
    return spatial(forest._replace(parent=np.arange(len(forest.parent))))


def check_complete_fits(
    sizes: np.ndarray, batch_size: int, edge_bytes: int = EDGE_BYTES, memory: int | None = None
) -> None:
    """Refuse batches of complete graphs of about these sizes, if they cannot fit in memory."""
    edges = float(np.mean(sizes * (sizes - 1)))
    needed = batch_size * edges * edge_bytes
    if memory is None:
        if needed < 2**30:  # not worth a slow import
            return
        from distributed.system import MEMORY_LIMIT  # knows a container's limit too

        memory = MEMORY_LIMIT
    if needed > memory:
        fitting = int(memory / 2 / (edges * max(edge_bytes, TRAINING_EDGE_BYTES)))
        raise HiergraphError(
            f"--adj complete makes {batch_size * edges:,.0f} edges in a batch of {batch_size:,} of "
            f"these graphs. A model needs about {needed / 1e9:,.1f} GB for them, and there are "
            f"{memory / 1e9:,.1f} GB. Choose another --adj, "
            + (f"pass --batch-size {fitting}, " if fitting else "")
            + "or build the store with fewer --segments."
        )


@kernel
def _both_ways(
    x: np.ndarray, parent: np.ndarray, pairs: np.ndarray, ptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each link and then its reverse, sorted by the link's first vertex with its parent first."""
    vertices = len(parent)
    slots = np.zeros(vertices + 1, np.int64)
    for vertex in range(vertices):
        slots[vertex + 1] = 2 * (parent[vertex] != vertex)
    for pair in range(len(pairs)):
        slots[pairs[pair, 0] + 1] += 2
    for vertex in range(vertices):
        slots[vertex + 1] += slots[vertex]
    edge_ptr = slots[ptr]

    edge_index = np.empty((2, slots[-1]), np.int64)
    lengths, types = np.empty((slots[-1], 1), np.float32), np.empty(slots[-1], np.int64)
    for link in range(vertices + len(pairs)):
        if link < vertices:
            a, b, there, back = link, parent[link], TO_PARENT, TO_CHILD
        else:
            a, b = pairs[link - vertices, 0], pairs[link - vertices, 1]
            there = back = TO_NEIGHBOUR
        if a != b:
            edge = slots[a]
            slots[a] += 2
            edge_index[0, edge] = edge_index[1, edge + 1] = a
            edge_index[1, edge] = edge_index[0, edge + 1] = b
            lengths[edge, 0] = lengths[edge + 1, 0] = distance(x, a, b)
            types[edge], types[edge + 1] = there, back
    return edge_index, lengths, edge_ptr, types

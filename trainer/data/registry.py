"""Adjacencies by name, ours and users'. Importing this needs neither torch nor Numba."""

from collections.abc import Callable

from hiergraph.pipeline.registry import Registry, Target

ADJACENCIES = Registry("adjacency", "adj", "hiergraph.trainer.data.adjacency")


def register_adjacency(
    name: str, *, touching: bool = False, batched: bool = False
) -> Callable[[Target], Target]:
    """Make a function from one graph to its edges available as `--adj NAME`.

    The function gets a `Data` with `x` as the model will see it, `pos`, `parent` and `level`, and
    returns its `edge_index`: 2 x E vertex numbers, sources first. The loader adds each edge's
    length as `edge_attr`.

    Args:
        touching: The graph also has `touching`: 2 x P, each pair of leaves that touch, once.
        batched: The function takes a whole batch as a `Forest` and returns `Edges`, as those of
            `hiergraph.trainer.data.adjacency` do.
    """
    return ADJACENCIES.register(name, touching=touching, batched=batched)

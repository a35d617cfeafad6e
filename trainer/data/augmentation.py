"""Random changes to a whole batch at once, on its device, with a separate draw for each sample.

None changes a tensor's shape or reads its values, so none waits for a GPU.
"""

import math
from collections.abc import Callable

from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.data import cloud_changes, graph_changes, mixing
from hiergraph.trainer.data.cloud_changes import on_batch

AUGMENTATIONS: dict[str, dict[str, tuple[Callable[[Batch, float], None], float]]] = {
    "clouds": {
        "rotate": (on_batch(cloud_changes.rotate), 0.02),
        "stretch": (on_batch(cloud_changes.stretch), 0.15),
        "mirror": (on_batch(cloud_changes.mirror), 0.5),
        "shift": (on_batch(cloud_changes.shift), 0.1),
        "jitter": (on_batch(cloud_changes.jitter), 0.02),
        "drop": (on_batch(cloud_changes.drop), 0.5),
        "mix": (mixing.mix_clouds, 0.5),
    },
    "graphs": {
        "views": (lambda *_: None, 0.0),  # made when the store is built, and drawn by the loader
        "drop": (graph_changes.drop, 0.1),
        "jitter": (graph_changes.jitter, 0.1),
        "cut": (graph_changes.cut, 0.2),
        "mask": (graph_changes.mask, 0.15),
        "mix": (mixing.mix_graphs, 0.5),
    },
}
"""For each kind of data, each change with its default amount."""


def parse_augmentation(kind: str | None, data: str) -> dict[str, float]:
    """The amounts in, for instance, "stretch+shift:0.2", for "graphs" or "clouds". Checks them."""
    known, amounts = AUGMENTATIONS[data], {}
    for term in [] if kind in (None, "", "none") else str(kind).split("+"):
        name, colon, amount = term.strip().partition(":")
        if name not in known or name in amounts:
            raise HiergraphError(
                f"For {data}, augmentation is none or any of {', '.join(known)}, each once and "
                f"joined by +, not {kind!r}."
            )
        try:
            amounts[name] = float(amount) if colon else known[name][1]
        except ValueError:
            amounts[name] = math.nan
        if not 0 <= amounts[name] < 1:
            raise HiergraphError(
                f"In the augmentation {term!r}, the amount must be at least 0 and under 1."
            )
    return amounts


def augment(batch: Batch, kind: str | None) -> Batch:
    """Change `batch` in place as `kind` says. Mixing adds `partner_y` and `partner_share`."""
    if not isinstance(batch, Batch):
        raise HiergraphError("`augment` takes a batch. For one sample, use `Batch.from_data_list`.")
    data = "graphs" if "edge_index" in batch else "clouds"
    for name, amount in parse_augmentation(kind, data).items():
        change, _ = AUGMENTATIONS[data][name]
        change(batch, amount)
    return batch

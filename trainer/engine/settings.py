"""What a user asks of a training run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hiergraph.pipeline.errors import HiergraphError


@dataclass(frozen=True)
class TrainSettings:
    """A setting left as None is filled in from the store, the model and the recipe."""

    model: str | None = None
    recipe: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int | None = None
    adj: str | None = None
    columns: str | None = None
    depth: int | None = None
    """The most times that HGCIC repeats its shared layer."""
    points: int | None = None
    k: int | None = None
    init: str | None = None
    """A run folder or a shipped model to fine-tune."""
    set: Mapping[str, Any] = field(default_factory=dict)
    """Any field of the `Config`, and any argument of the model, as `--set` gives them."""

    def given(self) -> dict[str, Any]:
        named = {k: v for k, v in vars(self).items() if v is not None and k != "set"}
        if twice := [key for key in named if key in self.set]:
            option = twice[0].replace("_", "-")
            raise HiergraphError(f"{twice[0]} is given twice, by --{option} and by key. Keep one.")
        return {**named, **self.set} | ({"init": str(self.init)} if self.init else {})

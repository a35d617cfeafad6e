"""A run as one value. The loop, resuming and `run.json` read nothing else."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.limits import MAX_POINTS
from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.engine.settings import TrainSettings

Score = Literal[
    "val_accuracy",
    "val_loss",
    "val_mean_class_accuracy",
    "val_macro_f1",
    "val_roc_auc",
    "val_mean_iou",
]


@dataclass(frozen=True, kw_only=True)
class Config:
    """docs/training.md describes each field. `--set` reaches all of them, and every argument."""

    model: str
    arguments: dict[str, Any] = field(default_factory=dict)
    """What the model's constructor is given."""
    init: str | None = None
    recipe: str = "fast"
    """The preset that the other fields began from."""
    seed: int = 0

    adj: str | None = None
    columns: str | None = None
    points: int | None = None
    pixels: bool = False
    augmentation: str | None = None

    optimizer: Literal["muon", "adamw", "adam", "sgd"]
    lr: float
    schedule: Literal["linear", "cosine", "plateau", "constant"]
    epochs: int
    batch_size: int = 64
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    clip_norm: float | None = None
    average: float = 0.0
    """Validate and keep a running average of the weights, over about this share of the run."""

    label_smoothing: float = 0.0
    class_balance: float = 0.0
    """Each class weighs its size to the minus this power."""
    class_weights: list[float] | None = None
    """A further factor for each class, in the store's order."""
    inner_weight: float = 0.0
    """With region labels: the loss on a tree's inner regions, against that on its leaves."""
    select_by: Score = "val_accuracy"
    patience: int | None = None
    """Stop after this many epochs without a better checkpoint."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    deterministic: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "betas", tuple(self.betas))
        for name, limits in _RANGES.items():
            value = getattr(self, name)
            option = name.replace("_", "-") if hasattr(TrainSettings, name) else f"set {name}"
            for number in value if isinstance(value, list | tuple) else [value]:
                check_range(option, number, *limits)
        if self.clip_norm == 0 or (self.class_weights and not any(self.class_weights)):
            raise HiergraphError("With clip_norm or every class weight at 0, nothing is learnt.")

    def flat(self) -> dict[str, Any]:
        """Every setting under its key for `--set`."""
        fields = {key: value for key, value in asdict(self).items() if key != "arguments"}
        return fields | {argument_key(name): value for name, value in self.arguments.items()}

    @classmethod
    def of_card(cls, card: dict[str, Any]) -> "Config":
        """From `run.json`. Format 1 has it in three pieces."""
        if "config" in card:
            return cls(**card["config"])
        chosen = {key: value for key, value in card["settings"].items() if key in FIELDS}
        return cls(**card["recipe"] | chosen, arguments=card["arguments"])


FIELDS = frozenset(Config.__dataclass_fields__) - {"arguments"}
_RANGES: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("epochs", "batch_size", "patience"), (1,)),
    **dict.fromkeys(("lr", "weight_decay", "eps", "clip_norm"), (0, 1e9)),
    **dict.fromkeys(("class_weights", "inner_weight"), (0, 1e9)),
    **dict.fromkeys(("label_smoothing", "class_balance", "average"), (0, 1)),
    "betas": (0, 0.999_999),
    "seed": (0, 2**32 - 1),
    "points": (1, MAX_POINTS),
}


def argument_key(name: str) -> str:
    """A model's argument goes by its own name, unless a field of the config has that name."""
    return f"model.{name}" if name in FIELDS else name

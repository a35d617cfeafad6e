"""How each model is trained. docs/training.md gives the reasons."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.columns import BASIC, COLUMNS
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.engine.settings import MODELS, TrainSettings


@dataclass(frozen=True)
class Recipe:
    optimizer: str
    lr: float
    schedule: str
    epochs: int
    batch_size: int = 64
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    label_smoothing: float = 0.0
    class_balance: float = 0.0
    """Each sample's loss is divided by its class's size to this power."""
    clip_norm: float = math.inf
    augmentation: str | None = None
    """ "views" for graphs; "stretch" or "rotate" for clouds."""
    select_by: str = "val_accuracy"
    patience: int | None = None
    """Stop after this many epochs without a better checkpoint."""

    def to_record(self) -> Record:
        """JSON has no infinity."""
        return {key: None if value == math.inf else value for key, value in asdict(self).items()}

    @classmethod
    def from_record(cls, record: Record) -> "Recipe":
        return replace(cls(**record), clip_norm=record["clip_norm"] or math.inf)


_GRAPHS_FAST = Recipe(
    "muon",
    6e-3,
    "linear",
    10,
    weight_decay=0.1,
    label_smoothing=0.1,
    clip_norm=1.0,
    augmentation="views",
)
_GRAPHS_PAPER = Recipe("adam", 1e-3, "plateau", 1000, betas=(0.9, 0.98), eps=1e-9)
_CLOUDS_FAST = Recipe(
    "muon",
    2e-3,
    "linear",
    15,
    batch_size=32,
    weight_decay=0.05,
    label_smoothing=0.2,
    class_balance=0.5,
    augmentation="stretch",
)
_DGCNN_PAPER = Recipe(
    "sgd",
    0.01,
    "cosine",
    250,
    weight_decay=1e-4,
    augmentation="rotate",
    select_by="val_loss",
    patience=50,
)
RECIPES = {
    ("hgcic", "fast"): _GRAPHS_FAST,
    ("hgcic", "paper"): _GRAPHS_PAPER,
    ("g4gcn", "fast"): _GRAPHS_FAST,
    ("g4gcn", "paper"): _GRAPHS_PAPER,
    ("hgcic-plus", "fast"): replace(_GRAPHS_FAST, epochs=16, batch_size=128),
    ("hgcic-plus", "paper"): _GRAPHS_PAPER,
    ("dgcnn", "fast"): _CLOUDS_FAST,
    ("dgcnn", "paper"): _DGCNN_PAPER,
    ("pointnet", "fast"): _CLOUDS_FAST,
    ("pointnet", "paper"): replace(
        _DGCNN_PAPER, optimizer="adam", lr=1e-3, schedule="constant", epochs=1000, weight_decay=0.0
    ),
}


def resolve(settings: TrainSettings, store: Store) -> tuple[TrainSettings, Recipe]:
    """Fill in what the user left open, and refuse what the model would ignore."""
    model = settings.model or MODELS[store.kind][0]
    if model not in MODELS[store.kind]:
        raise HiergraphError(
            f"--model {model} cannot train on {store}, which holds {store.kind}. "
            f"Choose one of {', '.join(MODELS[store.kind])}."
        )
    recipe = RECIPES[model, settings.recipe]
    defaults: dict[str, Any] = {key: getattr(recipe, key) for key in ("epochs", "batch_size", "lr")}
    if store.kind == "graphs":
        stored = store.manifest["settings"]["features"]
        defaults |= {
            "adj": "spatial" if model == "hgcic-plus" else "hierarchy",
            "columns": "paper" if settings.recipe == "paper" else stored,
        }
    else:
        usual = 2048 if model == "pointnet" else 1024
        defaults["points"] = settings.points or min(usual, store.manifest["settings"]["points"])
    if model == "hgcic":
        defaults["depth"] = None
    if model == "dgcnn":
        defaults["k"] = min(20, defaults["points"])

    given = {key: value for key, value in vars(settings).items() if value is not None}
    if unused := [key for key in given if key not in (*defaults, "model", "recipe", "seed")]:
        raise HiergraphError(f"--{unused[0]} does not apply to --model {model}. Leave it out.")
    chosen = {**defaults, **given, "model": model}
    recipe = replace(recipe, **{key: chosen[key] for key in ("epochs", "batch_size", "lr")})
    return TrainSettings(**chosen), recipe


def model_arguments(settings: TrainSettings, classes: int) -> dict[str, Any]:
    """What the model's constructor takes, for resolved settings."""
    arguments: dict[str, Any] = {"classes": classes}
    if settings.columns:
        columns = COLUMNS[settings.columns]
        arguments["features"] = len(columns)
        if settings.model == "hgcic-plus":
            cues = [name for name in (*BASIC, "area") if name in columns]
            arguments["edge_cues"] = [columns.index(name) for name in cues]
        elif settings.recipe == "fast":
            arguments["edge_cues"] = [columns.index(name) for name in BASIC]
    if settings.model == "hgcic":
        arguments["depth"] = settings.depth
        # At full size, two dozen updates drown a vertex's own features, and learning starts slowly.
        arguments["shared_gain"] = 0.1 if settings.recipe == "fast" else 1.0
    if settings.model == "dgcnn":
        fast = settings.recipe == "fast"
        arguments |= {"k": settings.k, "head_norm": fast, "dropout": 0.2 if fast else 0.5}
    return arguments

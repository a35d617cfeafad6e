"""What a user can choose for a training run."""

from dataclasses import dataclass

from hiergraph.pipeline.limits import MAX_POINTS
from hiergraph.pipeline.settings import check_choice, check_range

PAPER_ADJACENCIES = ("hierarchy", "knn", "complete")
ADJACENCIES = (*PAPER_ADJACENCIES, "spatial")
MODELS = {"graphs": ("hgcic", "g4gcn", "hgcic-plus"), "clouds": ("dgcnn", "pointnet")}
"""The models for each kind of store, the default first."""


@dataclass(frozen=True)
class TrainSettings:
    """A setting left as None is filled in from the store and the recipe."""

    model: str | None = None
    recipe: str = "fast"
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int = 0
    adj: str | None = None
    columns: str | None = None
    depth: int | None = None
    """The most times that HGCIC repeats its shared layer."""
    points: int | None = None
    k: int | None = None

    def __post_init__(self) -> None:
        check_choice("model", self.model or "hgcic", [m for ms in MODELS.values() for m in ms])
        check_choice("recipe", self.recipe, ("fast", "paper"))
        check_choice("adj", self.adj or "hierarchy", ADJACENCIES)
        check_choice("columns", self.columns or "paper", ("paper", "basic", "rich"))
        check_range("epochs", self.epochs, 1)
        check_range("batch-size", self.batch_size, 1)
        check_range("lr", self.lr, 0)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("depth", self.depth, 0)
        check_range("points", self.points, 1, MAX_POINTS)
        check_range("k", self.k, 1, self.points)

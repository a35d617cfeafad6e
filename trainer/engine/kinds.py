"""What differs between graphs and clouds. docs/training.md gives the recipes' reasons."""

from pkgutil import resolve_name
from typing import Any, ClassVar

from hiergraph.pipeline.settings import check_range
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES, SHAPE_SUFFIXES
from hiergraph.pipeline.store.layout import Record


class Kind:
    command: str
    samples: str
    suffixes: frozenset[str]
    encoder: str
    default_model: str
    foreign_keys: tuple[str, ...]
    """The config's fields that mean nothing for this kind."""
    recipes: ClassVar[dict[str, Record]]
    """What a model's own presets are laid over."""

    coordinates: tuple[str, ...] = ()
    """What a model reads before the store's columns."""

    def defaults(self, preset: Record, given: Record, manifest: Record) -> Record:
        """A preset, completed to suit a store and what the user has chosen."""
        raise NotImplementedError

    def encoder_like(self, data: Record) -> Any:
        return resolve_name(self.encoder).like(data)


class Graphs(Kind):
    command, suffixes, default_model, foreign_keys = "graphs", IMAGE_SUFFIXES, "hgcic", ("points",)
    encoder = "hiergraph.pipeline.images.encoder:GraphEncoder"
    samples, usual_adjacency = "images", "hierarchy"
    recipes: ClassVar = {
        "fast": {
            "optimizer": "muon",
            "lr": 6e-3,
            "schedule": "linear",
            "epochs": 10,
            "weight_decay": 0.1,
            "clip_norm": 1.0,
            "label_smoothing": 0.1,
            "augmentation": "views",
        },
        "paper": {
            "optimizer": "adam",
            "lr": 1e-3,
            "schedule": "plateau",
            "epochs": 1000,
            "betas": (0.9, 0.98),
            "eps": 1e-9,
            "columns": "paper",
        },
    }

    def defaults(self, preset: Record, given: Record, manifest: Record) -> Record:
        stored = manifest.get("feature_sets") or [manifest["settings"]["features"]]
        return {"adj": self.usual_adjacency, "columns": "+".join(stored), **preset}


class Clouds(Kind):
    command, suffixes, default_model, foreign_keys = "points", SHAPE_SUFFIXES, "dgcnn", ("adj",)
    encoder = "hiergraph.pipeline.shapes.encoder:PointEncoder"
    samples = "meshes or point clouds"
    recipes: ClassVar = {
        "fast": {
            "optimizer": "muon",
            "lr": 2e-3,
            "schedule": "linear",
            "epochs": 15,
            "weight_decay": 0.05,
            "label_smoothing": 0.2,
            "class_balance": 0.5,
            "batch_size": 32,
            "augmentation": "stretch",
        },
        "paper": {
            "optimizer": "sgd",
            "lr": 0.01,
            "schedule": "cosine",
            "epochs": 250,
            "weight_decay": 1e-4,
            "select_by": "val_loss",
            "patience": 50,
            "augmentation": "rotate",
        },
    }

    coordinates = ("x", "y", "z")

    def defaults(self, preset: Record, given: Record, manifest: Record) -> Record:
        points = given.get("points") or min(
            preset.get("points", 1024), manifest["settings"]["points"]
        )
        check_range("k", given.get("k"), 1, points)
        capped = {"k": min(preset["k"], points)} if preset.get("k") else {}
        columns = "+".join(manifest.get("feature_sets", ())) or None
        return {"columns": columns, **preset, "points": points, **capped}


KINDS = {"graphs": Graphs(), "clouds": Clouds()}

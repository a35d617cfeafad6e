"""Stores to PyG batches, and the models that train on them."""

from typing import TYPE_CHECKING

from hiergraph.pipeline.lazy import lazy_exports

if TYPE_CHECKING:
    from hiergraph.pipeline.scaling import Scaling as Scaling
    from hiergraph.trainer.dataset import GraphDataset as GraphDataset
    from hiergraph.trainer.dataset import ToHierarchy as ToHierarchy
    from hiergraph.trainer.evaluation import evaluate as evaluate
    from hiergraph.trainer.loader import ShardLoader as ShardLoader
    from hiergraph.trainer.loop import train as train
    from hiergraph.trainer.models.dgcnn import DGCNN as DGCNN
    from hiergraph.trainer.models.dgcnn import EdgeConv as EdgeConv
    from hiergraph.trainer.models.dgcnn import PointNet as PointNet
    from hiergraph.trainer.models.gated import GatedGCN as GatedGCN
    from hiergraph.trainer.models.hgcic import G4GCN as G4GCN
    from hiergraph.trainer.models.hgcic import HGCIC as HGCIC
    from hiergraph.trainer.models.hgcic_plus import HGCICPlus as HGCICPlus
    from hiergraph.trainer.prediction import predict as predict
    from hiergraph.trainer.run import Run as Run
    from hiergraph.trainer.settings import TrainSettings as TrainSettings

__all__, __getattr__ = lazy_exports(
    __name__,
    {
        "dataset": ["GraphDataset", "ToHierarchy"],
        "evaluation": ["evaluate"],
        "loader": ["Scaling", "ShardLoader"],
        "loop": ["train"],
        "models.dgcnn": ["DGCNN", "EdgeConv", "PointNet"],
        "models.gated": ["GatedGCN"],
        "models.hgcic": ["G4GCN", "HGCIC"],
        "models.hgcic_plus": ["HGCICPlus"],
        "prediction": ["predict"],
        "run": ["Run"],
        "settings": ["TrainSettings"],
    },
)

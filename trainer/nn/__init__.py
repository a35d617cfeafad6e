"""The networks, as ordinary `nn.Module`s."""

from typing import Any

from hiergraph.trainer.nn.classifier import Classifier
from hiergraph.trainer.nn.dgcnn import DGCNN, PointNet
from hiergraph.trainer.nn.hgcic import G4GCN, HGCIC
from hiergraph.trainer.nn.hgcic_plus import HGCICPlus

_MODELS: dict[str, type[Classifier]] = {
    "hgcic": HGCIC,
    "g4gcn": G4GCN,
    "hgcic-plus": HGCICPlus,
    "dgcnn": DGCNN,
    "pointnet": PointNet,
}


def build_model(name: str, arguments: dict[str, Any]) -> Classifier:
    return _MODELS[name](**arguments)

"""The networks, as ordinary `nn.Module`s."""

from typing import Any

from hiergraph.trainer.models.classifier import Classifier
from hiergraph.trainer.models.dgcnn import DGCNN, PointNet
from hiergraph.trainer.models.hgcic import G4GCN, HGCIC

_MODELS: dict[str, type[Classifier]] = {
    "hgcic": HGCIC,
    "g4gcn": G4GCN,
    "dgcnn": DGCNN,
    "pointnet": PointNet,
}


def build_model(name: str, arguments: dict[str, Any]) -> Classifier:
    return _MODELS[name](**arguments)

"""Importing a model's file registers it."""

from hiergraph.trainer.nn import dgcnn, g4gcn, hgcic, hgcic_plus, pointnet  # noqa: F401

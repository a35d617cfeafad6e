"""The papers' experiments: the runs of two sweeps, and the figures to print beside them."""

from collections.abc import Iterable
from typing import Any

Runs = dict[str, dict[str, Any]]
PAPER_ADJACENCIES = ("hierarchy", "knn", "complete")
DGCNN_STUDY = {
    "pointnet": "92 / 89 / 90 / 89",
    "dgcnn-512-k10": "96 / 94 / 95 / 94",
    "dgcnn-1024-k20": "95 / 92 / 94 / 93",
    "dgcnn-2048-k20": "91 / 90 / 89 / 89",
}
"""Accuracy, class mean, precision and F1: "On Dynamic Graph and Edge Convolution Operations"."""


def ablation(depth: int | None) -> Runs:
    """HGCIC, HGCIC on five columns, and G4GCN. At `depth` 3, all of them apply four layers."""
    return {
        f"{model}-{columns}-{adj}": {"model": model, "columns": columns, "adj": adj, **more}
        for model, columns, more in (
            ("hgcic", "paper", {"depth": depth}),
            ("hgcic", "basic", {"depth": depth}),
            ("g4gcn", "paper", {}),
        )
        for adj in PAPER_ADJACENCIES
    }


def dgcnn_study(sizes: Iterable[tuple[int, int]]) -> Runs:
    """The PointNet baseline, then DGCNN at each number of points and neighbours."""
    dgcnn = {f"dgcnn-{n}-k{k}": {"model": "dgcnn", "points": n, "k": k} for n, k in sizes}
    return {"pointnet": {"model": "pointnet"}, **dgcnn}

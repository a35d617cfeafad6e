"""Classification metrics, all from one confusion matrix."""

from statistics import NormalDist

import numpy as np

from hiergraph.pipeline.store.layout import Record


def score(labels: np.ndarray, predicted: np.ndarray, classes: list[str]) -> Record:
    """Fractions. As in scikit-learn, a macro mean leaves out classes that never occur."""
    count = len(classes)
    confusion = np.bincount(labels * count + predicted, minlength=count**2).reshape(count, count)
    right, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    recall, precision = right / np.maximum(actual, 1), right / np.maximum(claimed, 1)
    f1 = 2 * right / np.maximum(actual + claimed, 1)
    occurs = actual + claimed > 0
    return {
        "samples": len(labels),
        "accuracy": float(right.sum() / len(labels)),
        "accuracy_interval": wilson_interval(int(right.sum()), len(labels)),
        "mean_class_accuracy": float(recall[actual > 0].mean()),
        "macro_precision": float(precision[occurs].mean()),
        "macro_f1": float(f1[occurs].mean()),
        "per_class": {
            name: {"samples": int(n), "precision": float(p), "recall": float(r), "f1": float(f)}
            for name, n, p, r, f in zip(classes, actual, precision, recall, f1, strict=True)
        },
        "confusion_matrix": confusion.tolist(),
    }


def wilson_interval(right: int, samples: int) -> list[float]:
    """The 95% interval for sampling error. It says nothing about the spread over seeds."""
    z = NormalDist().inv_cdf(0.975)
    centre = right + z * z / 2
    reach = z * (right * (samples - right) / samples + z * z / 4) ** 0.5
    return [min(max((centre + side * reach) / (samples + z * z), 0.0), 1.0) for side in (-1, 1)]

"""Scores, as fractions, from a confusion matrix with a row for each true class."""

import numpy as np

from hiergraph.pipeline.store.layout import Record


def score_confusion(confusion: np.ndarray, classes: list[str]) -> Record:
    """A mean leaves out the classes that never occur."""
    from sklearn import metrics

    cells = confusion.nonzero()
    each: Record = {"labels": range(len(classes)), "sample_weight": confusion[cells]}
    each |= {"average": None, "zero_division": 0}
    precision, recall, f1, actual = metrics.precision_recall_fscore_support(*cells, **each)
    iou = metrics.jaccard_score(*cells, **each)
    occurs = actual + confusion.sum(0) > 0
    rows = np.column_stack([precision, recall, f1, iou]).tolist()
    return {
        "accuracy": float(confusion.trace() / confusion.sum()),
        "mean_class_accuracy": float(recall[actual > 0].mean()),
        "macro_precision": float(precision[occurs].mean()),
        "macro_f1": float(f1[occurs].mean()),
        "mean_iou": float(iou[occurs].mean()),
        "per_class": {
            name: {"samples": int(count), **dict(zip(_PER_CLASS, row, strict=True))}
            for name, count, row in zip(classes, actual, rows, strict=True)
        },
        "confusion_matrix": confusion.tolist(),
    }


_PER_CLASS = ("precision", "recall", "f1", "iou")


def roc_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Each class that occurs against the rest, averaged. None where only one occurs."""
    from sklearn.metrics import roc_auc_score

    found = np.unique(labels)
    if len(found) < 2:
        return None
    return float(roc_auc_score(labels[:, None] == found, probabilities[:, found]))


def wilson_interval(right: int, samples: int) -> list[float]:
    """The 95% interval for sampling error. It says nothing about the spread over seeds."""
    from scipy.stats import binomtest

    return list(map(float, binomtest(right, samples).proportion_ci(method="wilson")))

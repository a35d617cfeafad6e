"""Results as text on stdout."""

import json
import re
from collections.abc import Sequence
from typing import Any

_MARKDOWN = re.compile(r"[\\|*`~$&\[\]]|<(?![ =])|(?<![^\W_])_|_(?![^\W_])")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """A Markdown table whose first row is the header."""
    rows = [
        [_MARKDOWN.sub(r"\\\g<0>", " ".join(cell.splitlines())) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def print_metrics(metrics: dict[str, Any]) -> None:
    for words in metrics.get("mismatch", ()):
        print(f"MISMATCHED STORE: {words}")
    on_regions = "mean_iou" in metrics
    if on_regions:
        headline = (
            "Mean IoU {mean_iou:.2%} (the superpixels allow {ceiling_mean_iou:.2%}) and pixel "
            "accuracy {accuracy:.2%}"
        )
    else:
        low, high = metrics["accuracy_interval"]
        headline = f"Accuracy {{accuracy:.2%}} (95% interval {low:.1%} to {high:.1%})"
    summary = (
        f"{headline} on {{samples:,}} {{split}} samples, with {{parameters:,}} parameters\n"
        "Mean class accuracy {mean_class_accuracy:.2%}, macro precision {macro_precision:.2%}, "
        "macro F1 {macro_f1:.2%}"
    )
    print(summary.format(**metrics), end="")
    print("\n" if metrics.get("roc_auc") is None else f", ROC AUC {metrics['roc_auc']:.2%}\n")
    columns = {"precision": "precision", "recall": "recall", "f1": "F1"}
    columns |= {"iou": "IoU"} if on_regions else {}
    names = list(metrics["per_class"])
    table = [
        ["class", "pixels" if on_regions else "samples", *columns.values(), "most often taken for"]
    ]
    for name, counts in zip(names, metrics["confusion_matrix"], strict=True):
        row = metrics["per_class"][name]
        mistakes = {other: n for other, n in zip(names, counts, strict=True) if n and other != name}
        worst = max(mistakes, key=mistakes.__getitem__, default=None)
        scores = [f"{row[key]:.1%}" if row["samples"] else "" for key in columns]
        table.append(
            [name, str(row["samples"]), *scores, f"{worst} ({mistakes[worst]})" if worst else ""]
        )
    print_table(table)

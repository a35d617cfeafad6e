"""Results as text on stdout."""

import json
from collections.abc import Sequence
from typing import Any


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """A Markdown table whose first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def print_metrics(metrics: dict[str, Any]) -> None:
    low, high = metrics["accuracy_interval"]
    print(
        f"Accuracy {metrics['accuracy']:.2%} (95% interval {low:.1%} to {high:.1%}) on "
        f"{metrics['samples']:,} {metrics['split']} samples, "
        f"with {metrics['parameters']:,} parameters\n"
        f"Mean class accuracy {metrics['mean_class_accuracy']:.2%}, macro precision "
        f"{metrics['macro_precision']:.2%}, macro F1 {metrics['macro_f1']:.2%}\n"
    )
    names = list(metrics["per_class"])
    table = [["class", "samples", "precision", "recall", "F1", "most often taken for"]]
    for name, counts in zip(names, metrics["confusion_matrix"], strict=True):
        row = metrics["per_class"][name]
        mistakes = {other: n for other, n in zip(names, counts, strict=True) if n and other != name}
        worst = max(mistakes, key=mistakes.__getitem__, default=None)
        scores = [f"{row[key]:.1%}" for key in ("precision", "recall", "f1")]
        table.append(
            [name, str(row["samples"]), *scores, f"{worst} ({mistakes[worst]})" if worst else ""]
        )
    print_table(table)

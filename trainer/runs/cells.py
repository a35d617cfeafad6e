"""A table's rows as the text of its cells, for every format and for the report."""

from typing import Any

Record = dict[str, Any]
CHANCE = 0.05
TITLES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "class mean",
    "macro_f1": "macro F1",
    "roc_auc": "ROC AUC",
    "mean_iou": "mean IoU",
}


def cells(rows: list[Record]) -> list[list[str]]:
    """A header, then a line for each row. Scores are percentages: the mean and the sample SD."""
    first = rows[0]
    scores = [name for name in TITLES if f"{name}_mean" in first and name != "roc_auc"]
    scores = list(dict.fromkeys([first["score"], *scores]))
    titles = [f"{TITLES[name]}, %" for name in scores]
    lines = [[*first["settings"], "runs", "validation, %", *titles, "against the best"]]
    for row in rows:
        runs = f"{row['runs']}" + f" (+{row['unfinished']} unfinished)" * bool(row["unfinished"])
        figures = [_percent(row[f"{name}_mean"], row[f"{name}_std"]) for name in scores]
        settings = [_setting(value) for value in row["settings"].values()]
        lines.append([*settings, runs, _percent(row["validation"]), *figures, _verdict(row)])
    return lines


def _setting(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={member}" for key, member in value.items()) or "none"
    return "none" if value is None else str(value)


def _percent(mean: float | None, deviation: float | None = None) -> str:
    spread = "" if deviation is None else f" ± {100 * deviation:.2f}"
    return "" if mean is None else f"{100 * mean:.2f}{spread}"


def _verdict(row: Record) -> str:
    mismatch = "".join(f"; mismatch: {words}" for words in row["mismatch"])
    if row["margin"] is None:
        return "best on validation" * row["best"] + mismatch
    gap, p = f"{100 * row['margin']:+.2f}", row["p_value"]
    if p is None:
        return f"{gap}, untested: one run, on other samples{mismatch}"
    verdict = "may be chance" if p >= CHANCE else "unlikely to be chance"
    return f"{gap}, {verdict} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'}){mismatch}"

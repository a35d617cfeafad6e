"""A run's scores and history, as the page's tables and charts take them."""

from collections.abc import Iterable, Sequence

from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.engine.schedule import best_row
from hiergraph.trainer.runs.run import Run

_SPELLINGS = {"f1": "F1", "iou": "IoU", "roc": "ROC", "auc": "AUC"}


def heading(score: str, regions: bool = False) -> str:
    if regions and score == "accuracy":
        return "pixel accuracy"
    return " ".join(_SPELLINGS.get(word, word) for word in score.split("_"))


class Result:
    def __init__(self, name: str, run: Run, outcome: Outcome) -> None:
        self.name, self.run, self.metrics = name, run, outcome.metrics()
        self.regions = run.task.name == "regions"
        self.history, config = run.history(), run.config
        self.kept = run.card.get("best_epoch") or best_row(config, self.history)["epoch"]
        chooser = config.select_by.removeprefix("val_")
        self.curves = list(dict.fromkeys(["loss", "accuracy", run.task.headline, chooser]))
        self.rule = f"the {'lowest' if chooser == 'loss' else 'highest'} validation "
        self.rule += heading(chooser, self.regions)
        # Format 1 has only the loss that was minimised, and times start-up with the training.
        is_plain = not (config.label_smoothing or config.class_balance)
        self._plain = "train_loss" if is_plain and not self.regions else "train_plain_loss"
        self.has_plain_loss = all(self._plain in row for row in self.history)
        self.has_startup = all("startup_seconds" in row for row in self.history)

    def row(self) -> dict[str, str]:
        """Its cells in the table of results, by their headings."""
        first, *others = self.run.task.scores
        beside = "ceiling_mean_iou" if self.regions else "accuracy_interval"
        cells = {"run": self.name + ("" if self.run.card.get("finished") else " (unfinished)")}
        for score in (first, beside, *others, "macro_precision"):
            cells[heading(score, self.regions)] = _percent(self.metrics[score])
        minutes = sum(row["train_seconds"] for row in self.history) / 60
        startup = sum(row.get("startup_seconds", 0) for row in self.history)
        return cells | {
            "parameters": f"{self.metrics['parameters']:,}",
            "kept epoch": f"{self.kept} of {len(self.history)}",
            "minutes": f"{'' if self.has_startup else '≤ '}{minutes:.2f}",
            "start-up, s": f"{startup:.1f}" if self.has_startup else "",
        }

    def settings(self) -> Record:
        built = {f"store.{key}": value for key, value in self.run.data["settings"].items()}
        return self.run.config.flat() | built | self.run.card["hardware"]

    def for_page(self, classes: list[str], curves: Iterable[str]) -> Record:
        def column(key: str) -> list[float | None]:
            return [row.get(key) for row in self.history]

        def by_class(measure: str) -> list[float | None]:
            rows = (self.metrics["per_class"].get(name) for name in classes)
            return [round(row[measure], 6) if row and row["samples"] else None for row in rows]

        measures = ["iou"] * self.regions + ["recall", "precision", "f1"]
        return {
            "name": self.name,
            "accuracy": self.metrics["accuracy"],
            "interval": self.metrics.get("accuracy_interval"),
            "epochs": column("epoch"),
            "kept": self.kept,
            "curves": {
                s: [column(self._plain if s == "loss" else f"train_{s}"), column(f"val_{s}")]
                for s in curves
            },
            "perClass": {heading(measure): by_class(measure) for measure in measures},
        }


def results_table(results: Sequence[Result]) -> list[list[str]]:
    rows = [result.row() for result in results]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def settings_table(results: Sequence[Result]) -> list[list[str]]:
    each = [result.settings() for result in results]
    keys = dict.fromkeys(key for own in each for key, value in own.items() if value is not None)
    rows = [[key, *("" if own.get(key) is None else str(own[key]) for own in each)] for key in keys]
    return [["setting", *(result.name for result in results)], *rows]


def _percent(share: float | list[float] | None) -> str:
    if isinstance(share, list):
        return " to ".join(map(_percent, share))
    return "" if share is None else f"{100 * share:.2f}"

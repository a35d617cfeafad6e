"""Which samples stand for each of a run's confusions, and which of them the page has room for."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array

from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.engine.inference import Outcome

LEADING_PAIRS = 10
EXAMPLES = 27
GALLERY = 9


class Predictions:
    """A run's work on a split, with the classes numbered as the page has them.

    Each entry puts a `sample` in a `cell` of the confusion matrix, with a `weight`. A labelled
    sample has one entry, weighed by confidence; an image has one for each cell with its pixels.
    """

    def __init__(self, outcome: Outcome, classes: list[str]) -> None:
        numbers = {name: number for number, name in enumerate(classes)}
        numbering = np.array([numbers[name] for name in outcome.classes])
        self.classes, self.outcome = len(classes), outcome
        self.regions = regions = outcome.task.name == "regions"
        self.said = numbering[outcome.logits.argmax(1)]
        if regions:
            self._enter_pixels(numbering)
        else:
            self._enter_samples(numbering[outcome.labels])
        self.counts = np.bincount(self.cell, self.weight if regions else None).astype(np.int64)
        found = np.flatnonzero(self.counts)
        self.ranked = found[np.argsort(-self.counts[found], kind="stable")]
        self.turn = _turns(self.cell, self.weight)

    def _enter_samples(self, labels: np.ndarray) -> None:
        self.score = self.weight = self.outcome.probabilities().max(1)
        self.sample, self.cell = np.arange(len(labels)), labels * self.classes + self.said
        self.galleries = {}
        for kind, wanted in (("right", labels == self.said), ("wrong", labels != self.said)):
            score = self.score[wanted]
            order = np.lexsort([-score, _turns(labels[wanted], score)])
            self.galleries[kind] = self.sample[wanted][order[: 2 * GALLERY]]

    def _enter_pixels(self, numbering: np.ndarray) -> None:
        counts = self.outcome.truth
        leaf, truth = counts.nonzero()
        image = np.searchsorted(self.outcome.ptr, leaf, side="right") - 1
        cell = numbering[truth] * self.classes + self.said[leaf]
        entries = coo_array((counts[leaf, truth].astype(np.int64), (image, cell)))
        entries.sum_duplicates()
        self.sample, self.cell, self.weight = entries.row, entries.col, entries.data
        self.score = self.outcome.task.sample_scores(self.outcome)
        labelled = np.unique(self.sample)
        order = labelled[np.argsort(self.score[labelled], kind="stable")]
        self.galleries = {"right": order[::-1][:4], "wrong": order[:4]}

    def urgency(self) -> np.ndarray:
        """Lowest first: the leading pairs, which take turns, then the galleries, then the map.
        After those, all cells take turns."""
        urgency = np.full(len(self.score), np.inf)
        np.minimum.at(urgency, self.sample, 2 + self.turn)
        if not self.regions:
            urgency[self.outcome.embedded] = 1
        confused = self.ranked[np.not_equal(*np.divmod(self.ranked, self.classes))]
        leading = np.isin(self.cell, confused[:LEADING_PAIRS])
        leading &= self.turn < (1 if self.regions else GALLERY)
        urgency[np.concatenate(list(self.galleries.values()))] = 0
        urgency[self.sample[leading]] = self.turn[leading] - GALLERY
        return urgency

    def for_page(self, listed: np.ndarray) -> Record:
        """Samples go by their place among those that are `listed`."""
        place = np.full(len(self.score), -1)
        place[listed] = np.arange(len(listed))
        order = np.argsort(self.turn, kind="stable")
        order = order[place[self.sample[order]] >= 0]
        examples = defaultdict(list)
        for cell, at in zip(self.cell[order], place[self.sample[order]].tolist(), strict=True):
            examples[cell].append(at)
        most = 4 if self.regions else EXAMPLES
        return {
            "cells": [
                [*divmod(cell, self.classes), int(self.counts[cell]), examples[cell][:most]]
                for cell in self.ranked.tolist()
            ],
            "score": self.score[listed].astype(float).round(3).tolist(),
            "said": [] if self.regions else self.said[listed].tolist(),
            **{
                kind: [at for at in place[chosen].tolist() if at >= 0]
                for kind, chosen in self.galleries.items()
            },
        }


def most_urgent(runs: Sequence[Predictions], count: int) -> np.ndarray:
    """The `count` samples that the runs need most, in that order."""
    return np.argsort(np.min([run.urgency() for run in runs], axis=0), kind="stable")[:count]


def _turns(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each item's rank in its group, from 0 for the heaviest."""
    order = np.lexsort([-weights, groups])
    turns = np.empty(len(order), np.int64)
    turns[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return turns

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch.nn.functional import cross_entropy

from hiergraph.trainer import Config
from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.engine.tasks import RegionTask, Task

CONFIG = Config(model="", optimizer="sgd", lr=1, schedule="linear", epochs=1, label_smoothing=0.2)
LOGITS = torch.arange(9.0).view(3, 3).sin()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 1, 1]),
        ({"class_balance": 0.5}, [5 / 6, 5 / 6, 5 / 3]),
        ({"class_weights": [1, 9, 6]}, [0.5, 0.5, 3]),
    ],
)
def test_class_weights(settings, expected):
    """Classes of 4, 0 and 1 samples, so that an empty class is also seen to do no harm."""
    store = SimpleNamespace(classes="abc", column=lambda *_: np.array([0, 0, 0, 0, 2]))
    weights, y = Task().class_weights(store, replace(CONFIG, **settings)), torch.tensor([0, 0, 2])
    each = cross_entropy(LOGITS, y, reduction="none", label_smoothing=0.2)
    loss = Task().loss(LOGITS, SimpleNamespace(y=y), weights, CONFIG)
    torch.testing.assert_close(loss, (each * torch.tensor(expected)).mean())


def test_padding_counts_for_nothing():
    task, y = Task(), torch.tensor([0, 2, -100])
    losses = [
        task.loss(LOGITS[:n], SimpleNamespace(y=y[:n]), torch.ones(3), CONFIG) for n in (2, 3)
    ]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(task.totals(LOGITS, y), task.totals(LOGITS[:2], y[:2]))


def test_the_region_loss_is_that_of_the_pixels_and_the_inner_regions():
    counts = torch.tensor([[3, 1, 0], [0, 0, 2], [3, 1, 2]])
    batch = SimpleNamespace(counts=counts, level=torch.tensor([0, 0, 1]))
    pixels = torch.tensor([0, 0, 0, 1, 2, 2])
    on_leaves = cross_entropy(LOGITS[[0, 0, 0, 0, 1, 1]], pixels, label_smoothing=0.2)
    on_root = cross_entropy(LOGITS[[2] * 6], pixels, label_smoothing=0.2)
    loss = RegionTask().loss(LOGITS, batch, torch.ones(3), replace(CONFIG, inner_weight=0.5))
    torch.testing.assert_close(loss, on_leaves + 0.5 * on_root)


@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")
@given(st.lists(st.integers(0, 3), min_size=1), st.integers(0, 9))
def test_scores_are_those_of_the_samples(labels, seed):
    logits = np.random.default_rng(seed).normal(size=(len(labels), 4))
    outcome = Outcome(Task(), list("abcd"), logits, np.array(labels), np.ones(len(labels), int))
    ours, pair = outcome.metrics(), (labels, logits.argmax(1))
    precision, _, f1, _ = metrics.precision_recall_fscore_support(
        *pair, average="macro", zero_division=0
    )
    assert (ours["macro_precision"], ours["macro_f1"]) == pytest.approx((precision, f1))
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert ours["mean_class_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert ours["confusion_matrix"] == metrics.confusion_matrix(*pair, labels=range(4)).tolist()
    assert (ours["roc_auc"] is None) == (len(set(labels)) == 1)


def test_the_interval_and_the_area_under_the_curve():
    logits = np.array([[0, -2.0], [0, 1], [0, 0.5], [0, 3]])
    ours = Outcome(Task(), ["a", "b"], logits, np.array([0, 0, 1, 1]), np.ones(4, int)).metrics()
    assert ours["roc_auc"] == 0.75
    assert ours["accuracy_interval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)


def test_region_scores_are_those_of_the_pixels():
    counts, logits = np.array([[3, 1, 0], [0, 4, 0], [1, 1, 0]]), np.eye(3)[[0, 0, 1]]
    outcome = Outcome(RegionTask(), list("abc"), logits, counts, np.array([2, 1]))
    ours = outcome.metrics()
    assert [row["iou"] for row in ours["per_class"].values()] == pytest.approx([3 / 9, 1 / 7, 0])
    assert (ours["mean_iou"], ours["accuracy"]) == pytest.approx(((3 / 9 + 1 / 7) / 2, 0.4))
    assert ours["ceiling_mean_iou"] == pytest.approx(4 / 6)
    assert RegionTask().sample_scores(outcome).tolist() == [3 / 8, 1 / 2]

"""Whether the gap between two groups of runs may be chance."""

import warnings
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.runs.run import Run

Group = list[tuple[Run, Outcome]]
Test = tuple[float | None, str | None]


def may_be_chance(first: Group, second: Group, score: str) -> Test:
    """A two-sided p-value and its test's name, or None where no test applies.

    A gap can come from the luck of the runs, or from that of the samples that they are scored on.
    Where both can be tested, it has to pass both, so the larger p-value counts.
    """
    with warnings.catch_warnings(action="ignore"):  # SciPy's, of groups with no spread
        tests = [_over_runs(first, second, score), _over_samples(first, second)]
    found = [(1.0 if np.isnan(p) else float(p), name) for p, name in tests if p is not None]
    return max(found, default=(None, None))


def _over_runs(first: Group, second: Group, score: str) -> Test:
    from scipy import stats

    if min(len(first), len(second)) < 2:
        return None, None
    ours, theirs = (
        _means([(run.data["settings"].get("fold"), o.metrics()[score]) for run, o in group])
        for group in (first, second)
    )
    if len(ours) > 1 and ours.keys() == theirs.keys():
        paired = stats.ttest_rel(list(ours.values()), [theirs[fold] for fold in ours])
        return paired.pvalue, "paired t-test over folds"
    scores = ([outcome.metrics()[score] for _, outcome in group] for group in (first, second))
    return stats.ttest_ind(*scores, equal_var=False).pvalue, "Welch's t-test over runs"


def _over_samples(first: Group, second: Group) -> Test:
    from scipy import stats

    ours, theirs = (
        _means([pair for _, outcome in group for pair in _by_sample(outcome)])
        for group in (first, second)
    )
    if ours.keys() != theirs.keys():
        return None, None
    gaps = np.array([ours[name] - theirs[name] for name in ours])
    if np.isin(gaps, (-1, 0, 1)).all():
        wins, differing = int((gaps > 0).sum()), int((gaps != 0).sum())
        return stats.binomtest(wins, differing).pvalue if differing else 1.0, "McNemar's exact test"
    return stats.ttest_1samp(gaps, 0).pvalue, "paired t-test over samples"


def _by_sample(outcome: Outcome) -> Iterable[tuple[object, float]]:
    samples = zip(outcome.names, outcome.files, strict=True)
    return zip(samples, outcome.task.sample_scores(outcome), strict=True)


def _means(pairs: list[tuple[object, float]]) -> dict[object, float]:
    values = defaultdict(list)
    for key, value in pairs:
        values[key].append(value)
    return {key: sum(found) / len(found) for key, found in values.items()}

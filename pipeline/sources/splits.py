"""Dealing samples into splits. `RandomState` never changes its stream.

What is drawn is a unit: a sample with its copies and its group. Where every unit is one sample,
the draws are those that published figures rest on, so they must not change.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.sources import copies
from hiergraph.pipeline.sources.classes import classes_lacking
from hiergraph.pipeline.sources.samples import LEFT_OUT, TEST, TRAIN, VAL, Samples, some_of

MISSING_PERCENT = {TEST: 15, VAL: 10}

Quotas = Callable[[int], dict[int, int]]
"""From the size of a class, to how many of it go to each split."""


def deal(samples: Samples, same: copies.SameContent | None = None) -> Samples:
    """Keep the source's own splits, take their copies out of the others, and draw the rest."""
    table, notes = samples.table.copy(), []
    splits = table["split"]
    splits[:] = np.array(samples.file_splits)[table["file"]]
    if samples.options.split == "stratified":
        notes += ["The source's own splits were pooled."] * bool(splits.any())
        splits[:], table["index"] = TRAIN, np.arange(len(table))
    alone = units = groups = firsts = np.arange(len(table))
    if not samples.keeps_published_splits:
        firsts, groups = copies.originals(samples, same or {}), copies.group_firsts(samples)
        notes += _leave_out_copies(splits, firsts)
        _check_training(samples, splits, "once the copies of test and val samples are left out")
        units = copies.join(np.where(splits == TRAIN, firsts, alone), groups)
    given = [split for split in (TEST, VAL) if split in splits]
    notes[:0] = [f"The {SPLITS[split]} split is the source's own." for split in given]
    if given and (torn := _groups_named(samples, np.less(*copies.span(groups, splits)))):
        notes.append(
            f"The subfolders {torn} are in more than one of the source's own splits. If each is "
            "one patient or video, scores will be too high: --split stratified draws them afresh."
        )
    if len(given) == 2 and not (samples.options.fold or samples.options.shares):
        return replace(samples, table=table, notes=tuple(notes))

    pool = splits == TRAIN
    has_groups = len(np.unique(groups[pool])) < pool.sum()
    notes += _draw(samples, table, units, given, has_groups)
    if has_groups:
        count = len(np.unique(groups[pool]))
        notes.append(f"The files in each of {count:,} groups share a split.")
    if count := int(pool.sum()) - len(np.unique(firsts[pool])):
        notes.append(f"{count:,} samples are copies of others, and share their split.")
    objection = _too_few(splits, units[pool], has_groups) if has_groups or count else None
    if objection and has_groups:
        seen = f"The classes are {some_of(samples.classes)}, and the groups "
        raise HiergraphError(f"{objection} {seen}{_groups_named(samples, pool)}.")
    if has_groups or count or samples.options.fold:
        _check_training(samples, splits, "once the other splits have been drawn")
    return replace(samples, table=table, notes=tuple(notes), objection=objection)


def _groups_named(samples: Samples, chosen: np.ndarray) -> str:
    files = samples.table["file"][chosen].tolist()
    return some_of(sorted({samples.file_groups[file] for file in files} - {""}))


def _leave_out_copies(splits: np.ndarray, firsts: np.ndarray) -> Iterator[str]:
    latest = copies.span(firsts, splits)[1]
    for given, others in ((TEST, "train and val"), (VAL, "train")):
        if (leaving := (latest == given) & (splits < given)).any():
            splits[leaving] = LEFT_OUT
            yield f"{leaving.sum():,} copies of {SPLITS[given]} samples were left out of {others}."


def _draw(
    samples: Samples, table: np.ndarray, units: np.ndarray, given: list[int], has_groups: bool
) -> Iterator[str]:
    """Move training samples into the splits that are missing, and say how."""
    options, shares = samples.options, samples.options.percentages
    _check_request(samples, given)
    each = "the images" if samples.masks else "each class"
    if options.fold:
        fold, folds = options.fold_numbers
        _draw_fold(table, units, fold, folds, has_groups)
        yield f"The test split is fold {options.fold}, stratified with a fixed seed."
    if shares:
        asked = {split: shares[split] for split in (TEST, VAL) if split < len(shares)}
        _draw_quotas(table, units, lambda n: {s: max(round(n * asked[s] / 100), 1) for s in asked})
        for split, percent in asked.items():
            yield f"The {SPLITS[split]} split is a seeded draw of {percent}% of {each}."
    elif options.split == "stratified" and not options.fold:
        _draw_quotas(table, units, _study_quotas, step=-1)
        yield f"A seeded draw gave 80% of {each} to train, 5% to val and the rest to test."
    elif samples.keeps_published_splits and str(samples.benchmark).startswith("cifar"):
        training = np.flatnonzero(table["split"] == TRAIN)
        count = max(len(training) // 10, len(training) > 1)
        table["split"][np.random.RandomState(1).permutation(training)[:count]] = VAL
        yield "The val split is a tenth of the training images, drawn as HGCIC's authors did."
    else:
        for split, percent in MISSING_PERCENT.items():
            if split not in given and not (split == TEST and options.fold):
                _draw_quotas(table, units, _at_least_one(split, percent / 100))
                rest = " outside the test split" * (split == VAL)
                rest += " outside the val split" * (VAL in given)
                yield f"The {SPLITS[split]} split is a seeded draw of {percent}% of {each}{rest}."


def _check_request(samples: Samples, given: list[int]) -> None:
    options, shares = samples.options, samples.options.percentages
    if clash := [split for split in given if options.fold or split < len(shares)]:
        raise HiergraphError(
            f"The source has its own {' and '.join(SPLITS[split] for split in sorted(clash))} "
            f"split, which {'--fold' if options.fold else '--shares'} would draw afresh. "
            "To pool its splits first, add --split stratified."
        )
    if shares and (len(shares) == 2) != bool(options.fold or TEST in given):
        raise HiergraphError(
            "--shares takes train/val, as in 80/20, where the test split is a fold or the "
            "source's own, and otherwise train/val/test, as in 60/20/20."
        )


def _at_least_one(split: int, share: float) -> Quotas:
    return lambda size: {split: max(int(share * size), 1)}


def _study_quotas(size: int) -> dict[int, int]:
    """The DGCNN study's: 80% for training, 5% for validation and the rest for testing."""
    train, val = max(int(0.8 * size), 1), int(0.05 * size)
    if val == 0 and train > 1:  # a small class still needs a validation sample
        train, val = train - 1, 1
    return {TEST: size - train - val, VAL: val}


def _training_units(table: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, ...]:
    """The training samples' positions and units; and each unit's size and rarest class."""
    pool = np.flatnonzero(table["split"] == TRAIN)
    _, unit_of, sizes = np.unique(units[pool], return_inverse=True, return_counts=True)
    labels = table["label"][pool]
    by_rarity = np.argsort(np.bincount(labels), kind="stable")
    rarest = np.full(len(sizes), len(by_rarity))
    np.minimum.at(rarest, unit_of, np.argsort(by_rarity)[labels])
    return pool, unit_of, sizes, by_rarity[rarest]


def _draw_quotas(table: np.ndarray, units: np.ndarray, quotas: Quotas, step: int = 1) -> None:
    pool, unit_of, sizes, labels = _training_units(table, units)
    splits, by_class = np.full(len(sizes), TRAIN), np.argsort(labels, kind="stable")
    boundaries = np.flatnonzero(np.diff(labels[by_class])) + 1
    for seed, members in enumerate(np.split(by_class, boundaries)):
        members = np.random.RandomState(seed).permutation(members)[::step]
        for split, quota in quotas(int(sizes[members].sum())).items():
            splits[members[_fill(sizes[members].tolist(), quota)]] = split
            members = members[splits[members] == TRAIN]
    table["split"][pool] = splits[unit_of]


def _fill(sizes: list[int], quota: int) -> list[int]:
    """The first units that bring the total nearer to the quota. One is always left for training."""
    if quota == 0 or len(sizes) < 2:
        return []
    taken: list[int] = []
    for unit, size in enumerate(sizes):
        if quota <= 0 or len(taken) == len(sizes) - 1:
            break
        if size < 2 * quota:
            taken.append(unit)
            quota -= size
    return taken or [sizes.index(min(sizes))]


def _draw_fold(
    table: np.ndarray, units: np.ndarray, fold: int, folds: int, has_groups: bool
) -> None:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    pool, unit_of, sizes, labels = _training_units(table, units)
    if (len(sizes) if has_groups else np.bincount(labels).max()) < folds:
        raise HiergraphError(
            f"There are too few {'groups' if has_groups else 'samples of each class'} for "
            f"{folds} folds. Ask for fewer."
        )
    with warnings.catch_warnings(action="ignore"):  # of small classes, which the build names
        if has_groups:
            splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=0)
            tested = list(splitter.split(pool, table["label"][pool], unit_of))[fold - 1][1]
        else:  # far quicker, and nearly every unit is one sample
            splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
            tested = np.isin(unit_of, list(splitter.split(labels, labels))[fold - 1][1])
    table["split"][pool[tested]] = TEST


def _check_training(samples: Samples, splits: np.ndarray, when: str) -> None:
    given = np.array(samples.file_splits)[samples.table["file"]]
    lacking = classes_lacking(samples, splits == TRAIN, among=given == TRAIN)
    if lacking or TRAIN not in splits:
        emptied = f" of the classes {lacking}" if lacking else ""
        raise HiergraphError(
            f"There are no training samples{emptied} {when}. Add more, that differ from the rest."
        )


def _too_few(splits: np.ndarray, units: np.ndarray, has_groups: bool) -> str | None:
    if not (empty := [name for split, name in enumerate(SPLITS) if split not in splits]):
        return None
    start = f"to split: {len(np.unique(units)):,} leave nothing for {' and '.join(empty)}."
    if not has_groups:
        return f"There are too few different samples {start} Add some that are not copies."
    return (
        f"There are too few groups {start} A subfolder of a class is one group, and shares a "
        "split. Give each class three, or give your own val and test splits. If the subfolders "
        "are not patients, videos or the like, pass --no-groups."
    )

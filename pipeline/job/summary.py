"""What a build has found out about its samples, for the user and for the manifest."""

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.job.encoding import Encoded
from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.sources import copies
from hiergraph.pipeline.sources.classes import classes_lacking
from hiergraph.pipeline.sources.samples import LEFT_OUT, TEST, TRAIN, VAL, Samples
from hiergraph.pipeline.store.layout import FEW_VALIDATION_SAMPLES, Record


def check_readable(samples: Samples, encoded: Encoded) -> None:
    """Unreadable files stop a build, unless they may be skipped and leave every class a sample."""
    if not encoded.unreadable:
        return
    training = samples.table["split"] == TRAIN
    lacking = classes_lacking(samples, training & encoded.is_stored, among=training)
    if samples.options.skip_bad and not lacking and (training & encoded.is_stored).any():
        return
    by_reason: dict[str, list[str]] = {}
    for name, why in sorted(encoded.unreadable.items()):
        by_reason.setdefault(why, []).append(name)
    lines = "".join(f"\n  {', '.join(names)}: {why}" for why, names in by_reason.items())
    remedy = "Fix or remove them and run again, or pass --skip-bad."
    if samples.options.skip_bad:
        emptied = f" of the classes {lacking}" if lacking else ""
        remedy = f"Skipping them would leave no training samples{emptied}. Fix them and run again."
    raise HiergraphError(
        f"Cannot read {len(encoded.unreadable):,} of the source's files:{lines}\n"
        f"{remedy} Finished work is kept."
    )


def overlap(samples: Samples, encoded: Encoded) -> dict[str, int]:
    """How many val and test samples have a copy in an earlier split."""
    splits = samples.table["split"]
    earliest, _ = copies.span(copies.first_alike(encoded.contents), splits)
    return {SPLITS[s]: int(((splits == s) & (earliest < s)).sum()) for s in (VAL, TEST)}


def describe_splits(samples: Samples, encoded: Encoded) -> Record:
    splits, notes = samples.table["split"], list(samples.notes)
    shared = overlap(samples, encoded)
    if any(shared.values()):
        notes.append(
            f"These published splits overlap, and are kept so: {shared['test']:,} test samples "
            f"have a copy in train or val, and {shared['val']:,} val samples one in train."
        )
    else:
        notes.append("No sample has a copy in another split.")
    for split in (VAL, TEST):
        if lacking := classes_lacking(samples, (splits == split) & encoded.is_stored):
            notes.append(f"The {SPLITS[split]} split has no samples of the classes {lacking}.")
    if (count := int(((splits == VAL) & encoded.is_stored).sum())) < 2:
        notes.append(f"The store has {count} in its val split, {FEW_VALIDATION_SAMPLES}")
    left_out = samples.take(np.flatnonzero(splits == LEFT_OUT)).names()
    return {
        "benchmark": samples.benchmark,
        "split_notes": notes,
        "overlap": shared,
        "left_out": dict.fromkeys(left_out, "it is a copy of a test or val sample"),
        "skipped": dict(sorted((samples.skipped | encoded.unreadable).items())),
    }

"""What a user may say about a source: which samples to take, their labels and their splits."""

import os
import re
from dataclasses import dataclass
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_choice, check_range

MAX_FOLDS = 1000


@dataclass(frozen=True)
class SourceOptions:
    limit: int | None = None
    split: str | None = None
    """With "official" the source's own splits are kept, and with "stratified" they are pooled."""
    labels: str | os.PathLike[str] | None = None
    """A table with the columns file and label, and perhaps split and group."""
    masks: str | os.PathLike[str] | None = None
    """A folder that mirrors the source, with a mask for each image."""
    fold: str | None = None
    """As in "2/5", where the test split is the second of five folds."""
    shares: str | None = None
    """Percentages for train, val and test, as in "60/20/20"; or for train and val alone."""
    groups: bool = True
    """Whether a subfolder's files, or a table's group, must share a split."""
    variant: str | None = None
    """Which version to take, where HDF5 files hold several of the same objects."""
    skip_bad: bool = False

    def __post_init__(self) -> None:
        check_range("limit", self.limit, 1)
        check_choice("split", self.split or "official", ("stratified", "official"))
        if self.labels and self.masks:
            raise HiergraphError("Give --labels or --masks, not both.")
        if self.fold is not None:
            fold = _numbers(self.fold)
            if len(fold) != 2 or not (1 <= fold[0] <= fold[1] and 2 <= fold[1] <= MAX_FOLDS):
                raise HiergraphError(
                    f"--fold takes I/K, with K from 2 to {MAX_FOLDS:,} and I from 1 to K, as in "
                    f"1/5. {self.fold!r} is not that."
                )
            object.__setattr__(self, "fold", "/".join(map(str, fold)))
        if self.shares is not None:
            shares = _numbers(self.shares)
            if len(shares) not in (2, 3) or sum(shares) != 100 or 0 in shares:
                raise HiergraphError(
                    "--shares takes whole percentages above 0 that add up to 100, for "
                    f"train/val/test or train/val, as in 60/20/20. {self.shares!r} is not that."
                )
            object.__setattr__(self, "shares", "/".join(map(str, shares)))

    @property
    def fold_numbers(self) -> list[int]:
        return _numbers(self.fold or "")

    @property
    def percentages(self) -> list[int]:
        return _numbers(self.shares or "")

    def settings(self) -> dict[str, Any]:
        """As a manifest records them. Paths are left out, so that a source can be moved."""
        return {
            "limit": self.limit,
            "split": self.split or "official",
            "labels": True if self.labels else None,
            "fold": self.fold,
            "shares": self.shares,
            "groups": None if self.groups else False,
            "variant": self.variant,
        }


def _numbers(text: str) -> list[int]:
    pieces = [piece.strip() for piece in re.split("[/,:]", text)]
    return [int(piece) for piece in pieces] if all(map(str.isdecimal, pieces)) else []

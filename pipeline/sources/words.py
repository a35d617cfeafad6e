"""What the names of folders, files and arrays say about their content."""

import re
from collections.abc import Iterable

from hiergraph.pipeline.sources.samples import TEST, TRAIN, VAL

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trn"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "dev"), VAL),
    **dict.fromkeys(("test", "tests", "testing", "tst", "holdout"), TEST),
}
IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "photos", "pictures", "pics", "frames"})
MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "gt", "groundtruth", "segmentation", "segmentations"}
    | {"ann", "annot", "annotation", "annotations"}
)
# Words that could name any folder of samples, and so name no class or patient.
PLAIN_WORDS = IMAGE_WORDS | {
    *("all", "data", "dataset", "dir", "files", "folder", "raw", "samples", "set", "split"),
    *("clouds", "meshes", "models", "points", "shapes", "jpeg", "jpg", "png"),
}
# What samples come from, and what they are filed in. Neither is a class.
GROUP_WORDS = frozenset({"patient", "subject", "participant", "speaker", "writer", "video"})
BATCH_WORDS = frozenset({"fold", "split", "batch", "part", "session", "site"})
# These may name a split, but too doubtfully to say which.
SPLIT_HINTS = frozenset(
    {"learn", "learning", "fit", "tr", "te", "ts", "va", "eval", "evaluation", "seen", "unseen"}
    | {"public", "private", "gallery", "query", "internal", "external", "development", "set"}
    | {"apprentissage", "entrenamiento", "prueba", "treino", "treinamento", "teste"}
)

_Reading = tuple[int | None, tuple[str, ...]]
"""The split that a name mentions, and its other words."""


def _any_of(choices: Iterable[str]) -> str:
    return "|".join(sorted(choices, key=len, reverse=True))


_GLUED = re.compile(f"({_any_of(SPLIT_WORDS)})({_any_of(PLAIN_WORDS | MASK_WORDS)})")
_HELD_OUT = re.compile(r"h[eo]ld[-_ ]?out", re.IGNORECASE)
_EVAL = re.compile(r"eval(uation)?", re.IGNORECASE)
_TRAINVAL = re.compile(r"train[-_ +]?val(id(ation)?)?", re.IGNORECASE)
_WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")


def words(name: str) -> list[str]:
    """In lower case. `TrainSet2`, `train_set 2` and `trainset2` have the same three."""
    found: list[str] = []
    for word in map(str.casefold, _WORD.findall(_HELD_OUT.sub("_holdout_", name))):
        found += glued.groups() if (glued := _GLUED.fullmatch(word)) else [word]
    return found


def is_plain(name: str) -> bool:
    return bool(found := words(name)) and PLAIN_WORDS.issuperset(found)


def split_named(name: str) -> int | None:
    """The split of a name that says nothing else, such as `val`, `test2017` or `Training Data`."""
    split, rest = _split_and_rest(name)
    return None if rest else split


def split_folders(names: Iterable[str]) -> dict[str, int]:
    """The splits among neighbours. `seg_train` is one beside `seg_test`; `test_tube` is none."""
    parsed = {name: _split_and_rest(name) for name in names}
    seen = set(parsed.values())
    for name in [name for name, (split, _) in parsed.items() if split is None]:
        parsed[name] = _split_by_neighbours(name, seen)
    seen = set(parsed.values())
    return {
        name: split
        for name, (split, rest) in parsed.items()
        if split is not None
        and (not rest or any((other, rest) in seen for other in {TRAIN, VAL, TEST} - {split}))
    }


def _split_by_neighbours(name: str, seen: set[_Reading]) -> _Reading:
    """`trainval` beside `test` is train. `eval` beside `train` is test, or val if there is one."""
    split, rest = _split_and_rest(_TRAINVAL.sub("_train_", name))
    if split == TRAIN and (TEST, rest) in seen and seen.isdisjoint({(TRAIN, rest), (VAL, rest)}):
        return TRAIN, rest
    split, rest = _split_and_rest(_EVAL.sub("_test_", name))
    if split == TEST and (TRAIN, rest) in seen:
        return (VAL if (TEST, rest) in seen else TEST), rest
    return None, ()


def _split_and_rest(name: str) -> _Reading:
    found = words(name)
    splits = {SPLIT_WORDS[word] for word in found if word in SPLIT_WORDS}
    rest = (w for w in found if not (w in SPLIT_WORDS or w in PLAIN_WORDS or w.isdecimal()))
    return (splits.pop() if len(splits) == 1 else None), tuple(rest)

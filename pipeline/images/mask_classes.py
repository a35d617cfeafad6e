"""Finding the classes in a set of masks, with the help of `--ignore` and `--classes`."""

import colorsys
import csv
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.masks import GREY, IGNORED, Coding, Mask, MaskFormat, spell

MAX_MASK_CLASSES = 2000
_VOID = 255
_GAP = r"[\s,;:=]+"
_VALUE = rf"(?P<value>#[0-9a-fA-F]{{6}}|\d+{_GAP}\d+{_GAP}\d+|-?\d+)"
_VALUE_AND_NAME = re.compile(rf"{_VALUE}{_GAP}(?P<name>.+)")
_NAME_COLUMNS = ("name", "class_name", "class", "label")
_VALUE_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"), ("id",), ("value",), ("index",))
_MOST_TITLE_LINES = 10


class _Seen(NamedTuple):
    """What one mask holds."""

    kind: str
    numbers: tuple[int, ...]
    colours: tuple[int, ...]


def find_classes(
    masks: Sequence[Path], ignore: Sequence[str] | None, lines: Sequence[str] | None
) -> tuple[MaskFormat, list[str]]:
    """Read every mask. Returns their format, and what the user should be told of it."""
    seen = _read_all(masks)
    coding = _coding_of(seen)
    found = sorted({value for mask in seen for value in _values_of(mask, coding)})
    given = _given_values(lines, coding) if lines else None
    words = [word for word in ignore or () if word.lower() != "none"]
    if coding == "colour" and len(words) == 3 and all(map(str.isdecimal, words)):
        words = [" ".join(words)]  # R,G,B
    ignored = {value for word in words if (value := _parse(word, coding)) is not None}
    notices = []
    if coding == "number":
        void = {value for value in found if value < 0}
        if ignore is None and _ends_in_void(found) and not _names_255(lines or (), found):
            void.add(_VOID)
        if void := void - ignored - set(given or ()):
            ignored |= void
            notices.append(f"Mask pixels of {_list(sorted(void), coding)} are ignored as void.")

    names = given or _name_in_order([v for v in found if v not in ignored], lines, coding, found)
    if unnamed := [value for value in found if value not in names and value not in ignored]:
        raise HiergraphError(
            f"The masks hold {_list(unnamed, coding)}, which --classes does not name. Add a line "
            "for each, or pass them to --ignore."
        )
    if strange := [w for w in words if _parse(w, coding) is None and w not in names.values()]:
        raise HiergraphError(
            f"--ignore {strange[0]} is neither a class nor a value like those in the masks, "
            f"which hold {_list(found, coding)}."
        )
    kept = {v: name for v, name in names.items() if v not in ignored and name not in words}
    label_of = {name: label for label, name in enumerate(dict.fromkeys(kept.values()))}
    if not 2 <= len(label_of) <= MAX_MASK_CLASSES:
        raise HiergraphError(
            f"The masks have {len(label_of):,} classes, and need from 2 to {MAX_MASK_CLASSES:,}. "
            f"They hold {_list(found, coding)}. Check them, and --ignore."
        )
    values = sorted({*names, *ignored})
    labels = [label_of[kept[value]] if value in kept else IGNORED for value in values]
    firsts = [values[labels.index(label)] for label in label_of.values()]
    is_numbered = (
        coding == "number" and firsts != [0, 255] and 0 <= min(firsts) <= max(firsts) < 2**16
    )
    numbers = firsts if is_numbered else list(label_of.values())
    colours = _colours_of(firsts, coding, seen)
    notices.append(f"The masks have {len(firsts):,} classes, of values {_list(firsts, coding)}.")
    return MaskFormat(coding, values, labels, list(label_of), numbers, colours), notices


def _read_all(masks: Sequence[Path]) -> set[_Seen]:
    """Faulty masks are passed over: the build lists them with its other unreadable files."""

    def read(path: Path) -> _Seen | str:
        try:
            mask = Mask(path)
        except HiergraphError as error:
            return str(error)
        if smear := mask.smear():
            return f"The mask {path} is spoilt: {smear}. Export the labels again as PNG."
        kind = "colour" if mask.is_coloured else "plain" if mask.palette is None else "palette"
        return _Seen(kind, tuple(mask.numbers.tolist()), tuple(mask.values("colour").tolist()))

    batches = (masks[start : start + 64] for start in range(0, len(masks), 64))
    with ThreadPoolExecutor(4) as pool:
        results = list(chain.from_iterable(pool.map(lambda paths: [*map(read, paths)], batches)))
    faults = [result for result in results if isinstance(result, str)]
    if 2 * len(faults) > len(masks):
        raise HiergraphError(f"{faults[0]}\n{len(faults):,} of {len(masks):,} masks are unusable.")
    return {result for result in results if isinstance(result, _Seen)}


def _coding_of(seen: set[_Seen]) -> Coding:
    """A palette's places are class numbers, unless only the colours agree from file to file.

    That is so once an optimiser has given each file the shortest palette that serves it.
    """
    palettes = [mask for mask in seen if mask.kind == "palette"]
    pairs = {pair for mask in palettes for pair in zip(mask.numbers, mask.colours, strict=True)}
    places, colours = {place for place, _ in pairs}, {colour for _, colour in pairs}
    levels = {number for mask in seen if mask.kind == "plain" for number in mask.numbers}
    are_telling = all(len(set(mask.colours)) == len(mask.colours) for mask in palettes)
    disagree = len(pairs) > len(places) or any(v * GREY in colours for v in levels - places)
    if any(mask.kind == "colour" for mask in seen) or (are_telling and disagree):
        are_grey = all(colour % GREY == 0 for mask in seen for colour in mask.colours)
        return "grey" if are_grey else "colour"
    return "number"


def _values_of(mask: _Seen, coding: Coding) -> Sequence[int]:
    if coding == "grey":
        return [colour // GREY for colour in mask.colours]
    return mask.numbers if coding == "number" else mask.colours


def _ends_in_void(found: list[int]) -> bool:
    """Whether 255 follows a run of class numbers, as in Pascal VOC, and not other grey levels."""
    return len(found) > 2 and found[-1] == _VOID and found[-2] < min(4 * len(found), _VOID - 1)


def _names_255(lines: Sequence[str], found: list[int]) -> bool:
    """Whether a line is left over for 255, and not for a number that the masks happen to skip."""
    skips_one = found[0] == 0 and found[-2] == len(lines) - 1
    return len(lines) == 256 or (len(lines) == len(found) and not skips_one)


def _parse(word: str, coding: Coding) -> int | None:
    """The mask value that a number, `#rrggbb` or `R G B` stands for."""
    if not re.fullmatch(_VALUE, word):
        return None
    parts = bytes.fromhex(word[1:]) if word[0] == "#" else [*map(int, re.split(_GAP, word))]
    if len(parts) == 1:
        return parts[0] * GREY if coding == "colour" else parts[0]
    colour = parts[0] << 16 | parts[1] << 8 | parts[2]
    return colour if coding == "colour" else None if colour % GREY else colour // GREY


def _given_values(lines: Sequence[str], coding: Coding) -> dict[int, str] | None:
    """Each value's name, if every line has both. Values that share a name become one class."""
    matches = [_VALUE_AND_NAME.fullmatch(line) for line in lines]
    pairs = _from_table(lines, coding) or [
        (m["value"], m["name"]) for m in matches if m and all(matches)
    ]
    names: dict[int, str] = {}
    for text, name in pairs:
        if (value := _parse(text, coding)) is None or value in names:
            raise HiergraphError(
                f"--classes gives {name!r} the value {text!r}. Each must be a different {coding}, "
                "as the masks hold."
            )
        names[value] = name
    return names or None


def _from_table(lines: Sequence[str], coding: Coding) -> list[tuple[str, str]]:
    """Each value and name below a header that has a column of names and one or three of values."""
    for at, line in enumerate(lines):
        rows = csv.reader(lines[at:], delimiter=max(",;\t", key=line.count), skipinitialspace=True)
        header = [cell.strip().lower() for cell in next(csv.reader([line], rows.dialect))]
        named = next((column for column in _NAME_COLUMNS if column in header), None)
        choices = [columns for columns in _VALUE_COLUMNS if {*columns} <= {*header}]
        valued = choices and choices[-1 if coding == "number" else 0]
        if named and valued:
            records = [dict(zip(header, map(str.strip, row), strict=False)) for row in rows][1:]
            return [
                (" ".join(record.get(column, "") for column in valued), record[named])
                for record in records
                if record.get(named)
            ]
        if at == _MOST_TITLE_LINES:
            break
    return []


def _name_in_order(
    values: list[int], lines: Sequence[str] | None, coding: Coding, found: list[int]
) -> dict[int, str]:
    """Line i names the value i or, where that cannot be, the i-th value."""
    if not lines:
        return {value: spell(value, coding) for value in values}
    ((name, times),) = Counter(lines).most_common(1)
    if times > 1:
        raise HiergraphError(f"--classes names {name!r} {times} times. Give each its own name.")
    if coding != "colour" and all(value < len(lines) for value in values):
        return dict(enumerate(lines))
    for candidates in (values, found):
        is_ordered = coding != "colour" or (len(candidates) == 2 and candidates[0] == 0)
        if is_ordered and len(lines) == len(candidates):
            return dict(zip(candidates, lines, strict=True))
    raise HiergraphError(
        f"--classes has {len(lines):,} names, and the masks hold {_list(values, coding)}. Start "
        f"each line with its value, as in `{spell(found[0], coding)} {lines[0]}`, and pass any "
        "value that is no class to --ignore."
    )


def _colours_of(values: list[int], coding: Coding, seen: set[_Seen]) -> list[int]:
    """The masks' own colours where they tell the classes apart, or else well-spread hues."""
    if coding == "colour":
        return values
    if coding == "grey" or values == [0, 255]:
        return [value * GREY for value in values]
    palettes = sorted(mask for mask in seen if mask.kind == "palette")
    own = {n: c for mask in palettes for n, c in zip(mask.numbers, mask.colours, strict=True)}
    if len({own[value] for value in values if value in own}) == len(values):
        return [own[value] for value in values]
    hues = (
        colorsys.hsv_to_rgb(0.618034 * at % 1, 0.7, 1 - at % 3 / 5) for at in range(len(values))
    )
    return [int.from_bytes(bytes(round(255 * part) for part in hue)) for hue in hues]


def _list(values: Sequence[int], coding: Coding) -> str:
    more = f" and {len(values) - 20:,} more" if len(values) > 20 else ""
    return ", ".join(spell(value, coding) for value in values[:20]) + more

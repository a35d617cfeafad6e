"""Which of a file's named columns are positions, normals and colours."""

import re
from collections import defaultdict
from typing import NamedTuple

UNITS = re.compile(r"\s*(?:\([^()]{0,20}\)|\[[^][]{0,20}\])")
_AXES = {"0": "x", "1": "y", "2": "z"}
_SYNONYMS = {"easting": "x", "east": "x", "northing": "y", "north": "y"}
_SYNONYMS |= dict.fromkeys(("elevation", "elev", "height", "altitude", "depth"), "z")
_POSITIONS = re.compile(r"|p|pos.*|point.*|coord.*|loc.*|vertex")
_NORMALS = re.compile(r"n|norm.*")


class Columns(NamedTuple):
    """The places of three columns each, or of none."""

    positions: list[int]
    normals: list[int]
    colours: list[int]


def find_columns(names: list[str]) -> Columns:
    """Reads `x`, `X (m)`, `pos_x`, `x_mm`, `Points:0` and `Easting` alike."""
    names = [UNITS.sub("", name).strip().lower() for name in names]
    vectors: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, name in enumerate(names):
        if split := _split_axis(name):
            vectors[split[0]][split[1]].append(at)
    for at, name in enumerate(names):
        if name in _SYNONYMS:
            vectors[""].setdefault(_SYNONYMS[name], [at])

    def places(stem: str | None) -> list[int]:
        found = [at for axis in "xyz" for at in vectors[stem][axis]] if stem is not None else []
        if len(found) > 3:
            raise ValueError(f"its header repeats a name: {', '.join(names[at] for at in found)}")
        return found

    stems = sorted((stem for stem, axes in vectors.items() if len(axes) == 3), key=len)
    normal = next(filter(_NORMALS.fullmatch, stems), None)
    others = [stem for stem in stems if stem != normal]
    positions = list(filter(_POSITIONS.fullmatch, others))[:1] or others
    if len(positions) > 1:
        raise ValueError(f"its header has x, y and z for {' and '.join(others)}. Keep one of them")
    return Columns(places(next(iter(positions), None)), places(normal), _colours(names))


def _split_axis(name: str) -> tuple[str, str] | None:
    """What a column is a component of, and which one."""
    if match := re.fullmatch(r"([xyz])(?:[\W_]+|(?=coord|pos))(.*)", name):
        return match[2], match[1]
    if match := re.fullmatch(r"(.*)([xyz])(?:[\W_]+[a-z]{1,2})?", name):
        return match[1].rstrip("_-.: "), match[2]
    if match := re.fullmatch(r"(points|normals)[:_]([012])", name):  # as ParaView names them
        return match[1], _AXES[match[2]]
    return None


def _colours(names: list[str]) -> list[int]:
    bare = [re.sub(r"^(diffuse|colou?r)[\W_]*", "", name) for name in names]
    for wanted in (("red", "green", "blue"), ("r", "g", "b"), ("rf", "gf", "bf")):
        if set(wanted) <= set(bare):
            return [bare.index(name) for name in wanted]
    return []

import inspect
import pickle
import subprocess
import sys
from itertools import count

import pytest

from hiergraph.pipeline import HiergraphError, plugins
from hiergraph.pipeline.overrides import split_assignments, typed
from hiergraph.pipeline.registry import Registry, Stage

LAB = """
import numpy as np
import {helper}

GAIN = np.array([2])

def _twice(x):
    return GAIN * x

class Shift:
    def __call__(self, x):
        return x + {helper}.OFFSET

shift = Shift()

def stage(x, power=1):
    return [int(shift(_twice(v))[0]) ** power for v in x]

def unrelated():
    return "cat"
"""
_numbers = count()


def load(folder, old="", new=""):
    """The stage of a fresh copy of LAB and its helper, after an edit to either."""
    (folder := folder / str(number := next(_numbers))).mkdir()
    for name, text in ((f"lab{number}", LAB.format(helper="helper")), ("helper", "OFFSET = 10")):
        (folder / f"{name}.py").write_text(text.replace(old, new) if old else text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        sys.modules.pop("helper", None)
        plugins.load(str(folder / f"lab{number}.py"))
    stage = Stage("segmenter", "own", sys.modules[f"lab{number}"].stage)
    return stage, stage.code


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("** power", "* power", True),
        ("power=1", "power=2", True),
        ("GAIN * x", "GAIN + x", True),
        ("[2]", "[3]", True),
        ("return x +", "return x -", True),
        ("OFFSET = 10", "OFFSET = 11", True),
        ('"cat"', '"dog"', False),
        ("def stage", "# a comment\n\ndef stage", False),
    ],
)
def test_a_digest_follows_the_code_that_a_stage_uses(tmp_path, old, new, changes):
    assert (load(tmp_path)[1] != load(tmp_path, old, new)[1]) == changes


def test_a_stage_travels_without_its_files(tmp_path):
    stage, _ = load(tmp_path)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).target([1, 2]))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(stage))
    assert printed.strip() == b"[12, 14]"


def test_a_name_belongs_to_one_module():
    registry = Registry("segmenter", "segmenter", "json")
    registry.register("own")(lambda: 1)
    registry.register("own")(lambda: 2)
    assert registry["own"].target() == 2
    with pytest.raises(HiergraphError, match="already registered by tests"):
        registry.register("own")(inspect.signature)
    with pytest.raises(HiergraphError, match=r"one of own, not 'other'.*--plugin"):
        registry["other"]


def example(width=8, rate=0.5, drop=0, bias=True, name="a", sizes: list[int] | None = None): ...


PARAMETERS = inspect.signature(example).parameters


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("width=16", 16),
        ("rate=1e-3", 0.001),
        ("rate=1", 1.0),
        ("drop=0.1", 0.1),
        ("bias=false", False),
        ("name=12", "12"),
        ("name=a=b", "a=b"),
        ("sizes=1,2", [1, 2]),
        ("sizes=3", [3]),
        ("sizes=None", None),
    ],
)
def test_text_becomes_the_declared_type(assignment, expected):
    (value,) = typed(split_assignments([assignment]), PARAMETERS).values()
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize("assignment", ["width=1.5", "width=true", "bias=7", "width", "depth=1"])
def test_a_wrong_assignment_is_refused(assignment):
    with pytest.raises(HiergraphError, match=assignment.partition("=")[0]):
        typed(split_assignments([assignment]), PARAMETERS)

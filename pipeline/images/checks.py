"""Calling a user's stage on inputs of its own, and checking what it returns."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from hiergraph.pipeline.images.stages import PluginError
from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.pipeline.registry import Stage

Result = TypeVar("Result")


class _UnexpectedError(Exception):
    """What was returned, and what should have been."""


def check_arguments(stage: Stage, inputs: tuple[str, ...]) -> None:
    try:
        inspect.signature(stage.target).bind_partial(*inputs)
    except TypeError:
        raise PluginError(f"The {stage} must take ({', '.join(inputs)}) first.") from None


def call_plugin(
    stage: Stage, inputs: tuple, options: Mapping[str, Any], check: Callable[[Any], Result]
) -> Result:
    """The stage gets copies and `check` returns copies, so it may change or reuse any array."""
    try:
        returned = stage.target(*map(_copy, inputs), **{k: _copy(v) for k, v in options.items()})
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [f for f in frames if f.filename == frames[0].filename]
        place = f" at line {own[-1].lineno} of {own[-1].filename}" if own else ""
        raise PluginError(f"The {stage} raised {type(error).__name__}{place}: {error}") from error
    try:
        return check(returned)
    except _UnexpectedError as error:
        found, expected = error.args
        raise PluginError(f"The {stage} returned {found}. Expected {expected}.") from None


def _copy(value: Any) -> Any:
    if isinstance(value, RegionTree):
        return RegionTree(*map(_copy, (value.x, value.parent, value.superpixels, value.altitudes)))
    return value.copy() if isinstance(value, np.ndarray | list | dict) else value


def checked_labels(labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    expected = f"{shape[0]} x {shape[1]} whole numbers, one for each pixel"
    return renumbered(_whole(_numbers(labels, shape, expected), expected))


def renumbered(labels: np.ndarray) -> np.ndarray:
    """The same labels in the same order, as int32 from 0 with no gaps."""
    return np.unique(labels.ravel(), return_inverse=True)[1].astype(np.int32).reshape(labels.shape)


def checked_tree(returned: Any, leaves: int) -> tuple[np.ndarray, np.ndarray]:
    expected = (
        f"(parent, altitudes), with a number for each node in both: the {leaves} superpixels "
        "first, each parent after its children, and last the root, which is its own parent"
    )
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise _UnexpectedError(_described(returned), expected)
    parent = _whole(_numbers(returned[0], (-1,), expected), expected)
    altitudes = _numbers(returned[1], parent.shape, expected)
    if fault := _fault_in(parent, leaves):
        raise _UnexpectedError(f"a tree in which {fault}", expected)
    return parent.astype(np.int32), altitudes.astype(np.float64)


def _fault_in(parent: np.ndarray, leaves: int) -> str | None:
    root = len(parent) - 1
    if root < leaves:
        return f"there are only {len(parent)} nodes"
    nodes = np.arange(len(parent))
    misplaced = (parent < np.clip(nodes + 1, leaves, root)) | (parent > root)
    if misplaced.any():
        return f"the parent of node {misplaced.argmax()} is {parent[misplaced.argmax()]}"
    childless = np.setdiff1d(nodes[leaves:], parent[:-1])
    return f"node {childless[0]} has no children" if len(childless) else None


def checked_features(values: Any, regions: int, columns: int) -> np.ndarray:
    expected = f"{regions} x {columns} finite numbers: a row for each region, in the named columns"
    is_flat = columns == 1 and _array(values, expected).ndim == 1
    array = _numbers(values, (regions,) if is_flat else (regions, columns), expected)
    return array.astype(np.float32).reshape(regions, columns)


def _array(value: Any, expected: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise _UnexpectedError(f"something that is no array ({error})", expected) from None


def _numbers(value: Any, shape: tuple[int, ...], expected: str) -> np.ndarray:
    """An array of that shape, where (-1,) is any length, with nothing too large for float32."""
    array = _array(value, expected)
    fits = array.ndim == 1 if shape == (-1,) else array.shape == shape
    if not fits or array.dtype.kind not in "biuf":
        raise _UnexpectedError(_described(value), expected)
    if array.dtype.kind == "f" and (wild := ~(abs(array) <= np.finfo(np.float32).max)).any():
        raise _UnexpectedError(f"{array[wild][0]} at {np.argwhere(wild)[0].tolist()}", expected)
    return array


def _whole(array: np.ndarray, expected: str) -> np.ndarray:
    if array.dtype.kind == "f" and (broken := array != np.floor(array)).any():
        raise _UnexpectedError(f"the fraction {array[broken][0]}", expected)
    return array


def _described(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{value.dtype} of shape {tuple(value.shape)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"

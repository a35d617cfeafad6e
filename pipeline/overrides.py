"""`--set KEY=VALUE`: text to values of the types that a function or class declares."""

import ast
import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

from hiergraph.pipeline.errors import HiergraphError

_WORDS = {"none": None, "null": None, "true": True, "false": False}


def split_assignments(assignments: Iterable[str], option: str = "set") -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (piece.strip() for piece in assignment.partition("="))
        if not (key and equals):
            raise HiergraphError(f"--{option} takes KEY=VALUE, not {assignment!r}.")
        if values.setdefault(key.replace("-", "_"), value) != value:
            raise HiergraphError(f"--{option} gives {key} twice. Keep one.")
    return values


def typed(values: Mapping[str, Any], parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """Each value, which may be text, as JSON would hold a value of its parameter's type."""
    if unknown := [key for key in values if key not in parameters]:
        raise HiergraphError(
            f"There is no setting {unknown[0]!r}. The settings are: "
            f"{', '.join(sorted(parameters)) or 'none'}."
        )
    return {key: _convert(key, value, _type_of(parameters[key])) for key, value in values.items()}


def restored(
    values: Mapping[str, Any], parameters: Mapping[str, inspect.Parameter]
) -> dict[str, Any]:
    """Values that JSON has held, as the tuples, enums or paths that their parameters declare."""
    found = dict(values)
    for key in values.keys() & parameters.keys():
        if (kind := _type_of(parameters[key])) not in (bool, int, float, str, Any):
            with suppress(ValueError):  # a default need not be of its declared type
                found[key] = _adapter(kind).validate_python(values[key])
    return found


def _adapter(kind: Any) -> Any:
    from pydantic import ConfigDict, PydanticUserError, TypeAdapter

    try:
        return TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # a dataclass takes no config
        return TypeAdapter(kind)


def _type_of(parameter: inspect.Parameter) -> Any:
    """Its annotation, or else its default's type. A default of 0 may stand for a float."""
    if parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str):
        return parameter.annotation
    if type(parameter.default) is int and parameter.default == 0:
        return int | float
    kind = type(parameter.default)
    return kind if kind in (bool, int, float, str, tuple, list) or issubclass(kind, Enum) else Any


def _convert(key: str, value: Any, kind: Any) -> Any:
    adapter = _adapter(kind)
    literal = _literal(value) if isinstance(value, str) else value
    words = value.strip("()[]").split(",") if isinstance(value, str) else None
    for candidate in (literal, value, [_literal(w.strip()) for w in words] if words else [value]):
        with suppress(ValueError):
            converted = adapter.validate_python(candidate)
            if not isinstance(candidate, bool) or isinstance(converted, bool):
                return adapter.dump_python(converted, mode="json", warnings=False)
    expected = inspect.formatannotation(kind).replace("collections.abc.", "")
    raise HiergraphError(f"The setting {key} takes {expected}, not {value!r}.")


def _literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return _WORDS.get(text.lower(), text)

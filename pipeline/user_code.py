"""What a plug-in's code consists of: to notice that it has changed, and to send it to workers."""

import inspect
import re
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from hiergraph.pipeline.store.digests import digest_array, digest_json

_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_INCIDENTAL = re.compile(
    r"__(builtins|file|cached|path|module|firstlineno|doc|annotations|slotnames|warningregistry)__"
    r"|_(orig|jinja)_(propagate|edge_updater)"
)
"""Members that say where code lies, or that appear as it runs."""
_WRITTEN_BY_PYG = ("_propagate", "_edge_updater")
"""The first instance of a MessagePassing class gives it methods, from modules with these ends."""
_PLAIN = (bool, int, float, complex, str, bytes, range, slice, type(None))


def home_of(target: Any) -> str:
    return str(getattr(target.func if isinstance(target, partial) else target, "__module__", ""))


def is_ours(target: Any) -> bool:
    return not isinstance(target, partial) and home_of(target).startswith("hiergraph.")


def code_digest(target: Any) -> str:
    """Covers the functions, classes and constants that it uses, but not the rest of its file."""
    return digest_json([fact for fact in _walk(target, home_of(target), {}) if type(fact) is str])


def pack(target: Any) -> bytes:
    """Pickle it with the user's code that it needs."""
    import cloudpickle

    found = () if is_ours(target) else _walk(target, home_of(target), {})
    modules = {m for m in found if isinstance(m, ModuleType) and not _is_installed(m)}
    modules -= {sys.modules.get(name) for name in cloudpickle.list_registry_pickle_by_value()}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(target)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_installed(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if file is None:
        return module.__name__ != "__main__"
    return (
        file.startswith(_LIBRARY_FOLDERS) or "-packages" in file or "hiergraph." in module.__name__
    )


def _walk(value: Any, home: str, seen: dict[int, Any]) -> Iterator[str | ModuleType]:
    """Facts about a value and all that it reaches, and the user's modules that it passes."""
    if isinstance(value, _PLAIN):
        yield repr(value)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, FunctionType | type | ModuleType):
        module = inspect.getmodule(value)
        if module and _is_installed(module) and module.__name__.split(".")[0] != home.split(".")[0]:
            yield value.__name__
            value = getattr(value, "__wrapped__", None)
        elif module:
            yield module
        if isinstance(value, type):
            yield from filter(None, map(inspect.getmodule, filter(_is_pygs, vars(value).values())))
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
    elif hasattr(value, "__array__"):
        yield digest_array(
            (value.detach().cpu() if hasattr(value, "detach") else value).__array__()
        )
    for piece in _pieces(value):
        yield from _walk(piece, home, seen)


def _pieces(value: Any) -> list[Any]:
    match value:
        case FunctionType():
            used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *cells]
        case CodeType():
            return [value.co_names, value.co_consts]
        case type() | ModuleType():
            members = {k: v for k, v in vars(value).items() if not _INCIDENTAL.fullmatch(k)}
            members = {k: v for k, v in members.items() if not _is_pygs(v)}
            return [*getattr(value, "__bases__", ()), members]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case SimpleNamespace() | Namespace():
            return [vars(value)]
        case property():
            return [value.fget]
        case dict():
            return [*value, *value.values()]
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(re.sub(r" at 0x\w+", "", repr(member)) for member in value)
    if not _is_installed(sys.modules.get(type(value).__module__, sys)):
        return [type(value), getattr(value, "__dict__", None)]
    return [value.__wrapped__] if hasattr(value, "__wrapped__") else []  # as Numba's functions are


def _is_pygs(member: Any) -> bool:
    if not isinstance(member, FunctionType):
        return False
    return "." not in member.__qualname__ and home_of(member).endswith(_WRITTEN_BY_PYG)


def _names_in(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for nested in inner for name in _names_in(nested))]

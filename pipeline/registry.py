"""Stages by name: segmenters, hierarchies, features, adjacencies and models, ours and users'."""

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

from hiergraph.pipeline import plugins, user_code
from hiergraph.pipeline.errors import HiergraphError

Target = TypeVar("Target", bound=Callable[..., Any])


@dataclass(frozen=True)
class Stage:
    """A registered function or class, with whatever else its decorator was given."""

    kind: str
    name: str
    target: Callable[..., Any]
    details: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def is_ours(self) -> bool:
        return user_code.is_ours(self.target)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The target's named arguments."""
        found = inspect.signature(self.target).parameters
        named = {k: p for k, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        home = sys.modules.get(user_code.home_of(self.target), sys)
        for name, parameter in named.items():
            if isinstance(parameter.annotation, str):  # `from __future__ import annotations`
                with suppress(NameError, AttributeError, SyntaxError, TypeError):
                    hint = SimpleNamespace(__annotations__={name: parameter.annotation})
                    kind = get_type_hints(hint, vars(home))[name]
                    named[name] = parameter.replace(annotation=kind)
        return named

    @cached_property
    def code(self) -> str | None:
        """A digest that changes with a plug-in's code. Ours have none."""
        return None if self.is_ours else user_code.code_digest(self.target)

    def __reduce__(self) -> tuple[Any, ...]:
        """A plug-in travels as its code, so a Dask worker needs neither its file nor torch."""
        known = {"code": self.code}  # a copy's digest need not be the original's
        return (
            _unpack,
            (self.kind, self.name, user_code.pack(self.target), dict(self.details)),
            known,
        )


def _unpack(kind: str, name: str, target: bytes, details: Mapping[str, Any]) -> Stage:
    return Stage(kind, name, pickle.loads(target), details)


class Registry:
    """The stages of one kind. `built_in` is the module that registers ours, once it is needed."""

    def __init__(self, kind: str, option: str, built_in: str) -> None:
        self.kind, self._option, self._built_in = kind, option, built_in
        self._stages: dict[str, Stage] = {}

    def register(self, name: str, **details: Any) -> Callable[[Target], Target]:
        if not isinstance(name, str) or not name or set(name) & set("+,= "):
            raise HiergraphError(
                f"A {self.kind} is registered under a name with no +, comma, = or space in it, "
                f"not {name!r}."
            )

        def add(target: Target) -> Target:
            self.add(Stage(self.kind, name, target, details))
            return target

        return add

    def add(self, stage: Stage) -> None:
        if not stage.is_ours:
            import_module(self._built_in)
        taken = self._stages.get(stage.name)
        # A module may replace its own stage, as when a notebook's cell runs again.
        if taken and (home := user_code.home_of(taken.target)) != user_code.home_of(stage.target):
            raise HiergraphError(f"The {stage} is already registered by {home}. Rename yours.")
        self._stages[stage.name] = stage

    def __getitem__(self, name: str) -> Stage:
        import_module(self._built_in)
        if name not in self._stages and name not in (known := list(self)):
            raise HiergraphError(
                f"--{self._option} must be one of {', '.join(known)}, not {name!r}. For a "
                f"{self.kind} of your own, pass its file: `hiergraph --plugin FILE ...`."
            )
        return self._stages[name]

    def __iter__(self) -> Iterator[str]:
        import_module(self._built_in)
        plugins.load_installed()
        return iter(self._stages)

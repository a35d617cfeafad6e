"""Models by name, each with the settings that suit it."""

from collections.abc import Callable, Mapping
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.registry import Registry, Target

MODELS = Registry("model", "model", "hiergraph.trainer.nn.built_in")
KINDS = ("graphs", "clouds")
PRESETS = ("fast", "paper", "regions")
Presets = Mapping[str, Mapping[str, Any]]


def register_model(
    name: str, takes: str = "graphs", presets: Presets | None = None
) -> Callable[[Target], Target]:
    """Make an `nn.Module` class, which maps a PyG batch to logits, available as `--model name`.

    Its constructor is given `features`, `classes` and, for region labels, `regions=True`, each if
    it has that argument. A preset holds whatever `--set` takes, and is laid over the recipe of its
    name; "regions" is laid over either when the store has masks. A value may be a function of the
    list of column names.
    """
    if takes not in KINDS:
        raise HiergraphError(f"The model {name!r} must take {' or '.join(KINDS)}, not {takes!r}.")
    for preset, values in (presets or {}).items():
        if preset not in PRESETS or not isinstance(values, Mapping):
            raise HiergraphError(
                f"The model {name!r} has the preset {preset!r}: {values!r}. A preset is a dict of "
                f"settings, under one of the names {', '.join(PRESETS)}."
            )
    return MODELS.register(name, takes=takes, presets=dict(presets or {}))

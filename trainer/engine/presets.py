"""Presets, options and `--set` to a run's one `Config`."""

import inspect
from collections.abc import Collection
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.overrides import typed
from hiergraph.pipeline.registry import Stage
from hiergraph.pipeline.settings import check_choice
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.options import chosen_columns
from hiergraph.trainer.engine.config import FIELDS, Config, argument_key
from hiergraph.trainer.engine.kinds import KINDS, Graphs
from hiergraph.trainer.engine.tasks import task_of
from hiergraph.trainer.nn.registry import MODELS

FROM_THE_DATA = ("features", "classes", "regions")
"""The constructor's arguments that are not settings."""
FINE_TUNING_RATE = 1 / 3
LEAST_BATCHES, SMALLEST_BATCH = 20, 8
"""A few epochs of full batches would give a small set too few steps."""
_CONFIG = inspect.signature(Config).parameters
_UNTYPED = inspect.Parameter("value", inspect.Parameter.KEYWORD_ONLY)


def make_config(given: Record, store: Store, parent: Config | None = None) -> Config:
    """`given` is what the user chose, and `parent` the config of a run to fine-tune."""
    kind, task = KINDS[store.kind], task_of(store.manifest)
    stage = _choose_model(given, store, parent)
    known = _settings_of(stage, kind.foreign_keys)
    if _takes_any_keyword(stage):  # only under `model.`, so that a slip is still caught
        further = [key.removeprefix("model.") for key in given if key.startswith("model.")]
        further += parent.arguments if parent else ()
        known = {
            argument_key(name): _UNTYPED for name in further if name not in FROM_THE_DATA
        } | known
    if built := sorted((given.keys() - known.keys()) & store.manifest["settings"].keys()):
        raise HiergraphError(
            f"{built[0]} is chosen when a store is built, by `hiergraph {kind.command}`. To "
            "compare its values, build a store for each and sweep with --vary store=A.zarr,B.zarr."
        )
    chosen = typed(_under_known_keys(given, known, stage), known)
    check_choice("recipe", recipe := chosen.get("recipe", "fast"), kind.recipes)

    presets = stage.details["presets"]
    preset = _constructor_defaults(stage) | kind.recipes[recipe] | presets.get(recipe, {})
    preset |= task.preset | presets.get(task.name, {})
    if recipe == "fast" and store.kind == "graphs":
        # All splits count, so that the folds of one set agree.
        small = max(sum(store.splits.values()) // LEAST_BATCHES, SMALLEST_BATCH)
        preset["batch_size"] = min(preset.get("batch_size", Config.batch_size), small)
    if parent:
        preset |= _inherited(parent) | {"lr": preset["lr"] * FINE_TUNING_RATE}
    values = kind.defaults(preset, chosen, store.manifest) | chosen | {"model": stage.name}
    columns = [*kind.coordinates, *chosen_columns(store.manifest, values["columns"], store)]
    values = {key: value(columns) if callable(value) else value for key, value in values.items()}
    if unknown := sorted(values.keys() - known.keys() - FIELDS):
        raise HiergraphError(f"A preset of the {stage} has {unknown[0]!r}, which is no setting.")

    arguments = {k.removeprefix("model."): v for k, v in values.items() if k not in FIELDS}
    facts = {"features": len(columns), "classes": len(store.classes), **task.arguments}
    arguments |= {name: value for name, value in facts.items() if name in _named_by(stage)}
    for name, parameter in stage.parameters.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise HiergraphError(
                f"The {stage} needs a value for {name}. Pass --set {name}=VALUE, or name it "
                "`features` for the width of x, or `classes` for their number."
            )
    fields: Record = {key: value for key, value in values.items() if key in FIELDS}
    config = Config(**fields, arguments=arguments)
    task.check_config(config, store)
    return config


def usual_adjacency(model: str) -> str:
    """What the Makefile names a run's folder after, where none is given."""
    return MODELS[model].details["presets"].get("fast", {}).get("adj", Graphs.usual_adjacency)


def _choose_model(given: Record, store: Store, parent: Config | None) -> Stage:
    name = given.get("model") or (parent.model if parent else KINDS[store.kind].default_model)
    if parent and (takes := MODELS[parent.model].details["takes"]) != store.kind:
        raise HiergraphError(
            f"--init {given['init']} takes {takes}, but {store} holds {store.kind}."
        )
    if parent and name != parent.model:
        raise HiergraphError(f"--init {given['init']} is a {parent.model}. Leave out --model.")
    if (stage := MODELS[name]).details["takes"] != store.kind:
        fitting = [other for other in MODELS if MODELS[other].details["takes"] == store.kind]
        raise HiergraphError(
            f"--model {name} cannot train on {store}, which holds {store.kind}. Choose one of "
            f'{", ".join(fitting)}, or register a model with takes="{store.kind}".'
        )
    return stage


def _takes_any_keyword(stage: Stage) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(stage.target).parameters.values())


def _named_by(stage: Stage) -> Collection[str]:
    """A subclass that leaves `classes` to `**kwargs` takes what its base class takes."""
    bases = getattr(stage.target, "__mro__", ()) if _takes_any_keyword(stage) else ()
    named = (inspect.signature(base.__init__).parameters for base in bases)
    return {*stage.parameters, *next((names for names in named if "classes" in names), ())}


def _settings_of(stage: Stage, foreign: tuple[str, ...]) -> dict[str, inspect.Parameter]:
    arguments = {k: p for k, p in stage.parameters.items() if k not in FROM_THE_DATA}
    fields = {key: _CONFIG[key] for key in FIELDS - set(foreign)}
    return fields | {argument_key(name): parameter for name, parameter in arguments.items()}


def _under_known_keys(given: Record, known: dict[str, Any], stage: Stage) -> Record:
    """`model.width` is `width`, and `recipe.eps` the config's `eps` where the model has one too."""
    renamed = {}
    for key, value in given.items():
        if f"model.{key}" in known and key not in ("model", "recipe", "init"):
            raise HiergraphError(f"The {stage} has its own {key}. Set model.{key} or recipe.{key}.")
        bare = key if key in known else key.removeprefix("model.").removeprefix("recipe.")
        if bare not in known and _takes_any_keyword(stage):
            raise HiergraphError(
                f"There is no setting {key!r}. The settings are: {', '.join(sorted(known))}. "
                f"For the **kwargs of the {stage}, write model.{key}."
            )
        if bare not in known and key in ("depth", "k", "adj", "points"):
            raise HiergraphError(f"--{key} does not apply to --model {stage.name}. Leave it out.")
        renamed[bare] = value
    return renamed


def _constructor_defaults(stage: Stage) -> Record:
    """So that a run keeps its shape when a default changes, and tables see equal runs as equal."""
    plain = (bool, int, float, str, type(None))
    return {
        argument_key(name): parameter.default
        for name, parameter in stage.parameters.items()
        if name not in FROM_THE_DATA and isinstance(parameter.default, plain)
    }


def _inherited(parent: Config) -> Record:
    arguments = {argument_key(k): v for k, v in parent.arguments.items() if k not in FROM_THE_DATA}
    data = {"adj": parent.adj, "columns": parent.columns or "none", "points": parent.points}
    return arguments | data

"""Loading users' own code."""

import os
import re
import sys
from functools import cache
from importlib import import_module, metadata, util
from pathlib import Path

from hiergraph.pipeline.errors import HiergraphError

VARIABLE, ENTRY_POINTS = "HIERGRAPH_PLUGINS", "hiergraph.plugins"


def load(plugin: str) -> None:
    """Import a file, or a module that is installed or in the current folder."""
    path = Path(plugin).expanduser().absolute()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise HiergraphError(f"The plug-in {plugin} does not exist.")
    if (folder := str(path.parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)  # for the modules beside it
    if is_file:
        _load_file(path.resolve())
        return
    try:
        import_module(plugin)
    except ModuleNotFoundError as error:
        raise HiergraphError(f"Cannot import the plug-in {plugin}: {error}.") from error


def source_of(module_name: str) -> str | None:
    """What `load` takes to give another process this module. A script or notebook has none."""
    spec = getattr(sys.modules.get(module_name), "__spec__", None)
    if module_name == "__main__" or not (spec and spec.has_location):
        return None
    return module_name if spec.parent else spec.origin


def _load_file(path: Path) -> None:
    """Under its own name where that is free, so that `import lab` gives the same module."""
    name = path.stem
    found = util.find_spec(name) if name.isidentifier() else None
    if not (found and found.origin and Path(found.origin).resolve() == path):
        name = re.sub(r"\W", "_", str(path))
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = util.module_from_spec(spec)
        # From the source, since cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))


@cache
def load_installed() -> None:
    """The plug-ins that the environment names, and those that packages declare."""
    for plugin in os.environ.get(VARIABLE, "").replace(",", os.pathsep).split(os.pathsep):
        if plugin:
            load(plugin)
    for entry_point in metadata.entry_points(group=ENTRY_POINTS):
        entry_point.load()

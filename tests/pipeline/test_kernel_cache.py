import importlib
import sys

import pytest
from numba.core import caching

from hiergraph.pipeline import kernel_cache
from hiergraph.pipeline.jit import kernel

HELPERS = """
from hiergraph.pipeline.jit import inlined
@inlined
def double(x): return {} * x
"""
KERNELS = """
from hiergraph.pipeline.jit import kernel
from edited.constants import OFFSET
from edited.helpers import double
@kernel
def run(x): return double(x) + OFFSET
"""


@pytest.fixture
def start_afresh(tmp_path, monkeypatch):
    """Imports a package of kernels as a new process would, and returns its kernel."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited").mkdir()
    for name, text in (("__init__", ""), ("kernels", KERNELS)):
        (tmp_path / "edited" / f"{name}.py").write_text(text)

    def start(factor, offset):
        (tmp_path / "edited" / "helpers.py").write_text(HELPERS.format(factor))
        (tmp_path / "edited" / "constants.py").write_text(f"OFFSET = {offset}")
        for name in [name for name in sys.modules if name.partition(".")[0] == "edited"]:
            del sys.modules[name]
        importlib.invalidate_caches()
        kernel_cache._digest_of_file.cache_clear()
        return importlib.import_module("edited.kernels").run

    return start


def test_a_kernel_follows_helpers_and_constants_in_other_files(start_afresh):
    assert start_afresh(2, 1)(10) == 21
    assert start_afresh(2, 5)(10) == 25
    assert start_afresh(30, 5)(10) == 305
    unchanged = start_afresh(30, 5)
    assert unchanged(10) == 305
    assert not unchanged.stats.cache_misses
    with pytest.raises(TypeError, match="Only a kernel"):
        sys.modules["edited.helpers"].double(1)


def test_kernels_need_no_writable_folder_and_say_that_they_compile(monkeypatch, capsys):
    def refuse(self):
        raise PermissionError

    def add(a, b):
        return a + b

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(kernel_cache, "REPORT_SECONDS", 0)
    monkeypatch.setattr(kernel_cache._PROGRESS, "started", 0)
    add.__module__ = kernel_cache.__name__
    compiled = kernel(add)
    assert (compiled(1, 2), compiled(0.5, 2)) == (3, 2.5)
    first, second = capsys.readouterr().err.splitlines()
    assert "NUMBA_CACHE_DIR" in first
    assert second == "Compiling kernel 2: add"

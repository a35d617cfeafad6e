import io
import sys
from pathlib import Path

import pytest

from hiergraph.pipeline import portable


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(portable, "_IS_WINDOWS", True)
    monkeypatch.setattr(portable, "_WAITS", (0, 0))


@pytest.mark.usefixtures("windows")
def test_replace_waits_for_a_reader_but_not_for_ever(tmp_path, monkeypatch):
    refusals, rename = [PermissionError()] * 5, Path.replace

    def replace_once_closed(new, old):
        if refusals:
            raise refusals.pop()
        rename(new, old)

    monkeypatch.setattr(Path, "replace", replace_once_closed)
    (tmp_path / "new").write_text("new")
    with pytest.raises(PermissionError):
        portable.replace(tmp_path / "new", tmp_path / "old")
    portable.replace(tmp_path / "new", tmp_path / "old")
    assert (tmp_path / "old").read_text() == "new"


@pytest.mark.usefixtures("windows")
def test_windows_paths_are_quoted_for_its_shells():
    assert portable.quoted(r"C:\runs\a") == r"C:\runs\a"
    assert portable.quoted(r"C:\my runs\a&b") == r'"C:\my runs\a&b"'


@pytest.mark.parametrize(("is_windows", "printed"), [(True, "犬".encode()), (False, rb"\u72ac")])
def test_any_name_can_be_printed(monkeypatch, is_windows, printed):
    monkeypatch.setattr(portable, "_IS_WINDOWS", is_windows)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    portable.print_any_text()
    print("犬", end="", flush=True)
    assert sys.stdout.buffer.getvalue() == printed

import json
import os
import subprocess
import sys

import pytest

from tests.support import HIERGRAPH, ROOT

LAB = ROOT / "examples" / "lab.py"


def test_the_example_goes_from_images_to_a_report(cli, pictures, tmp_path, small_parts):
    store, run, plugin = tmp_path / "store", tmp_path / "run", ("--plugin", LAB)
    stages = ("--segmenter", "grid", "--hierarchy", "average", "--features", "paper+redness")
    cli(*plugin, "graphs", pictures, "--out", store, *stages, "--workers", 2)
    model = ("--model", "gat", "--adj", "siblings", "--set", "width=24", "--batch-size", 8)
    cli(*plugin, "train", store, "--out", run, *model, "--set", "weight_decay=0.05")
    scores = cli(*plugin, "evaluate", run, store, "--json")
    assert scores["accuracy"] > 0.9
    assert scores["parameters"] == (105 + 3) * 24 + (24 + 3) * 24 + 25 * 3
    assert "red" in cli(*plugin, "predict", run, pictures / "red" / "002.png").rpartition(":")[2]
    cli(*plugin, "report", run, "--out", tmp_path / "report.html")
    assert "siblings" in (tmp_path / "report.html").read_text(encoding="utf-8")

    without = subprocess.run([*HIERGRAPH, "evaluate", run, store], capture_output=True, text=True)
    assert without.returncode == 1
    assert "--plugin" in without.stderr.splitlines()[-1]


PLUGIN = """
from hiergraph.pipeline import register_segmenter
@register_segmenter("{0}")
def halves(image, segments): ...
"""


def test_the_environment_and_entry_points_name_plug_ins(tmp_path):
    for name in ("by_file", "by_module", "by_package"):
        (tmp_path / f"{name}.py").write_text(PLUGIN.format(name))
    (package := tmp_path / "theirs-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[hiergraph.plugins]\nany = by_package\n")
    code = "import json, hiergraph.pipeline.images.stages as s; print(json.dumps([*s.SEGMENTERS]))"
    named = {"HIERGRAPH_PLUGINS": f"{tmp_path / 'by_file.py'}{os.pathsep}by_module"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | named, cwd=tmp_path
    )
    assert {"slic", "by_file", "by_module", "by_package"} <= set(json.loads(printed))


@pytest.mark.parametrize("name", ["absent.py", "absent_module"])
def test_a_missing_plug_in_is_named(cli, name):
    assert name in cli("--plugin", name, "inspect", "store", fails=True)

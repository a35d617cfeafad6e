"""The report and `show`, on small and large inputs."""

import os
import shutil
import time

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from skimage import data

from benchmarks.measure import HIERGRAPH, row, run, seconds_each
from hiergraph.pipeline import GraphSettings, build_graphs
from hiergraph.trainer import TrainSettings, train


def large_report(scratch):
    """100 classes, 10,000 test samples and six runs, beside a page with only Plotly in it."""
    from plotly.offline import get_plotlyjs

    runs, report, empty = _six_runs(scratch), scratch / "report.html", scratch / "empty.html"
    written = run(HIERGRAPH, "report", *runs, "--out", report).seconds
    scored = run(HIERGRAPH, "table", *runs).seconds
    yield row("report on six runs; table on them", written, scored, "s")
    empty.write_text(f"<meta charset=utf-8><script>{get_plotlyjs()}</script>", "utf-8")
    sizes = (page.stat().st_size / 1e6 for page in (report, empty))
    yield row("its size; Plotly's", *sizes, "MB", "under 10 MB")
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path)
        seconds = (min(_opening(browser, page) for _ in range(3)) for page in (report, empty))
        yield row("opening it, with every chart drawn; loading Plotly", *seconds, "s", "under 2 s")


def commands(scratch):
    """`show` beside scikit-image's `mark_boundaries` in Matplotlib, which is one of its panels."""
    for side, segments in ((32, 20), (224, 2000)):
        file = scratch / "photos" / "one" / "photo.png"  # `plain.show` writes two folders up
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(data.astronaut()).resize((side, side)).save(file)
        ours = (HIERGRAPH, "show", file, "--segments", segments, "--out", scratch / "figure.png")
        plain = (HIERGRAPH.with_name("python"), "-m", "benchmarks.plain", "show", file)
        seconds = (seconds_each(lambda one: run(*one), [command], 2) for command in (ours, plain))
        yield row(f"show, {side} px and {segments:,} segments", *seconds, "s")


def _six_runs(scratch):
    """Each class is the crops around one spot of a photograph, so neighbours get confused."""
    random, photo, arrays = np.random.default_rng(0), data.astronaut(), {}
    for split, count in (("train", 5000), ("test", 10_000)):
        labels = np.arange(count) % 100
        corners = 42 * np.column_stack(np.divmod(labels, 10)) + random.integers(0, 60, (count, 2))
        crops = np.array([photo[y : y + 32, x : x + 32] for y, x in corners])
        noisy = (crops + random.normal(0, 4, crops.shape)).clip(0, 255).astype(np.uint8)
        arrays |= {f"x_{split}": noisy, f"y_{split}": labels}
    np.savez(scratch / "crops.npz", **arrays)
    store = build_graphs(scratch / "crops.npz", scratch / "store", GraphSettings(views=1))
    runs = {scratch / f"{adj}-{n}": (adj, n) for adj in ("hierarchy", "knn") for n in range(3)}
    for folder, (adj, seed) in runs.items():
        train(store, folder, TrainSettings(adj=adj, seed=seed, epochs=2, depth=2))
    return list(runs)


def _opening(browser, report):
    with browser.new_context() as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("section[aria-busy=true]", state="detached")
        return time.perf_counter() - started

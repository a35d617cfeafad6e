"""The report, in a browser, as a researcher uses it."""

import base64
import csv
import io
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from hiergraph.pipeline import GraphSettings, build_graphs
from hiergraph.trainer import Run, TrainSettings, evaluate, train
from hiergraph.trainer.runs.cells import cells
from hiergraph.trainer.runs.evaluation import apply_run
from hiergraph.trainer.runs.table import table
from hiergraph.trainer.viz.figures.show import draw
from hiergraph.trainer.viz.report import page as report_page
from hiergraph.trainer.viz.report.page import write_report
from tests.generated import picture, write_pictures
from tests.support import IN_PROCESS, ROOT

MARKUP = "=<img src=x onerror=alert(1)>&lt;%{x} $a^$ 犬"
DOTS = ".scatterlayer .point:not([style*='fill: none'])"
CLASSES = sorted(['<b>"b,"', "<!--<script>", "=1+1", "2024-01", *(f"c{n}" for n in range(36))])
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def settled(page):
    page.wait_for_selector("section[aria-busy=true]", state="detached")
    return page


@contextmanager
def visiting(browser, report, **device):
    """Opens a report, and afterwards checks that it fetched nothing and logged nothing."""
    page, trouble = browser.new_page(offline=True, **device), []
    local = (report.as_uri(), "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(local) or trouble.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.goto(report.as_uri())
    yield settled(page)
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two runs on 40 classes. The source has only a `train` folder, and awkward names."""
    if os.name == "nt":
        pytest.skip("Windows forbids these names")
    folder = tmp_path_factory.mktemp("study")
    for label, name in enumerate(CLASSES):
        (images := folder / "source" / "train" / name).mkdir(parents=True)
        for number in range(14):
            image = picture([label, number], (6 * label, 50 * (label % 5), 90), (12, 12))
            Image.fromarray(image).save(images / f"<i>{number}.png")
    settings = GraphSettings(segments=4, features="paper", views=1)
    store = build_graphs(folder / "source", folder / "store", settings, IN_PROCESS)
    runs = [folder / "idle", folder / MARKUP]
    for run, lr in zip(runs, (1e-6, 0.02), strict=True):
        train(store, run, TrainSettings(epochs=3, lr=lr, depth=1, batch_size=32))
    write_report(runs, report := folder / "report.html")
    outcome = apply_run(Run(runs[1]), store, "test")
    return SimpleNamespace(**locals(), metrics=outcome.metrics())


@pytest.fixture(scope="module")
def desktop(browser, study):
    clipboard = ["clipboard-read", "clipboard-write"]
    with visiting(browser, study.report, permissions=clipboard) as page:
        yield page


@pytest.fixture
def open_report(browser, tmp_path):
    def visit(*runs, device=None, **options):
        write_report(runs, tmp_path / "report.html", **options)
        return visiting(browser, tmp_path / "report.html", **device or {})

    return visit


def chart(page, name):
    return page.locator(f"[data-chart={name}]").first


def rows(table):
    return table.evaluate("t => [...t.rows].map(row => [...row.cells].map(c => c.textContent))")


def values(figure):
    figure.locator("details").evaluate("details => details.open = true")
    return rows(figure.locator("table"))[1:]


def texts(within, selector):
    return within.locator(selector).all_text_contents()


def sources(within):
    return [text.removeprefix("source: ") for text in texts(within, "figcaption .note")]


def traces(figure):
    return figure.locator(".plot").evaluate("plot => plot.data")


def middle(locator):
    locator.evaluate("node => node.scrollIntoView({block: 'center'})")
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_bytes()


def decoded(image):
    content = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return np.array(Image.open(io.BytesIO(content)).convert("RGB"))


def names_in_cell(outcome, truth, said):
    chosen = (outcome.labels == truth) & (outcome.logits.argmax(1) == said)
    return sorted(np.array(outcome.names)[chosen])


def test_runs_are_compared_as_table_compares_them(desktop, study):
    header, worse, better = shown = rows(desktop.locator(".comparison"))
    assert [row[1:] for row in shown] == cells(table(study.runs))
    assert (header[1:3], better[0], better[-1]) == (["lr", "runs"], MARKUP, "best on validation")
    margin = evaluate(study.runs[0], study.store)["accuracy"] - study.metrics["accuracy"]
    assert worse[-1].startswith(f"{100 * margin:+.2f}, unlikely to be chance (p ")
    assert "McNemar" in desktop.inner_text("section")
    best = texts(desktop, ".results .best td")
    assert best[:2] == [MARKUP, f"{100 * study.metrics['accuracy']:.2f}"]


def test_builds_of_the_same_samples_share_one_comparison(
    open_report, graph_run, pictures, cloud_run, tmp_path
):
    store = build_graphs(pictures, tmp_path / "store", GraphSettings(4, views=2), IN_PROCESS)
    train(store, coarse := tmp_path / "coarse", TrainSettings(epochs=3, batch_size=8))
    with open_report(graph_run, cloud_run, coarse) as page:
        shown = rows(page.locator(".comparison"))
        assert [row[1:] for row in shown] == cells(table([graph_run, coarse]))
        assert shown[0][1] == "segments"
        assert (page.locator("section").count(), page.locator(".results .best").count()) == (3, 1)


def test_curves_show_the_kept_epoch_and_like_losses(desktop, study):
    run = Run(study.runs[1])
    history, kept = run.history(), run.card["best_epoch"]
    validation, training, star = traces(chart(desktop, "curves"))[3:]
    assert validation["y"] == [row["val_loss"] for row in history]
    assert training["y"] == [row["train_plain_loss"] for row in history]
    assert (star["x"], star["y"]) == ([kept], [history[kept - 1]["val_loss"]])
    assert "the highest validation accuracy" in desktop.inner_text(".rule")
    header, _, shown = rows(desktop.locator(".results"))
    shown = dict(zip(header, shown, strict=True))
    assert shown["kept epoch"] == f"{kept} of 3"
    assert shown["minutes"] == f"{sum(row['train_seconds'] for row in history) / 60:.2f}"
    assert shown["start-up, s"] == f"{sum(row['startup_seconds'] for row in history):.1f}"


def test_the_page_says_how_the_data_was_split(desktop, study):
    assert " ".join(study.store.manifest["split_notes"]) in desktop.inner_text(".split")
    card = desktop.locator(".gallery.wrong .sample").first
    place, (source,) = card.locator(".place").inner_text(), sources(card)
    title = draw(str(study.store), index=int(place.removeprefix("test #"))).get_suptitle()
    assert title.startswith(f"{place}, source {source} ")
    original = np.array(Image.open(study.folder / "source" / source), float)
    assert np.abs(decoded(card.locator("img")).mean(2) - original.mean(2)).mean() < 8


def test_forty_classes_have_numbers_a_scale_and_labels(desktop, study):
    matrix, counts = chart(desktop, "confusion"), np.array(study.metrics["confusion_matrix"])
    assert texts(matrix, ".heatmap-label text") == [str(count) for count in counts.flat if count]
    assert texts(matrix, ".xtick text") == texts(matrix, ".ytick text") == CLASSES
    assert "100%" in texts(matrix, ".colorbar text")
    boxes = matrix.locator(".ytick text").evaluate_all(
        "all => all.map(t => t.getBoundingClientRect())"
    )
    assert min(np.diff([box["top"] for box in boxes])) > max(box["height"] for box in boxes) > 10
    title, names = (
        matrix.locator(part).bounding_box() for part in (".annotation-text", ".xaxislayer-above")
    )
    assert title["y"] >= names["y"] + names["height"]
    assert texts(chart(desktop, "map"), ".legendtext") == CLASSES


def test_a_cell_shows_its_samples(desktop, study):
    cells_drawn = np.argwhere(study.metrics["confusion_matrix"])
    for at in (3, len(cells_drawn) - 5):
        label = chart(desktop, "confusion").locator(".heatmap-label").nth(at)
        desktop.mouse.click(*middle(label), delay=60)
        expected = names_in_cell(study.outcome, *cells_drawn[at])
        assert sorted(sources(desktop.locator(".cell"))) == expected
        desktop.wait_for_timeout(350)  # or the next click is a double one


def test_confused_pairs_are_ranked_with_their_samples(desktop, study):
    wrong = np.array(study.metrics["confusion_matrix"]) * (1 - np.eye(40, dtype=int))
    counts = []
    for pair in desktop.locator(".pairs li").all():
        names = pair.locator("button").text_content().rpartition(": ")[0]
        truth, said = map(CLASSES.index, names.split(" → "))
        assert sorted(sources(pair)) == names_in_cell(study.outcome, truth, said)
        counts.append(pair.locator("img").count())
    assert counts == sorted(wrong.flat, reverse=True)[:10]


def test_the_map_zooms_filters_and_shows_a_sample(desktop, study):
    figure, outcome = chart(desktop, "map"), study.outcome
    dots, wrong = figure.locator(DOTS), outcome.logits.argmax(1) != outcome.labels
    assert dots.count() == len(wrong)
    assert len(traces(figure)[0]["x"]) == wrong.sum()
    desktop.check("[name=errors]")
    settled(desktop)
    assert dots.count() == wrong.sum()
    desktop.uncheck("[name=errors]")
    settled(desktop)
    desktop.select_option("[name=only]", label="c7")
    members = np.array(outcome.names)[outcome.labels == CLASSES.index("c7")].tolist()
    settled(desktop)
    assert dots.count() == len(members)
    desktop.mouse.click(*middle(dots.last), delay=60)
    assert sources(desktop.locator(".selected")) == members[-1:]
    figure.locator("[data-title='Zoom in']").click()
    low, high = figure.locator(".plot").evaluate("plot => plot.layout.xaxis.range")
    assert high - low < 0.6
    desktop.select_option("[name=only]", "")
    settled(desktop)


def test_each_run_can_be_chosen(desktop, study):
    for number, run in enumerate(study.runs):
        desktop.select_option("[name=run]", str(number))
        shown = {(t, p): int(n) for t, p, n, _ in values(chart(settled(desktop), "confusion"))}
        counts = np.array(evaluate(run, study.store)["confusion_matrix"])
        assert shown == {(CLASSES[t], CLASSES[p]): counts[t, p] for t, p in np.argwhere(counts)}


def test_every_chart_is_saved_and_gives_its_values(desktop, study):
    for figure in desktop.locator("[data-chart]").all():
        svg = ElementTree.fromstring(saved(desktop, figure.get_by_role("button", name="SVG")))
        on_screen = set(texts(figure, ".main-svg text:not(.hoverlayer *)")) - {""}
        assert on_screen == {"".join(text.itertext()) for text in svg.findall(".//{*}text")} - {""}
        assert values(figure)
    figure = chart(desktop, "perClass")
    png = Image.open(io.BytesIO(saved(desktop, figure.get_by_role("button", name="PNG"))))
    assert png.width == 3 * figure.bounding_box()["width"]
    f1 = {name: float(row[-1]) for run, name, *row in values(figure) if run == MARKUP}
    assert f1 == pytest.approx(
        {n: s["f1"] for n, s in study.metrics["per_class"].items()}, abs=1e-6
    )
    balance = [int(count) for split, _, count in values(chart(desktop, "sizes")) if split == "val"]
    assert balance == np.bincount(study.store.column("val", "y")).tolist()


def test_tables_keep_their_columns_and_stay_text(desktop):
    def pasted():
        text = desktop.evaluate("navigator.clipboard.readText()")
        return list(csv.reader(io.StringIO(text), delimiter="\t"))

    def guarded(table):
        return [["'" * cell.startswith("=") + cell for cell in row] for row in rows(table)]

    results = desktop.locator(".results")
    results.evaluate("table => getSelection().selectAllChildren(table)")
    desktop.keyboard.press("ControlOrMeta+c")
    assert pasted() == guarded(results)
    assert pasted()[2][0] == f"'{MARKUP}"
    values(figure := chart(desktop, "perClass"))
    figure.get_by_role("button", name="Copy").click()
    text = saved(desktop, figure.get_by_role("button", name="CSV")).decode("utf-8-sig")
    assert pasted() == list(csv.reader(io.StringIO(text))) == guarded(figure.locator("table"))


def test_names_stay_text_in_charts(desktop):
    assert texts(chart(desktop, "curves"), ".legendtext") == ["idle", MARKUP]
    assert texts(chart(desktop, "intervals"), ".ytick text") == ["idle", MARKUP]
    assert sorted(texts(chart(desktop, "perClass"), ".ytick text")) == CLASSES
    matrix = chart(desktop, "confusion")
    desktop.mouse.move(*middle(matrix.locator(".heatmap-label").nth(2)))
    assert matrix.locator(".hovertext").text_content().startswith(tuple(CLASSES[:3]))
    assert desktop.locator("img[src=x], section b, section i").count() == 0


def test_the_keyboard_reaches_every_sample(desktop, study):
    desktop.focus("[name=errors]")
    for _ in range(12):
        if desktop.evaluate("document.activeElement.name") != "dot":
            desktop.keyboard.press("Tab")
    for key, name in (("End", study.outcome.names[-1]), ("ArrowUp", study.outcome.names[-2])):
        desktop.keyboard.press(key)
        assert sources(desktop.locator(".selected")) == [name]
    desktop.locator(".pairs button").nth(1).press("Enter")
    desktop.locator("[name=said]").press("Tab")
    assert sources(
        desktop.locator(".cell").filter(has=desktop.locator(".sample:focus"))
    ) == sources(desktop.locator(".pairs li").nth(1))


def test_print_keeps_whole_legends(desktop):
    desktop.emulate_media(media="print")
    for figure in (chart(desktop, "curves"), chart(desktop, "map")):
        plot, legend = (
            figure.locator(part).first.bounding_box() for part in (".nsewdrag", ".legend")
        )
        for entry in figure.locator(".legendtext").all():
            box = entry.bounding_box()
            assert box["y"] + box["height"] <= min(plot["y"], legend["y"] + legend["height"] + 1)
    assert not desktop.get_by_role("button", name="SVG").count()
    desktop.emulate_media(media="screen")


def swipe_scrolls(page, locator):
    x, y = middle(locator)
    before, device = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6, "touchEnd"]):
        touches = [] if kind == "touchEnd" else [{"x": x, "y": y + 20 * step}]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    page.wait_for_function("before => scrollY < before - 50", arg=before, timeout=10_000)
    return True


def test_a_phone_can_read_and_scroll(browser, study):
    with visiting(browser, study.report, **PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        sides = page.locator(".main-svg text").evaluate_all(
            "all => all.filter(t => t.textContent.trim().length > 1)"
            ".map(t => t.getBoundingClientRect()).map(box => Math.min(box.width, box.height))"
        )
        assert min(side for side in sides if side) >= 10
        matrix = chart(page, "confusion")
        truth, said = page.inner_text(".pairs button").rpartition(": ")[0].split(" → ")
        assert {truth, said} < set(texts(matrix, ".ytick text"))
        page.touchscreen.tap(*middle(matrix.locator(".heatmap-label").last))
        page.wait_for_function(
            "name => document.querySelector('[name=truth]').selectedOptions[0].text == name",
            arg=texts(matrix, ".ytick text")[-1],
        )
        assert swipe_scrolls(page, chart(page, "map"))
        page.check("[name=all]")
        assert texts(chart(settled(page), "confusion"), ".ytick text") == CLASSES


def test_clouds_turn_but_let_a_phone_scroll(open_report, cloud_run, plugged):
    with open_report(plugged[1], cloud_run, device=PHONE) as page:
        blind, clouds = page.locator("section").all()
        assert chart(blind, "map").locator(DOTS).count() == 12
        canvas = clouds.locator(".selected canvas")
        views = [canvas.evaluate("canvas => canvas.toDataURL()")]
        for turn in (
            lambda: canvas.press("ArrowLeft"),
            lambda: canvas.drag_to(canvas, target_position={"x": 9, "y": 9}),
        ):
            turn()
            views.append(canvas.evaluate("canvas => canvas.toDataURL()"))
        assert len(set(views)) == 3
        assert swipe_scrolls(page, canvas)


def test_region_labels(open_report, masked):
    store, run = masked
    metrics = evaluate(run, store)
    with open_report(run) as page:
        shown = dict(zip(*rows(page.locator(".results")), strict=True))
        assert shown["mean IoU"] == f"{100 * metrics['mean_iou']:.2f}"
        assert shown["ceiling mean IoU"] == f"{100 * metrics['ceiling_mean_iou']:.2f}"
        iou = {name: float(row[0]) for _, name, *row in values(chart(page, "perClass"))}
        assert iou == pytest.approx(
            {n: s["iou"] for n, s in metrics["per_class"].items()}, abs=1e-6
        )
        pixels = {(t, p): int(n) for t, p, n, _ in values(chart(page, "confusion"))}
        counts, names = np.array(metrics["confusion_matrix"]), store.classes
        assert pixels == {(names[t], names[p]): counts[t, p] for t, p in np.argwhere(counts)}
        balance = [int(n) for split, _, n in values(chart(page, "sizes")) if split == "test"]
        assert balance == counts.sum(1).tolist()
        card = page.locator(".gallery.wrong .sample").first
        index = int(card.locator(".place").inner_text().removeprefix("test #"))
        for name in ("truth", "prediction"):
            drawn = draw(str(store), name, index=index, run=run).axes[0].images[0].get_array()
            assert (decoded(card.get_by_alt_text(name)) == drawn).all()


def test_a_mismatch_is_refused_or_stated_and_format_1_is_honest(cli, open_report, tmp_path):
    run = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "graphs-run", tmp_path / "old")
    source, settings = write_pictures(tmp_path / "source", 4, 9), GraphSettings(size=10, views=1)
    store = build_graphs(source, tmp_path / "store", settings, IN_PROCESS)
    refusal = cli("report", run, "--store", store, "--out", tmp_path / "r.html", fails=True)
    assert "--allow-mismatch" in refusal
    with open_report(run, store=str(store), allow_mismatch=True) as page:
        assert "image size 10 x 10, not" in page.inner_text(".warning")
        assert "No plain training loss was recorded for old" in page.inner_text(".rule")
        assert set(traces(chart(page, "curves"))[1]["y"]) == {None}
        assert dict(zip(*rows(page.locator(".results")), strict=True))["minutes"].startswith("≤")


def test_scarce_pictures_go_to_the_leading_pairs(open_report, study, monkeypatch):
    monkeypatch.setattr(report_page, "SAMPLE_BYTES", 12_000)
    with open_report(study.runs[1]) as page:
        previews = page.evaluate("SECTIONS[0].samples.preview")
        assert sum(map(len, previews[:-1])) <= 12_000 - sum(map(len, study.outcome.names))
        assert len(previews) < len(study.outcome.names)
        # How many samples the pairs have depends on the training, and so on the processor.
        wanted = page.locator(".pairs .sample").count()
        assert page.locator(".pairs img").count() == min(wanted, len(previews))
        assert page.locator(".pairs li:has(img)").count() == 10


def test_a_sweeps_failed_run_is_named_and_left_out(study, tmp_path):
    good = shutil.copytree(study.runs[0], tmp_path / "sweep" / "good")
    (failed := good.with_name("failed")).mkdir()
    (failed / "run.json").write_text(json.dumps(Run(good).card | {"finished": False}))
    write_report([good.parent], report := tmp_path / "report.html")
    assert f"no checkpoint yet: {failed}.<" in report.read_text("utf-8")


def test_too_many_classes_are_refused_before_any_work(cli, graph_run, tmp_path):
    card = json.loads((graph_run / "run.json").read_text())
    card["data"]["classes"] = [str(number) for number in range(12_000)]
    (tmp_path / "run.json").write_text(json.dumps(card))
    refusal = cli("report", tmp_path, "--out", tmp_path / "report.html", fails=True)
    assert "12,000 classes" in refusal
    assert "hiergraph evaluate" in refusal

"""Finds the sample that `hiergraph show` is asked for, and saves its figure."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.encoder import PICTURE_ARRAYS, GraphEncoder, Picture, unpack_picture
from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.scaling import Scaling, log_sums
from hiergraph.pipeline.settings import check_choice, check_range
from hiergraph.pipeline.shapes.encoder import Cloud, PointEncoder
from hiergraph.pipeline.shapes.settings import PointSettings
from hiergraph.pipeline.sources.samples import printable
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES, SHAPE_SUFFIXES
from hiergraph.pipeline.store.layout import Store
from hiergraph.trainer.data.adjacency import find_edges
from hiergraph.trainer.engine.settings import ADJACENCIES
from hiergraph.trainer.viz.figures.clouds import draw_cloud, draw_neighbours
from hiergraph.trainer.viz.figures.hierarchy import draw_hierarchy
from hiergraph.trainer.viz.figures.style import styled

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".webp")


def show(
    subject: str,
    out: Path,
    index: int = 0,
    split: str | None = None,
    adj: str | None = None,
    segments: int | None = None,
    run: str | None = None,
) -> None:
    """Draw a file, or the sample at `index` of a store's split, in the source's order."""
    check_choice("adj", adj or "hierarchy", ADJACENCIES)
    path = Path(subject)
    is_file = path.is_file() or (
        path.suffix.lower() in IMAGE_SUFFIXES | SHAPE_SUFFIXES and not path.is_dir()
    )
    if out.suffix.lower() not in _FORMATS or out.resolve() == path.resolve():
        raise HiergraphError(f"--out must be a new figure that ends in {', '.join(_FORMATS)}.")
    if (run and adj) or (segments and (run or not is_file)):
        raise HiergraphError("A run fixes --adj and --segments, and a store fixes --segments.")
    store = None if is_file else Store(subject)
    sample, title = _from_store(store, split, index) if store else (None, printable(path.name))
    with styled():
        if run:
            figure, verdict = _draw_with_run(run, store, sample or path)
            title += f": {verdict}"
        else:
            figure = _draw(sample or _encode(path, segments), adj or "hierarchy", store)
        figure.suptitle(title, fontweight="bold")
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out)


def _encode(path: Path, segments: int | None) -> Picture | Cloud:
    if path.suffix.lower() in SHAPE_SUFFIXES:
        return PointEncoder(PointSettings()).encode(path)
    return GraphEncoder(GraphSettings(segments or GraphSettings.segments)).encode(path)


def _from_store(store: Store, split: str | None, index: int) -> tuple[Picture | Cloud, str]:
    split = split or ("test" if store.splits["test"] else "train")
    in_source_order = np.argsort(store.column(split, "index"), kind="stable")
    check_range("index", index, 0, len(in_source_order) - 1)
    row = in_source_order[index]
    for part in store.parts(split):
        if row < part.samples:
            break
        row -= part.samples
    names = PICTURE_ARRAYS if store.kind == "graphs" else Cloud._fields
    arrays = store.read(part, [*names, "name", "y"])
    title = f"{arrays['name'][row]} ({store.classes[arrays['y'][row]]})"
    if store.kind == "graphs":
        return unpack_picture(arrays, row), title
    return Cloud(*(arrays[name][row] for name in names)), title


def _draw(sample: Picture | Cloud, adj: str, store: Store | None) -> Figure:
    if isinstance(sample, Cloud):
        return draw_cloud(sample.pos[: sample.distinct])
    image, tree = sample
    # A lone file has no training statistics, so its kNN graph uses its own.
    scaling = (
        Scaling(**store.manifest["scaling"]) if store else Scaling.from_sums([], log_sums(tree.x))
    )
    x, ptr = scaling.apply(tree.x), np.array([0, len(tree.x)])
    edge_index, *_ = find_edges(adj, x, tree.parent, ptr, [tree.superpixels])
    return draw_hierarchy(image, tree, adj, edge_index, None)


def _draw_with_run(name: str, store: Store | None, sample: Any) -> tuple[Figure, str]:
    from hiergraph.trainer.nn.dgcnn import DGCNN
    from hiergraph.trainer.runs.evaluation import check_compatible
    from hiergraph.trainer.runs.prediction import Preprocessor
    from hiergraph.trainer.runs.run import Run
    from hiergraph.trainer.viz.figures.explanations import neighbours_by_layer, region_relevance

    run = Run(name)
    preprocessor = Preprocessor(run)
    if store:
        check_compatible(run, store)
    if not isinstance(sample, Cloud):  # a stored image is described again, with the run's features
        sample = preprocessor.encoder.encode(sample if isinstance(sample, Path) else sample[0])
    batch = preprocessor.batch([sample])
    probability, label = run.model(batch)[0].detach().softmax(0).max(0)
    verdict = f"{run.name} says {run.classes[label]} ({probability:.0%})"
    if not isinstance(sample, Cloud):
        relevance = region_relevance(run.model, batch, int(label))
        adj = str(run.settings.adj)
        image, tree = sample
        return draw_hierarchy(image, tree, adj, batch.edge_index.numpy(), relevance), verdict
    pos = batch.pos.numpy()
    if not isinstance(run.model, DGCNN):
        return draw_cloud(pos), verdict
    corner = int((pos @ [1, -1, -1]).argmax())  # low and facing the viewer, as a leg's tip is
    return draw_neighbours(pos, corner, neighbours_by_layer(run.model, batch, corner)), verdict

"""Finds the sample that `hiergraph show` is asked for, and saves its figure."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.pictures import PICTURE_ARRAYS, unpack_picture
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.scaling import Scaling, log_sums
from hiergraph.pipeline.settings import check_range
from hiergraph.pipeline.sources.samples import printable
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES, SHAPE_SUFFIXES
from hiergraph.pipeline.store.layout import Store
from hiergraph.trainer.viz.colours import palette_of
from hiergraph.trainer.viz.figures import clouds
from hiergraph.trainer.viz.figures.images import ImagePanels
from hiergraph.trainer.viz.figures.layout import Row, draw_all, draw_alone, styled
from hiergraph.trainer.viz.figures.trees import dendrogram
from hiergraph.trainer.viz.stored import locate, read, source_order

if TYPE_CHECKING:
    from hiergraph.trainer.runs.run import Run

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".webp")
_PANELS_OF_A_RUN = ("prediction", "relevance", "regions", "neighbours")


def show(subject: str, out: Path, panel: str | None = None, **options: Any) -> None:
    """Save the figure that `draw` makes."""
    out = out.expanduser()
    if out.suffix.lower() not in _FORMATS or out.resolve() == Path(subject).expanduser().resolve():
        raise HiergraphError(f"--out must be a new figure that ends in {', '.join(_FORMATS)}.")
    with styled():
        figure = draw(subject, panel, **options)
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out, dpi=300 if panel else None, bbox_inches="tight" if panel else None)


def draw(
    subject: str,
    panel: str | None = None,
    *,
    index: int = 0,
    split: str | None = None,
    adj: str | None = None,
    run: str | None = None,
    allow_mismatch: bool = False,
    **stages: Any,
) -> Figure:
    """A file, or the sample at `index` of a store's split. `stages` are `GraphSettings`."""
    path = Path(subject).expanduser()
    is_file = path.is_file() or (
        path.suffix.lower() in IMAGE_SUFFIXES | SHAPE_SUFFIXES and not path.is_dir()
    )
    stages = {name: value for name, value in stages.items() if value not in (None, {})}
    if (run and adj) or (stages and (run or not is_file)):
        raise HiergraphError(
            "--segments, --segmenter, --hierarchy and --set are for an image file: a store or a "
            "run has its own. A run has its own --adj too."
        )
    if panel in _PANELS_OF_A_RUN and not run:
        raise HiergraphError(f"--panel {panel} shows a model's work, so it needs --run RUN.")
    opened = None
    if run:
        from hiergraph.trainer.runs.run import Run  # torch is loaded only for a run

        opened = Run(run)
    if is_file:
        rows, title = _of_file(path, adj or "hierarchy", opened, stages)
    else:
        store = Store(subject)
        split = split or ("test" if store.splits["test"] else "train")
        rows, title = _of_store(store, split, index, adj or "hierarchy", opened, allow_mismatch)
    return draw_alone(rows, panel) if panel else draw_all(rows, printable(title))


def _of_file(path: Path, adj: str, run: "Run | None", stages: Any) -> tuple[list[Row], str]:
    if run:
        from hiergraph.trainer.viz.figures.explanations import explain

        sample = run.encoder.encode(path)
        panels = ImagePanels(sample.image, sample.tree) if run.data["kind"] == "graphs" else None
        rows, verdict = explain(run, run.batch([sample]), panels, {})
        return rows, f"{path.name}: {verdict}"
    if path.suffix.lower() in SHAPE_SUFFIXES:
        from hiergraph.pipeline.shapes.encoder import PointEncoder
        from hiergraph.pipeline.shapes.settings import PointSettings

        cloud = PointEncoder(PointSettings()).encode(path)
        return clouds.views(cloud.pos[: cloud.distinct]), path.name
    from hiergraph.pipeline.images.encoder import GraphEncoder
    from hiergraph.pipeline.images.settings import GraphSettings

    picture = GraphEncoder(GraphSettings(**stages)).fitted_to(path).encode(path)
    panels = ImagePanels(picture.image, picture.tree)
    # A lone file has no training statistics, so its kNN graph uses its own.
    edges = _edges(adj, panels, Scaling.from_sums([], log_sums(picture.tree.x)))
    return panels.rows(adj, edges, {}, {}), path.name


def _of_store(
    store: Store, split: str, index: int, adj: str, run: "Run | None", allow_mismatch: bool
) -> tuple[list[Row], str]:
    places = source_order(store, split)
    check_range("index", index, 0, len(places) - 1)
    ((part, (row,)),) = locate(store, split, places[[index]])
    masked = "mask" in part.digests
    names = ("pos", "distinct") if store.kind == "clouds" else PICTURE_ARRAYS + ("mask",) * masked
    arrays, panels, masks = read(store, part, [*names, "name", "y"]), None, {}
    title = f"{split} #{index}, source {arrays['name'][row]}"
    title += "" if masked else f" ({store.classes[arrays['y'][row]]})"
    if store.kind == "graphs":
        picture = unpack_picture(arrays, row)
        panels = ImagePanels(picture.image, picture.tree)
        masks = {} if picture.mask is None else {"truth": picture.mask}
    if run:
        from hiergraph.trainer.viz.figures.explanations import explain

        if mismatch := "; ".join(run.mismatch(store, allow_mismatch)):
            say(mismatch := f"\nThe store does not match the run: {mismatch}.")
        batcher = run.unchecked_loader(store, split, run.classes).batcher
        batch = batcher([(store.read(part, batcher.stored_names(part.digests)), np.array([row]))])
        numbering = np.array([*map(run.classes.index, store.classes), -1])
        rows, verdict = explain(run, batch, panels, {n: numbering[m] for n, m in masks.items()})
        return rows, f"{title}: {verdict}{mismatch}"
    if not panels:
        return clouds.views(arrays["pos"][row, : arrays["distinct"][row]]), title
    edges = _edges(adj, panels, Scaling(**store.manifest["scaling"]))
    return panels.rows(adj, edges, masks, palette_of(store.manifest)), title


def _edges(adj: str, panels: ImagePanels, scaling: Scaling) -> np.ndarray:
    """The loader's edges. Importing it, and so torch, would take longer than all the rest."""
    from hiergraph.trainer.data.adjacency import Forest
    from hiergraph.trainer.data.registry import ADJACENCIES

    adjacency, tree = ADJACENCIES[adj], panels.tree
    parent, level = tree.parent.astype(np.int64), dendrogram(tree)[:, 1].astype(np.int64)
    pos, ptr = panels.centres.astype(np.float32), np.array([0, len(parent)])
    forest = Forest(scaling.apply(tree.x), pos, parent, level, ptr, tree.pairs.T.copy())
    if adjacency.details["batched"]:
        return adjacency.target(forest).edge_index
    from hiergraph.trainer.data.edges import find_edges

    return find_edges(adjacency, forest, lambda _: "the image").edge_index

"""Commands that build stores and look into them."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hiergraph.cli import options as o
from hiergraph.cli.output import print_json
from hiergraph.cli.startup import quick_imports
from hiergraph.pipeline.errors import DamagedPartError
from hiergraph.pipeline.images.settings import DEFAULT_SEGMENTS, DEFAULT_SIZE, GraphSettings
from hiergraph.pipeline.overrides import split_assignments
from hiergraph.pipeline.shapes.settings import PointSettings
from hiergraph.pipeline.spreadsheets import write_csv

if TYPE_CHECKING:
    from hiergraph.pipeline.store.layout import Store


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


Labels = Annotated[
    str | None, _text("TABLE.csv", "Columns file and label, and perhaps split and group.")
]
Fold = Annotated[str | None, _text("I/K", "Test on the I-th of K folds, counted from 1.")]
Shares = Annotated[str | None, _text("60/20/20", "Percentages for train, val and test.")]
Groups = Annotated[bool, Option(help="Keep each subfolder of a class in one split.")]
Like = Annotated[
    str | None, _text("RUN_OR_STORE", "Prepare the samples exactly as those were prepared.")
]
_SPLIT = "official keeps the source's splits; stratified pools them and splits 80/5/15."


def graphs(
    source: o.Source,
    out: o.StoreOut,
    segments: Annotated[
        int | None,
        Option(help=f"Superpixels to aim for. [default: {DEFAULT_SEGMENTS}; more with masks]"),
    ] = None,
    features: Annotated[
        str, Option(help="rich, paper, a plug-in's or hf:NAME, joined by +.")
    ] = GraphSettings.features,
    views: Annotated[
        int, Option(help="Copies of each training image: itself, then augmented ones.")
    ] = GraphSettings.views,
    size: Annotated[
        int | None,
        Option(help=f"Resize the longer side to this. [default: shrink to at most {DEFAULT_SIZE}]"),
    ] = None,
    mirror: Annotated[
        bool | None, Option(help="Mirror every second view. [default: only for CIFAR]")
    ] = None,
    turn: Annotated[
        bool, Option("--turn", help="Turn the views by quarters, for images with no way up.")
    ] = False,
    segmenter: Annotated[
        str, Option(help="slic, felzenszwalb, quickshift, watershed or a plug-in's.")
    ] = GraphSettings.segmenter,
    hierarchy: Annotated[
        str, Option(help="area, volume, dynamics, ward or a plug-in's.")
    ] = GraphSettings.hierarchy,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="As in segmenter.compactness=30. Repeats."),
    ] = None,
    rgb_bands: Annotated[
        str | None, _text("4,3,2", "The bands, counted from 1, that are segmented and drawn.")
    ] = None,
    masks: Annotated[
        str | None, _text("FOLDER", "Label regions, from masks that mirror SOURCE.")
    ] = None,
    ignore: Annotated[str | None, _text("VALUES", "Mask values that are no class.")] = None,
    classes: Annotated[
        str | None, _text("NAMES.txt", "The masks' classes, one on each line.")
    ] = None,
    labels: Labels = None,
    split: Annotated[str, Option(help=_SPLIT)] = "official",
    fold: Fold = None,
    shares: Shares = None,
    groups: Groups = True,
    like: Like = None,
    limit: o.Limit = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    skip_bad: o.SkipBad = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Turn images into a store of superpixel hierarchies.

    SOURCE is cifar10, cifar100, digits, a folder of class folders, images beside masks, an archive
    of either, or an .npz.
    """
    with quick_imports():
        from hiergraph.pipeline import JobOptions, build_graphs

    stages = segmenter, hierarchy, split_assignments(assignments or ())
    store = build_graphs(
        source,
        out,
        GraphSettings(
            segments, features, views, size, mirror, *stages, rgb_bands, ignore, classes, turn
        ),
        JobOptions(limit, workers, scheduler, overwrite, skip_bad),
        split,
        labels=labels,
        masks=masks,
        fold=fold,
        shares=shares,
        groups=groups,
        like=_prepared_as(like),
    )
    _describe(out, store)


def points(
    source: o.Source,
    out: o.StoreOut,
    split: Annotated[
        str | None, Option(help=f"{_SPLIT} [default: official; for modelnet10, stratified]")
    ] = None,
    points: Annotated[int, Option(help="Points to store for each shape.")] = PointSettings.points,
    features: Annotated[
        str, Option(help="Any of normals+colour+size. [default: none]", show_default=False)
    ] = PointSettings.features,
    labels: Labels = None,
    fold: Fold = None,
    shares: Shares = None,
    groups: Groups = True,
    variant: Annotated[
        str | None, _text("NAME", "Which HDF5 files to take, where there are several versions.")
    ] = None,
    like: Like = None,
    limit: o.Limit = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    skip_bad: o.SkipBad = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Turn meshes or point clouds into a store of point clouds.

    SOURCE is modelnet10, modelnet40, a folder of class folders or HDF5 files, or an archive of one.
    """
    with quick_imports():
        from hiergraph.pipeline import JobOptions, build_points

    store = build_points(
        source,
        out,
        PointSettings(points, features),
        JobOptions(limit, workers, scheduler, overwrite, skip_bad),
        split,
        labels=labels,
        fold=fold,
        shares=shares,
        groups=groups,
        variant=variant,
        like=_prepared_as(like),
    )
    _describe(out, store)


def inspect(
    store: o.Store,
    verify: Annotated[bool, Option("--verify", help="Check every part's digests.")] = False,
    json: o.Json = False,
    samples: Annotated[
        bool, Option("--samples", help="List each sample's name, split and label, as CSV.")
    ] = False,
) -> None:
    """Describe a store."""
    with quick_imports():
        from hiergraph.pipeline import Store

    opened = Store(store)
    if verify and (damaged := opened.damaged_parts()):
        raise DamagedPartError(
            f"{store} has damaged parts: {', '.join(damaged)}. "
            "Run the command that built it again to repair them."
        )
    manifest = opened.manifest
    if samples and json:
        print_json(list(opened.samples()))
    elif samples:
        write_csv(sys.stdout, [("name", "split", "label")])
        write_csv(sys.stdout, (sample.values() for sample in opened.samples()))
    elif json:
        shown = manifest.keys() - {"parts", "scaling", "same_content"}
        print_json({"splits": opened.splits, **{k: v for k, v in manifest.items() if k in shown}})
    else:
        _describe(store, opened, verify)
        for sentence in (*manifest.get("notices", ()), *manifest.get("split_notes", ())):
            print("note     ", sentence)
        for name, reason in manifest.get("left_out", {}).items():
            print(f"left out  {name}: {reason}")


def _describe(address: str, store: "Store", is_verified: bool = False) -> None:
    given = store.manifest["settings"].items()
    settings = [f"{key} {value}" for key, value in given if value not in (None, "", {})]
    more = len(store.classes) - 20
    print(f"{address}: {store.kind} in {len(store.all_parts)} parts{', verified' * is_verified}")
    print("splits   ", ", ".join(f"{name} {count:,}" for name, count in store.splits.items()))
    print("classes  ", ", ".join(store.classes[:20]) + f" and {more} more" * (more > 0))
    print("settings ", ", ".join(settings))
    print("digest   ", store.digest)
    for name, reason in store.manifest["skipped"].items():
        print(f"skipped   {name}: {reason}")


def _prepared_as(like: str | None) -> dict[str, Any] | None:
    """The manifest of a store, or what a run has kept of its store's."""
    from hiergraph.pipeline.store.layout import Store, is_store

    if like is None:
        return None
    if is_store(like):
        return Store(like).manifest
    from hiergraph.trainer import Run

    return Run(like).data

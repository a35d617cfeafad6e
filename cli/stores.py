"""Commands that build stores and look into them."""

from typing import Annotated

from typer import Option

from hiergraph.cli import options as o
from hiergraph.cli.output import print_json
from hiergraph.cli.startup import quick_imports
from hiergraph.pipeline.errors import DamagedPartError
from hiergraph.pipeline.images.settings import DEFAULT_SIZE, GraphSettings
from hiergraph.pipeline.shapes.settings import PointSettings


def graphs(
    source: o.Source,
    out: o.StoreOut,
    segments: Annotated[int, Option(help="Superpixels to aim for.")] = GraphSettings.segments,
    features: Annotated[str, Option(help="rich or paper.")] = GraphSettings.features,
    views: Annotated[
        int, Option(help="Copies of each training image: itself, then augmented ones.")
    ] = GraphSettings.views,
    size: Annotated[
        int | None,
        Option(help=f"Resize the longer side to this. [default: shrink to at most {DEFAULT_SIZE}]"),
    ] = None,
    limit: o.Limit = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    skip_bad: o.SkipBad = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Turn images into a store of superpixel hierarchies.

    SOURCE is cifar10, cifar100, digits, a folder of class folders, an archive of one, or an .npz.
    """
    with quick_imports():
        from hiergraph.pipeline import JobOptions, build_graphs

    settings = GraphSettings(segments, features, views, size)
    build_graphs(source, out, settings, JobOptions(limit, workers, scheduler, overwrite, skip_bad))
    inspect(out)


def points(
    source: o.Source,
    out: o.StoreOut,
    split: Annotated[
        str | None,
        Option(
            help="official keeps the source's splits; stratified pools them and splits 80/5/15. "
            "[default: stratified for ModelNet, else official]"
        ),
    ] = None,
    points: Annotated[int, Option(help="Points to store for each shape.")] = PointSettings.points,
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

    job = JobOptions(limit, workers, scheduler, overwrite, skip_bad)
    build_points(source, out, PointSettings(points), job, split)
    inspect(out)


def inspect(
    store: o.Store,
    verify: Annotated[bool, Option("--verify", help="Check every part's digests.")] = False,
    json: o.Json = False,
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
    if json:
        summary = {key: value for key, value in manifest.items() if key not in ("parts", "scaling")}
        print_json({"splits": opened.splits, **summary})
        return
    settings = {key: value for key, value in manifest["settings"].items() if value is not None}
    more = len(opened.classes) - 20
    print(f"{store}: {opened.kind} in {len(opened.all_parts)} parts{', verified' * verify}")
    print("splits   ", ", ".join(f"{name} {count:,}" for name, count in opened.splits.items()))
    print("classes  ", ", ".join(opened.classes[:20]) + f" and {more} more" * (more > 0))
    print("settings ", ", ".join(f"{key} {value}" for key, value in settings.items()))
    print("digest   ", opened.digest)
    for name, reason in manifest["skipped"].items():
        print(f"skipped   {name}: {reason}")

"""Build a store from a source of images or shapes."""

from collections.abc import Callable
from functools import partial

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.job.parts import Encoder
from hiergraph.pipeline.job.plan import Job, JobOptions
from hiergraph.pipeline.shapes.settings import PointSettings
from hiergraph.pipeline.sources import Address, open_images, open_shapes
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.scratch import scratch_folder
from hiergraph.pipeline.store.writer import open_for_writing


def build_graphs(
    source: Address,
    out: Address,
    settings: GraphSettings | None = None,
    options: JobOptions | None = None,
    split: str | None = None,
    *,
    labels: Address | None = None,
    masks: Address | None = None,
    fold: str | None = None,
    shares: str | None = None,
    groups: bool = True,
    like: Record | None = None,
) -> Store:
    """Turn a data set's name, an archive or a folder of images into a store of hierarchies.

    The other arguments are the options of `hiergraph graphs`, which `SourceOptions` describes.
    `like` is a store's `manifest` or a run's `data`, which then decides all but the views.
    """
    from hiergraph.pipeline.images.encoder import GraphEncoder

    settings = settings or GraphSettings()
    if like:
        views: Record = {name: getattr(settings, name) for name in ("views", "mirror", "turn")}
        _check_like(like, "graphs", settings != GraphSettings(**views))
        like = {**like, "settings": like["settings"] | views}
    encoder = GraphEncoder.like(like) if like else GraphEncoder(settings)
    asked: Record = {
        "labels": labels,
        "masks": masks,
        "fold": fold,
        "shares": shares,
        "groups": groups,
    }
    open_source = partial(open_images, source, split=split, **asked)
    return _build(open_source, out, encoder, options or JobOptions())


def build_points(
    source: Address,
    out: Address,
    settings: PointSettings | None = None,
    options: JobOptions | None = None,
    split: str | None = None,
    *,
    labels: Address | None = None,
    fold: str | None = None,
    shares: str | None = None,
    groups: bool = True,
    variant: str | None = None,
    like: Record | None = None,
) -> Store:
    """Turn a data set's name, an archive or a folder of shapes into a store of point clouds.

    `split` is "official" to keep the source's own splits, or "stratified" to pool them and split
    each class afresh, which is the default only for ModelNet10 by name. The other arguments are
    as for `build_graphs`.
    """
    from hiergraph.pipeline.shapes.encoder import PointEncoder

    if like:
        _check_like(like, "clouds", settings not in (None, PointSettings()))
    encoder = PointEncoder.like(like) if like else PointEncoder(settings or PointSettings())
    asked: Record = {
        "labels": labels,
        "fold": fold,
        "shares": shares,
        "groups": groups,
        "variant": variant,
    }
    open_source = partial(open_shapes, source, split=split, **asked)
    return _build(open_source, out, encoder, options or JobOptions())


def _check_like(like: Record, kind: str, has_settings: bool) -> None:
    if like["kind"] != kind:
        raise HiergraphError(f"--like names something made of {like['kind']}, not of {kind}.")
    if has_settings:
        views = ", but for --views, --mirror and --turn" if kind == "graphs" else ""
        raise HiergraphError(
            f"--like decides how samples are prepared: leave those options out{views}."
        )


def _build(
    open_source: Callable[..., Samples], out: Address, encoder: Encoder, options: JobOptions
) -> Store:
    location = Location(out)
    with open_for_writing(location) as writer, scratch_folder(location) as scratch:
        if (writer.manifest() or {}).get("format_version") == 1 and not options.overwrite:
            open_source = partial(open_source, groups=False)  # it is only compared, and knew none
        samples = open_source(scratch, options.limit, skip_bad=options.skip_bad)
        return Job(samples, writer, encoder, options).run()

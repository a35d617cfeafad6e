"""Build a store from a source of images or shapes."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.job.parts import Encoder
from hiergraph.pipeline.job.plan import JobOptions, run_job
from hiergraph.pipeline.shapes.settings import PointSettings
from hiergraph.pipeline.sources import open_images, open_shapes
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.layout import Store, StoreWriter, open_for_writing
from hiergraph.pipeline.store.location import Location

Address = str | os.PathLike[str]


def build_graphs(
    source: Address,
    out: Address,
    settings: GraphSettings | None = None,
    options: JobOptions | None = None,
) -> Store:
    """Turn a data set's name, an archive or a folder of images into a store of hierarchies."""
    from hiergraph.pipeline.images.encoder import GraphEncoder

    job = options or JobOptions()
    encoder = GraphEncoder(settings or GraphSettings())
    return _build(lambda scratch: open_images(source, scratch, job.limit), out, encoder, job)


def build_points(
    source: Address,
    out: Address,
    settings: PointSettings | None = None,
    options: JobOptions | None = None,
    split: str | None = None,
) -> Store:
    """Turn a data set's name, an archive or a folder of shapes into a store of point clouds.

    `split` is "official" to keep the source's own splits, or "stratified" to pool them and split
    each class afresh. The default is "stratified" for ModelNet's layout, and otherwise "official".
    """
    from hiergraph.pipeline.shapes.encoder import PointEncoder

    job = options or JobOptions()
    encoder = PointEncoder(settings or PointSettings())
    return _build(lambda scratch: open_shapes(source, scratch, job.limit, split), out, encoder, job)


def _build(
    open_source: Callable[[Path], Samples], out: Address, encoder: Encoder, options: JobOptions
) -> Store:
    with open_for_writing(Location(out)) as writer, _scratch_folder(writer) as scratch:
        return run_job(open_source(scratch), writer, encoder, options)


@contextmanager
def _scratch_folder(writer: StoreWriter) -> Iterator[Path]:
    """Where an archive is unpacked: inside a local store, since every worker can see that."""
    if not writer.location.is_local:
        with tempfile.TemporaryDirectory(prefix="hiergraph-") as folder:
            yield Path(folder)
        return
    writer.scratch.remove()
    try:
        yield Path(writer.scratch.address)
    finally:
        writer.scratch.remove()

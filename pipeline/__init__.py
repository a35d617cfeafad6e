"""Images and shapes to a sharded Zarr store. Nothing here imports torch."""

from typing import TYPE_CHECKING

from hiergraph.pipeline.lazy import lazy_exports

if TYPE_CHECKING:
    from hiergraph.pipeline.build import build_graphs as build_graphs
    from hiergraph.pipeline.build import build_points as build_points
    from hiergraph.pipeline.errors import HiergraphError as HiergraphError
    from hiergraph.pipeline.images.columns import COLUMNS as COLUMNS
    from hiergraph.pipeline.images.graph import RegionTree as RegionTree
    from hiergraph.pipeline.images.graph import image_to_graph as image_to_graph
    from hiergraph.pipeline.job import JobOptions as JobOptions
    from hiergraph.pipeline.settings import GraphSettings as GraphSettings
    from hiergraph.pipeline.settings import PointSettings as PointSettings
    from hiergraph.pipeline.store import Store as Store

__all__, __getattr__ = lazy_exports(
    __name__,
    {
        "build": ["build_graphs", "build_points"],
        "errors": ["HiergraphError"],
        "images.columns": ["COLUMNS"],
        "images.graph": ["RegionTree", "image_to_graph"],
        "job": ["JobOptions"],
        "settings": ["GraphSettings", "PointSettings"],
        "store": ["Store"],
    },
)

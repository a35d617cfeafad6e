"""A user's options to the batcher that serves them, or to an error that says why none can."""

from collections.abc import Sequence

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.columns import COLUMNS
from hiergraph.pipeline.scaling import Scaling
from hiergraph.pipeline.settings import check_range
from hiergraph.pipeline.store.digests import digest_array
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.data.batches import SIZE_COLUMNS, Batcher, CloudBatcher, GraphBatcher
from hiergraph.trainer.data.preparation import how_built
from hiergraph.trainer.data.registry import ADJACENCIES

Columns = str | Sequence[str] | None
"""Feature sets joined by "+", a list of single columns, or None for all that there are."""
Scale = bool | Scaling | float
"""True for the data's own training statistics, False for none, or another manifest's."""


def make_batcher(
    manifest: Record,
    name: object,
    adj: str,
    columns: Columns,
    scale: Scale,
    points: int,
    *,
    classes: Sequence[str] | None = None,
    pixels: bool = False,
) -> Batcher:
    """The batcher for data as `manifest` describes it. Errors call that data `name`."""
    wanted = chosen_columns(manifest, columns, name)
    number_of = {column: number for number, column in enumerate(manifest.get("columns", ()))}
    numbers = [number_of[column] for column in wanted]
    scale = scale_of(manifest) if scale is True else scale
    prepared = how_built(manifest) | {"columns": wanted}
    if classes is not None:
        _check_classes(manifest["classes"], classes, name)

    if manifest["kind"] == "clouds":
        _check_clouds(manifest, points, pixels, name)
        has_size = not set(SIZE_COLUMNS).isdisjoint(wanted)
        typical = float(scale) if has_size and scale and not isinstance(scale, Scaling) else None
        prepared |= {"points": points, "scaling": typical and f"by a typical size of {typical}"}
        return CloudBatcher(manifest, prepared, numbers, classes, points, typical)

    adjacency, scaling = ADJACENCIES[adj], _selected(scale, wanted, name)
    digest = scaling and digest_array(np.array([scaling.mean, scaling.std], np.float32))[:12]
    prepared |= {"scaling": digest and f"by statistics {digest}", "edges": adj}
    return GraphBatcher(manifest, prepared, numbers, classes, adjacency, scaling, pixels)


def scale_of(manifest: Record) -> Scale:
    """The `scale` that prepares any store as this one's, or this run's, own data."""
    if "scaling" in manifest:
        return Scaling(**manifest["scaling"])
    return manifest.get("typical_size") or False


def chosen_columns(manifest: Record, columns: Columns, name: object = "The store") -> list[str]:
    """The names of the columns of `x`. Those of a cloud follow its three coordinates."""
    stored = list(manifest.get("columns", ()))
    if columns is None or columns == "":
        return stored
    built_in = COLUMNS if manifest["kind"] == "graphs" else {"none": ()}
    known = {**built_in, **manifest.get("feature_sets", {})}
    sets = {term: members for term, members in known.items() if set(members) <= set(stored)}
    if not isinstance(columns, str):
        if missing := [column for column in columns if column not in stored]:
            raise HiergraphError(
                f"{name} lacks {len(missing)} of the columns, such as {missing[0]}. Rebuild it "
                "with the --features that give them."
            )
        return list(columns)
    terms = [term.strip() for term in columns.split("+")]
    if missing := [term for term in terms if term not in sets]:
        raise HiergraphError(
            f"{name} lacks the {missing[0]} columns. --columns takes any of {', '.join(sets)}, "
            f"joined by +. For others, rebuild it with `--features {columns}`."
        )
    return list(dict.fromkeys(column for term in terms for column in sets[term]))


def _selected(scale: Scale, columns: list[str], name: object) -> Scaling | None:
    if not scale:
        return None
    if not isinstance(scale, Scaling):
        raise HiergraphError(f"For graphs, scale is True, False or a Scaling, not {scale!r}.")
    if missing := sorted(set(columns) - set(scale.columns)):
        raise HiergraphError(
            f"The scaling has no statistics for {len(missing)} columns of {name}, such as "
            f"{missing[0]}. Choose the features that it was made for."
        )
    return scale.select(columns)


def _check_classes(stored: Sequence[str], classes: Sequence[str], name: object) -> None:
    known = set(classes)
    if unknown := [label for label in stored if label not in known]:
        raise HiergraphError(
            f"{name} has classes that are not among those to number it by: "
            f"{', '.join(unknown[:10])}. Use a store of those classes."
        )


def _check_clouds(manifest: Record, points: int, pixels: bool, name: object) -> None:
    check_range("points", points, 1)
    if points > (pool := manifest["settings"]["points"]):
        raise HiergraphError(
            f"{name} holds {pool:,} points for each shape, fewer than {points:,}. Rebuild it "
            f"with `hiergraph points SOURCE --out STORE --points {points} --overwrite`."
        )
    if pixels:
        raise HiergraphError(f"{name} holds clouds, which have no pixels.")

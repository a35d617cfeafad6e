"""How data was prepared, and whether that is how a trained model's data was."""

from collections.abc import Iterable, Sequence

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.stored import preparation
from hiergraph.pipeline.store.layout import Record

_DEFAULT_STAGES = {"segmenter": "slic", "hierarchy": "area"}
_IMAGE_SIZE, _COLUMNS = "image size", "columns"


def how_built(manifest: Record) -> Record:
    """What a store's build decided about each sample, whichever columns and edges are taken."""
    if manifest["kind"] == "clouds":
        return {"kind": "clouds"}
    settings = manifest["settings"]
    return {
        "kind": "graphs",
        "segments": settings.get("segments"),
        **{stage: settings.get(stage) or default for stage, default in _DEFAULT_STAGES.items()},
        "stage settings": settings.get("parameters") or None,
        **preparation(manifest),
        **image_size(
            manifest.get("image_shape"), manifest.get("longest_side"), settings.get("size")
        ),
    }


def image_size(shape: Sequence[int] | None, longest: int | None, size: int | None) -> Record:
    """The images' one `shape` if they have one, their `longest` side, and any `size` given them."""
    return {_IMAGE_SIZE: {"shape": shape and list(shape), "longest": longest, "size": size}}


def build_differences(trained: Record, other: Record) -> list[str]:
    """In words, how a store was built otherwise than a run's data. Both are manifests."""
    return _differences(how_built(trained), how_built(other))


def check_prepared(batcher: object, data: object) -> None:
    """Refuse a batch or a `Data` that says it was not prepared as `batcher` prepares them."""
    given, wanted = getattr(data, "prepared", None), getattr(batcher, "prepared", None)
    if not isinstance(given, dict) or wanted is None or given == wanted:
        return
    if found := _differences(wanted, given):
        raise HiergraphError(
            f"This data was not prepared as the model's training data was: {'; '.join(found)}. "
            "Use `run.transform(image_or_file)` for one sample, and `run.loader(store, split)` "
            "for a store. To skip this check, set `data.prepared = None`."
        )


def _differences(trained: Record, given: Record) -> list[str]:
    names: Iterable[str] = trained if trained["kind"] == given["kind"] else ["kind"]
    return [
        f"{name} {_in_words(name, given.get(name))}, not {_in_words(name, trained[name])}"
        for name in names
        if not _agree(name, trained[name], given.get(name))
    ]


def _agree(name: str, trained: Record, given: Record | None) -> bool:
    if name != _IMAGE_SIZE or given is None:
        return trained == given
    # The sizes agree if the run's own transform could have given these.
    if trained["shape"]:
        return trained["shape"] == given["shape"]
    if trained["size"]:
        return trained["size"] == given["longest"] and bool(given["size"] or given["shape"])
    return given["longest"] <= trained["longest"] and given["size"] in (None, trained["longest"])


def _in_words(name: str, value: Record | None) -> str:
    if not value:
        return "none"
    if name == _IMAGE_SIZE and value["shape"]:
        return "{} x {}".format(*value["shape"])
    if name == _IMAGE_SIZE:
        return f"{'' if value['size'] else 'up to '}{value['longest']} on the longer side"
    if name == _COLUMNS:
        names = list(value)
        return ", ".join(names) if len(names) < 10 else f"{names[0]} to {names[-1]} ({len(names)})"
    return str(value)

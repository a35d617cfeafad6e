"""Where predicted masks go. They never replace an image, a user's own mask, or each other."""

from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from hiergraph.pipeline.errors import HiergraphError

_SIGNATURE = ("Software", "hiergraph")


def mask_paths(files: list[tuple[Path, Path]], out: Path) -> list[Path]:
    """For each file and its name: `out/NAME.png`."""
    paths = [out / name.with_suffix(".png") for _, name in files]
    owners: dict[str, Path] = {}
    for (file, _), path in zip(files, paths, strict=True):
        if (other := owners.setdefault(str(path).casefold(), file)) != file:
            raise HiergraphError(f"{other} and {file} would both have the mask {path}. Rename one.")
        if path.exists() and not _is_ours(path):
            raise HiergraphError(
                f"{path} already exists and is not a predicted mask, so it is left alone. "
                "Choose another --out."
            )
    return paths


def save_mask(mask: Image.Image, path: Path) -> None:
    text = PngInfo()
    text.add_text(*_SIGNATURE)
    path.parent.mkdir(parents=True, exist_ok=True)
    mask.save(path, pnginfo=text)


def _is_ours(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return _SIGNATURE in image.info.items()
    return False

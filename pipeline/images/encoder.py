"""Images as the job sees them, and as a store holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.backbone import PREFIX, Backbone
from hiergraph.pipeline.images.bands import band_columns, band_features, centroids
from hiergraph.pipeline.images.compact import POSITION, Layout
from hiergraph.pipeline.images.decoding import Content, Decoder, Raster, Shape
from hiergraph.pipeline.images.graph import GraphMaker
from hiergraph.pipeline.images.masks import MaskFormat, at_stored_size, count_by_region
from hiergraph.pipeline.images.notes import sum_up, take_notes, untrained_classes
from hiergraph.pipeline.images.pictures import Picture, join, pack_labels, pack_trees
from hiergraph.pipeline.images.pixels import PixelFormat, key_of_values
from hiergraph.pipeline.images.released import decode_as_released
from hiergraph.pipeline.images.settings import DEFAULT_SEGMENTS, DEFAULT_SIZE, GraphSettings
from hiergraph.pipeline.images.stages import FEATURES
from hiergraph.pipeline.images.views import plan_view
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.digests import digest_json
from hiergraph.pipeline.store.layout import Arrays, Record

FEATURE_VERSION = 2
"""Raise it whenever our code gives other values for the same image, so that no build mixes them."""


@dataclass(frozen=True)
class GraphEncoder:
    """From settings alone, it takes grey and colour images. `fitted` and `like` add the rest."""

    kind: ClassVar[str] = "graphs"
    settings: GraphSettings
    shape: Sequence[int] | None = None
    """To match a store, the one shape of its images."""
    longest: int | None = None
    """The longest side that is left as it is, where there is no `shape` or `size`."""
    pixel_format: PixelFormat = field(default_factory=PixelFormat)
    mask_format: MaskFormat | None = None
    backbones: Sequence[Backbone] = ()
    layout: Layout | None = None
    """With None, features are packed as they are, in `x`."""
    is_like_a_store: bool = False
    only_jpegs: bool = False
    """With no twin in another format to match, a large JPEG's key can be that of its draft."""
    typical_pixels: float = DEFAULT_SIZE**2
    notices: Sequence[str] = ()

    def __post_init__(self) -> None:
        # Names are looked up now, since a worker has the stages but not the registry.
        _ = self.maker, self.our_columns
        if not self.backbones:
            names = [name for name in self._feature_names if name.startswith(PREFIX)]
            found = [Backbone.find(name.removeprefix(PREFIX)) for name in names]
            object.__setattr__(self, "backbones", found)

    @classmethod
    def like(cls, manifest: Mapping[str, Any]) -> "GraphEncoder":
        """The encoder that prepares new images as this store's were."""
        given = manifest["settings"]
        masks, layout = manifest.get("mask_format"), manifest.get("layout")
        encoder = cls(
            GraphSettings(
                **{f.name: given[f.name] for f in fields(GraphSettings) if f.name in given}
            ),
            manifest["image_shape"],
            manifest["longest_side"],
            PixelFormat(**manifest.get("pixel_format", {"released": True})),
            MaskFormat(**masks) if masks else None,
            [Backbone(**backbone) for backbone in manifest.get("backbones", [])],
            Layout(**layout) if layout else None,
            is_like_a_store=True,
        )
        if list(encoder.columns) != list(manifest["columns"]):
            raise HiergraphError(
                f"--features {given['features']} no longer gives the columns that it did. Pass the "
                "plug-in as it was, or build and train again."
            )
        for stage, code in manifest.get("plugins", {}).items():
            if encoder.maker.code.get(stage) != code:
                say(f"The code of the {stage} has changed, so its graphs may differ from before.")
        return encoder

    def fitted(self, samples: Samples) -> "GraphEncoder":
        """With all that is chosen from the training images and the masks."""
        from hiergraph.pipeline.images.fitting import fit

        return fit(self, samples)

    def fitted_to(self, content: Content) -> "GraphEncoder":
        """For one image that belongs to no store: with its own bands and range."""
        from hiergraph.pipeline.images.survey import fit_pixel_format, look_at

        glances = look_at([content], self.decoder)
        return replace(self, pixel_format=fit_pixel_format(glances, self.rgb_bands))

    @property
    def views(self) -> int:
        return self.settings.views

    @property
    def rgb_bands(self) -> list[int] | None:
        return [int(band) for band in self.settings.rgb_bands or ()] or None

    @cached_property
    def maker(self) -> GraphMaker:
        chosen = self.settings
        features = "+".join(self._registered_names) or "basic"
        segments = chosen.segments or DEFAULT_SEGMENTS
        return GraphMaker(segments, features, chosen.segmenter, chosen.hierarchy, chosen.parameters)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.shape_for, self.pixel_format.bands, self.rgb_bands is not None)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        made = self.maker.columns if self._registered_names else ()
        return (*made, *(column for columns in self.added_sets.values() for column in columns))

    @property
    def added_sets(self) -> dict[str, list[str]]:
        """The columns that follow those of the registered feature sets."""
        pixels = self.pixel_format
        bands = {"bands": band_columns(pixels.bands)} if pixels.measures_bands else {}
        return bands | {PREFIX + backbone.name: backbone.columns for backbone in self.backbones}

    @cached_property
    def our_columns(self) -> frozenset[str]:
        """Those of the built-in feature sets."""
        stages = [FEATURES[name] for name in self._registered_names]
        return frozenset(c for stage in stages if stage.is_ours for c in stage.details["columns"])

    @property
    def _feature_names(self) -> list[str]:
        return list(dict.fromkeys(name.strip() for name in self.settings.features.split("+")))

    @cached_property
    def _registered_names(self) -> list[str]:
        return [name for name in self._feature_names if not name.startswith(PREFIX)]

    def shape_for(self, height: int, width: int) -> Shape:
        """The longer side becomes `size`. Without one, only a large image is shrunk."""
        if self.shape:
            return self.shape[0], self.shape[1]
        longer = max(height, width)
        scale = (self.settings.size or min(longer, self.longest or DEFAULT_SIZE)) / longer
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def part_size(self, samples: Samples) -> int:
        from hiergraph.pipeline.images.sizes import part_size

        return part_size(self)

    def expected_bytes(self, samples: Samples) -> int:
        from hiergraph.pipeline.images.sizes import expected_bytes

        return expected_bytes(self, samples)

    def decode(self, content: Content | Raster) -> Raster:
        if isinstance(content, Raster):
            return content
        return decode_as_released(content) if self.pixel_format.released else self.decoder(content)

    def content_key(self, content: Content | Raster) -> int:
        """Equal for equal pixels in any file format, before they are scaled or resized."""
        decoder = self.decoder if self.only_jpegs else replace(self.decoder, shape_for=None)
        if isinstance(content, Raster) and content.source is not None:
            is_changed = self.pixel_format.released or (content.is_draft and not self.only_jpegs)
            content = content.source if is_changed else content
        return key_of_values(content if isinstance(content, Raster) else decoder(content))

    def encode(
        self, content: Content | Raster, index: int = 0, view: int = 0, mask: Content | None = None
    ) -> Picture:
        """From a path, a Pillow image, or an array of shape H x W, H x W x C or C x H x W."""
        raster = self.decode(content)
        shape = self.shape_for(*raster.shape)
        image, bands = self.pixel_format.prepare(raster, shape)
        labels = None if mask is None else self._masks().read(mask, raster.shape)
        moved = plan_view(shape, index, view, bool(self.settings.mirror), self.settings.turn)
        image = moved.of(image) if view else image
        tree = self.maker(image)
        if not self._registered_names:
            tree = replace(tree, x=tree.x[:, :0])
        if bands is not None:
            tree = replace(tree, x=np.hstack([tree.x, band_features(moved.of(bands), tree)]))
        if labels is None:
            return Picture(image, tree, raster.shape)
        counts = count_by_region(labels, len(self._masks().classes), tree, moved)
        return Picture(image, tree, raster.shape, counts, at_stored_size(labels, moved))

    def paint(self, picture: Picture, leaf_classes: np.ndarray) -> Image.Image:
        """A palette image of class numbers at the file's own size, from each leaf's class."""
        superpixels = picture.tree.superpixels
        shape = picture.file_shape or picture.image.shape[:2]
        return self._masks().paint(superpixels, np.asarray(leaf_classes), (shape[0], shape[1]))

    def _masks(self) -> MaskFormat:
        if self.mask_format is None:
            raise HiergraphError("These graphs were built with no masks, so regions have no class.")
        return self.mask_format

    def pack(self, encoded: Sequence[Picture]) -> tuple[Arrays, Record]:
        """The arrays as stored, and notes for `describe`. Backbones run here, in batches."""
        images, trees = [p.image for p in encoded], [p.tree for p in encoded]
        width = len(self.columns)
        learned = sum(backbone.width for backbone in self.backbones)
        blocks = [join((tree.x for tree in trees), np.float32, width - learned)]
        blocks += [join(b.pool(images, trees), np.float32, b.width) for b in self.backbones]
        if not self.our_columns.issuperset(POSITION):
            blocks.append(join(map(centroids, trees), np.float32, 2))
        x = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
        if self.layout:
            arrays = self.layout.compact(x)
        elif x.shape[1] > width:
            arrays = {"x": x[:, :width].copy(), "pos": x[:, width:].copy()}
        else:
            arrays = {"x": x}
        arrays |= pack_trees(encoded)
        if self.mask_format:
            arrays |= pack_labels(encoded, len(self.mask_format.classes))
        return arrays, take_notes(encoded, x)

    def identity(self) -> Record:
        """Everything that decides what `encode` and `pack` give."""
        sizes = {"shape": self.shape and list(self.shape), "longest": self.longest}
        # These follow from the rest, and would only lengthen a list of differences.
        implied = ("columns", "feature_sets", "classes", "layout")
        known = self.description()
        return {
            "feature_version": FEATURE_VERSION,
            "column_digest": digest_json([known["columns"], known["layout"]]),
            **asdict(self.settings),
            **sizes,
            "only_jpegs": self.only_jpegs,
            **{name: value for name, value in known.items() if name not in implied},
        }

    def description(self) -> Record:
        """The manifest's fields that are known before any image is encoded."""
        sets = {name: list(FEATURES[name].details["columns"]) for name in self._registered_names}
        described: Record = {
            "columns": list(self.columns),
            "feature_sets": sets | self.added_sets,
            "layout": self.layout and asdict(self.layout),
            "pixel_format": asdict(self.pixel_format),
            "plugins": self.maker.code,
            "backbones": [asdict(backbone) for backbone in self.backbones],
        }
        if masks := self.mask_format:
            described |= {"task": "regions", "classes": masks.classes, "mask_format": asdict(masks)}
        return described

    def describe(self, notes: Sequence[Record], training: Sequence[Record]) -> Record:
        found = sum_up(notes, training, self.columns)
        made = "{mean:,.1f} on average ({least:,} to {most:,})".format_map(found["superpixels"])
        notices = [f"Aiming for {self.maker.segments:,} superpixels an image made {made}."]
        if self.mask_format and (absent := untrained_classes(training, self.mask_format.classes)):
            notices.append(f"No training mask has these classes: {', '.join(absent)}.")
        return self.description() | found | {"notices": [*self.notices, *notices]}

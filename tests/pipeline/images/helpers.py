"""An encoder's work on a few files, without the job around it."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from hiergraph.pipeline import GraphSettings
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table


def write(folder, images, suffix=".png", **options):
    """Arrays or Pillow images, as numbered files."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}{suffix}" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        if isinstance(image, Image.Image):
            image.save(path, **options)
        elif suffix == ".tif":
            tifffile.imwrite(path, image, **options)
        else:
            Image.fromarray(image).save(path, **options)
    return paths


def samples_of(paths, masks=(), splits=None, **fields):
    table = make_table([np.zeros(1, int)] * len(paths), splits or [TRAIN] * len(paths))
    return Samples(Path(), list(map(str, paths)), [], table, masks=list(masks), **fields)


def fitted(paths, masks=(), splits=None, **settings):
    return GraphEncoder(GraphSettings(**settings)).fitted(samples_of(paths, masks, splits))


def packed(encoder, paths, masks=()):
    """A part's arrays, and the manifest as JSON gives it back."""
    pairs = zip(paths, masks or [None] * len(paths), strict=True)
    arrays, notes = encoder.pack([encoder.encode(path, mask=mask) for path, mask in pairs])
    manifest = {"settings": asdict(encoder.settings), **encoder.describe([notes], [notes])}
    return arrays, json.loads(json.dumps(manifest))


def pixels_of(encoder, content):
    """What would be segmented."""
    raster = encoder.decode(content)
    return encoder.pixel_format.prepare(raster, encoder.shape_for(*raster.shape))[0]

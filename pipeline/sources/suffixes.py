"""Which files count as samples."""

from hiergraph.pipeline.images.decoding import readable_suffixes

# Pillow may lack the last few. They are listed so that they are reported, not passed over.
IMAGE_SUFFIXES = readable_suffixes() | {".heic", ".heif", ".avif", ".jxl", ".webp"}
SHAPE_SUFFIXES = frozenset(
    {".off", ".ply", ".obj", ".stl", ".npy", ".xyz", ".txt", ".csv", ".tsv", ".pts"}
)

"""Which files count as samples."""

# HEIC and AVIF are listed so that they are reported as unreadable, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".heic", ".avif"}
)
SHAPE_SUFFIXES = frozenset({".off", ".ply", ".obj", ".stl", ".npy", ".xyz", ".txt", ".csv"})

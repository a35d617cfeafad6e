"""The largest inputs that are accepted, each set well above real use."""

MAX_FILE_PIXELS = 120_000_000
MAX_IMAGE_SIDE = 4096
MAX_SEGMENTS = 2000
MAX_VIEWS = 100
MAX_FACES = 20_000_000
MAX_VERTICES = 20_000_000
MAX_POINTS = 100_000
MAX_SHAPE_FILE_BYTES = 2 * 1024**3
MAX_CONCAVE_CORNERS = 1000


def check_mesh_size(vertices: int, faces: int) -> None:
    if vertices > MAX_VERTICES or faces > MAX_FACES:
        raise ValueError(
            f"it has {vertices:,} vertices and {faces:,} faces, and the limits are "
            f"{MAX_VERTICES:,} and {MAX_FACES:,}"
        )

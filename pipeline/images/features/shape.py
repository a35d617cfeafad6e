"""The convex hull and the moments of a connected set of pixels."""

import numpy as np

from hiergraph.pipeline.jit import kernel


@kernel
def convex_area(ys: np.ndarray, xs: np.ndarray, top: int, bottom: int) -> int:
    """The pixels in `skimage.morphology.convex_hull_image`, counted in exact integers.

    Only each row's two ends can be on the hull, and its right side is its left side mirrored.
    """
    rows = bottom - top
    ends = np.full((2, rows), 2**30, np.int64)
    for i in range(len(ys)):
        ends[0, ys[i] - top] = min(ends[0, ys[i] - top], xs[i])
        ends[1, ys[i] - top] = min(ends[1, ys[i] - top], -xs[i])
    return rows - _sum_of_first_columns(ends[0]) - _sum_of_first_columns(ends[1])


@kernel
def _sum_of_first_columns(ends: np.ndarray) -> int:
    """Add up, over the rows, the first pixel that is not left of the hull.

    The hull goes round the midpoints of the pixels' sides, so coordinates are doubled.
    """
    rows = len(ends)
    hull_y, hull_x = np.empty(2 * rows + 1, np.int64), np.empty(2 * rows + 1, np.int64)
    size = 0
    for y in range(-1, 2 * rows):
        x = 2 * min(ends[max(y, 0) // 2], ends[min((y + 1) // 2, rows - 1)]) - (y % 2 == 0)
        while size >= 2 and (hull_x[size - 1] - hull_x[size - 2]) * (y - hull_y[size - 2]) >= (
            x - hull_x[size - 2]
        ) * (hull_y[size - 1] - hull_y[size - 2]):
            size -= 1
        hull_y[size], hull_x[size] = y, x
        size += 1
    total = side = 0
    for y in range(0, 2 * rows, 2):
        while hull_y[side + 1] < y:
            side += 1
        rise, run = hull_y[side + 1] - hull_y[side], hull_x[side + 1] - hull_x[side]
        total += int(np.ceil((hull_x[side] * rise + run * (y - hull_y[side])) / (2 * rise)))
    return total


@kernel
def moment_features(ys: np.ndarray, xs: np.ndarray, hu: np.ndarray) -> tuple[float, float]:
    """Fill in Hu's seven invariants, and return the eccentricity and the orientation."""
    area = len(ys)
    sum_y, sum_x = ys.sum(), xs.sum()
    yy = xx = xy = yyy = yyx = yxx = xxx = 0.0
    for i in range(area):
        # Scaled by the area to be whole numbers, so that a symmetry cancels exactly.
        y, x = float(area * ys[i] - sum_y), float(area * xs[i] - sum_x)
        yy, xx, xy = yy + y * y, xx + x * x, xy + x * y
        yyy, yyx, yxx, xxx = yyy + y * y * y, yyx + y * y * x, yxx + y * x * x, xxx + x * x * x
    second = 1 / float(area) ** 4
    third = second / (area * np.sqrt(area))
    _hu(
        yy * second,
        xx * second,
        xy * second,
        yyy * third,
        yyx * third,
        yxx * third,
        xxx * third,
        hu,
    )

    gap = np.sqrt((yy - xx) ** 2 + 4 * xy**2)
    eccentricity = np.sqrt(2 * gap / (yy + xx + gap)) if area > 1 else 0.0
    if yy == xx:  # the sign of the authors' graphs; scikit-image has since reversed it
        return eccentricity, -np.pi / 4 if xy > 0 else np.pi / 4
    return eccentricity, 0.5 * np.arctan2(2 * xy, yy - xx)


@kernel
def _hu(
    yy: float, xx: float, xy: float, yyy: float, yyx: float, yxx: float, xxx: float, out: np.ndarray
) -> None:
    """Hu (1962), from the normalised central moments."""
    a, b = yyy + yxx, yyx + xxx
    c, d = yyy - 3 * yxx, 3 * yyx - xxx
    out[0] = yy + xx
    out[1] = (yy - xx) ** 2 + 4 * xy**2
    out[2] = c**2 + d**2
    out[3] = a**2 + b**2
    out[4] = c * a * (a**2 - 3 * b**2) + d * b * (3 * a**2 - b**2)
    out[5] = (yy - xx) * (a**2 - b**2) + 4 * xy * a * b
    out[6] = d * a * (a**2 - 3 * b**2) - c * b * (3 * a**2 - b**2)

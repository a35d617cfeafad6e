"""The convex hull and the moments of a connected set of pixels.

The set is the first `area` columns of `places`, whose rows are y and x.
"""

import numpy as np

from hiergraph.pipeline.jit import helper

LEFT, RIGHT, HULL_Y, HULL_X = range(4)


@helper
def convex_area(places: np.ndarray, area: int, top: int, rows: int, scratch: np.ndarray) -> int:
    """The pixels in `skimage.morphology.convex_hull_image`. `scratch` is 4 x rows, or wider.

    Only each row's two ends can be on the hull, and its right side is its left side mirrored.
    """
    for y in range(rows):
        scratch[LEFT, y] = scratch[RIGHT, y] = 2**30
    for i in range(area):
        row = np.uint32(places[0, i] - top)
        scratch[LEFT, row] = min(scratch[LEFT, row], places[1, i])
        scratch[RIGHT, row] = min(scratch[RIGHT, row], -places[1, i])
    total = rows
    for side in (LEFT, RIGHT):
        total -= _sum_of_first_columns(scratch, side, rows)
    return total


@helper
def _sum_of_first_columns(scratch: np.ndarray, side: int, rows: int) -> int:
    """Add up, over the rows, the first pixel that is not left of the hull.

    The hull goes round the midpoints of the pixels' sides. That is the hull of their centres,
    with each steep edge moved half a pixel across, and each shallow one half a pixel up or down.
    """
    last, leftmost = -1, scratch[side, 0]
    for y in range(rows):
        x = scratch[side, y]
        while last > 0:
            y0, x0 = scratch[HULL_Y, last - 1], scratch[HULL_X, last - 1]
            if (scratch[HULL_X, last] - x0) * (y - y0) < (x - x0) * (scratch[HULL_Y, last] - y0):
                break
            last -= 1
        last, leftmost = last + 1, min(leftmost, x)
        scratch[HULL_Y, last], scratch[HULL_X, last] = y, x
    total = leftmost
    for corner in range(last):
        x = scratch[HULL_X, corner]
        rise = scratch[HULL_Y, corner + 1] - scratch[HULL_Y, corner]
        run = scratch[HULL_X, corner + 1] - x
        # A corner's row is bounded by the edge that leads from it towards the leftmost one.
        offset = 2 * max(run, 0) - max(rise, abs(run))
        for y in range(rise):
            total += x + int(np.ceil((2 * run * y + offset) / (2 * rise)))
    return total


@helper
def moment_features(places: np.ndarray, area: int) -> tuple[float, float, tuple[float, ...]]:
    """The eccentricity, the orientation and Hu's seven invariants."""
    sum_y = sum_x = 0
    for i in range(area):
        sum_y, sum_x = sum_y + places[0, i], sum_x + places[1, i]
    yy = xx = xy = yyy = yyx = yxx = xxx = 0.0
    for i in range(area):
        # Scaled by the area to be whole numbers, so that a symmetry cancels exactly.
        y, x = float(area * places[0, i] - sum_y), float(area * places[1, i] - sum_x)
        yy, xx, xy = yy + y * y, xx + x * x, xy + x * y
        yyy, yyx, yxx, xxx = yyy + y * y * y, yyx + y * y * x, yxx + y * x * x, xxx + x * x * x
    second = 1 / float(area) ** 4
    third = second / (area * np.sqrt(area))
    hu = _hu(
        yy * second, xx * second, xy * second, yyy * third, yyx * third, yxx * third, xxx * third
    )
    gap = np.sqrt((yy - xx) ** 2 + 4 * xy**2)
    eccentricity = np.sqrt(2 * gap / (yy + xx + gap)) if area > 1 else 0.0
    if yy == xx:  # the sign of the authors' graphs; scikit-image has since reversed it
        return eccentricity, -np.pi / 4 if xy > 0 else np.pi / 4, hu
    return eccentricity, 0.5 * np.arctan2(2 * xy, yy - xx), hu


@helper
def _hu(
    yy: float, xx: float, xy: float, yyy: float, yyx: float, yxx: float, xxx: float
) -> tuple[float, ...]:
    """Hu (1962), from the normalised central moments."""
    a, b = yyy + yxx, yyx + xxx
    c, d = yyy - 3 * yxx, 3 * yyx - xxx
    return (
        yy + xx,
        (yy - xx) ** 2 + 4 * xy**2,
        c**2 + d**2,
        a**2 + b**2,
        c * a * (a**2 - 3 * b**2) + d * b * (3 * a**2 - b**2),
        (yy - xx) * (a**2 - b**2) + 4 * xy * a * b,
        d * a * (a**2 - 3 * b**2) - c * b * (3 * a**2 - b**2),
    )

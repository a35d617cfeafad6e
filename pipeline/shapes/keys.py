"""A key that recognises a shape in another file format.

Formats round coordinates differently, and order and share vertices differently, so a hash of the
numbers would tell copies apart. The key hashes a few sums over the whole shape instead, each
rounded far more coarsely than any format rounds.
"""

from collections.abc import Sequence

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.pipeline.shapes.shape import to_unit_scale
from hiergraph.pipeline.store.digests import key_of_bytes

_WAVE_COUNT = 8
_WAVES = np.random.RandomState(0).uniform(-1, 1, (4, _WAVE_COUNT))  # x, y, z and a phase
_PLACE_STEPS = 2**12
_WAVE_STEPS = 2**8  # about 100 values for each wave, and so 2^53 for unrelated clouds
_OFF_TIES = 0.382  # drawn shapes have round sums, which must not lie on a step's edge


def shape_key(
    vertices: np.ndarray, triangles: np.ndarray | None, attributes: Sequence[np.ndarray] = ()
) -> int:
    """`attributes` are V x 3 values of about unit size, such as colours, that count as well."""
    scaled, exponent = to_unit_scale(vertices)
    cells = np.arange(len(vertices)).repeat(3).reshape(-1, 3) if triangles is None else triangles
    centre, radius = _centre_and_radius(scaled, cells)
    radius = radius or 1.0
    place = np.append(np.arcsinh(centre / radius), np.log2(radius) + exponent)
    unit = (scaled - centre) / radius
    waves = [_wave_sums(values, cells) for values in (unit, *(unit + a for a in attributes))]
    # Sums over n unrelated points spread as the root of n, and so does their rounding error.
    steps = np.append(place * _PLACE_STEPS, np.array(waves) * _WAVE_STEPS / np.sqrt(len(cells)))
    counts = [len(cells), triangles is None]
    return key_of_bytes(np.append(np.floor(steps + _OFF_TIES), counts).astype("<i8").tobytes())


@kernel
def _centre_and_radius(vertices: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of all cells' corners, and their root mean square distance from it."""
    uses = np.zeros(len(vertices))
    for cell in range(len(cells)):
        for corner in range(3):
            uses[cells[cell, corner]] += 1
    centre, squares = np.zeros(3), 0.0
    for axis in range(3):
        total = 0.0
        for vertex in range(len(vertices)):
            total += uses[vertex] * vertices[vertex, axis]
        centre[axis] = total / cells.size
        for vertex in range(len(vertices)):
            squares += uses[vertex] * (vertices[vertex, axis] - centre[axis]) ** 2
    return centre, np.sqrt(squares / cells.size)


@inlined
def _middle(values: np.ndarray, cells: np.ndarray, cell: int, axis: int) -> float:
    a, b, c = cells[cell, 0], cells[cell, 1], cells[cell, 2]
    return (values[a, axis] + values[b, axis] + values[c, axis]) * (1 / 3)


@kernel
def _wave_sums(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Fixed zigzag waves through space, each summed over the middles of the cells."""
    sums = np.zeros(_WAVE_COUNT)
    for cell in range(len(cells)):
        x, y = _middle(values, cells, cell, 0), _middle(values, cells, cell, 1)
        z = _middle(values, cells, cell, 2)
        for wave in range(_WAVE_COUNT):
            phase = (
                x * _WAVES[0, wave] + y * _WAVES[1, wave] + z * _WAVES[2, wave] + _WAVES[3, wave]
            )
            sums[wave] += abs(phase - np.rint(phase))
    return sums

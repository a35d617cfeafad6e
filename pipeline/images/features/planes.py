"""Grey, 8-bit Lab and Canny's edges, each equal to OpenCV's at every pixel.

All three are defined in integers. OpenCV itself keeps threads spinning after a call, which only
a setting for the user's whole process would stop.
"""

import numpy as np

from hiergraph.pipeline.images.cielab import RGB_TO_XYZ, linear_light
from hiergraph.pipeline.jit import helper, inlined, kernel

MARGIN = 3
"""Round the Lab planes, so that no filter needs a test for the image's edge."""
_WEAK, _STRONG = 100, 200
_TAN_22 = 13573  # in 15 bits of fraction, as are the weights of grey and the curve

_LEVELS = 255 * 8
_LINEAR = np.rint(_LEVELS * linear_light(0, 255)).astype(np.int32)
_MIX = np.rint(4096 * RGB_TO_XYZ / np.array([[0.950456], [1], [1.088754]])).astype(np.int32)
_SHARES = np.arange(_LEVELS + 2) / _LEVELS
_ROOTS = np.where(_SHARES > 216 / 24389, np.cbrt(_SHARES), _SHARES * 841 / 108 + 16 / 116)
_CURVE = np.rint(2**15 * _ROOTS).astype(np.int32)
_CURVE[[49, 628]] = 9454, 22126  # all but halfway, and OpenCV's float32 falls the other way


@kernel
def grey_plane(image: np.ndarray) -> np.ndarray:
    rgb, grey = image.reshape(-1), np.empty(image.shape[:2], np.uint8)
    flat = grey.reshape(-1)
    for i in range(len(flat)):
        flat[i] = (9798 * rgb[3 * i] + 19235 * rgb[3 * i + 1] + 3735 * rgb[3 * i + 2] + 2**14) >> 15
    return grey


@kernel
def lab_planes(image: np.ndarray) -> np.ndarray:
    """3 x (H + 6) x (W + 6) int16, from 0 to 255. The margin repeats the image's edge."""
    height, width, _ = image.shape
    lab = np.empty((3, height + 2 * MARGIN, width + 2 * MARGIN), np.int16)
    for y in range(height):
        for x in range(width):
            fx, fy, fz = _curved(image[y, x, 0], image[y, x, 1], image[y, x, 2])
            lab[0, y + MARGIN, x + MARGIN] = (296 * fy - 1336934 + 2**14) >> 15
            lab[1, y + MARGIN, x + MARGIN] = 128 + ((500 * (fx - fy) + 2**14) >> 15)
            lab[2, y + MARGIN, x + MARGIN] = 128 + ((200 * (fy - fz) + 2**14) >> 15)
    for channel in range(3):
        _fill_margin(lab[channel], (height, width), False)
    return lab


@inlined
def _curved(red: int, green: int, blue: int) -> tuple[int, int, int]:
    """X, Y and Z over white's, each through Lab's cube root."""
    r, g, b = _LINEAR[red], _LINEAR[green], _LINEAR[blue]

    def along(axis: int) -> int:
        mixed = _MIX[axis, 0] * r + _MIX[axis, 1] * g + _MIX[axis, 2] * b
        return _CURVE[np.uint32((mixed + 2**11) >> 12)]

    return along(0), along(1), along(2)


@helper
def _fill_margin(plane: np.ndarray, shape: tuple[int, int], mirror: bool) -> None:
    """Round an image of that shape, repeat its first pixel, or with `mirror` its second."""
    height, width = shape
    margin = (len(plane) - height) // 2
    down, across = margin + (mirror & (height > 1)), margin + (mirror & (width > 1))
    for step in range(margin):
        for y in range(margin, margin + height):
            plane[y, step], plane[y, -1 - step] = plane[y, across], plane[y, -1 - across]
    for step in range(margin):
        for x in range(plane.shape[1]):
            plane[step, x], plane[-1 - step, x] = plane[down, x], plane[-1 - down, x]


@kernel
def canny_edges(grey: np.ndarray) -> np.ndarray:
    """255 on the edges of the image blurred over 3 x 3, and 0 elsewhere."""
    height, width = grey.shape
    across, down, slope = _sobel(_blurred(grey))
    stride = width + 2
    state = np.zeros(len(slope), np.uint8)  # 1 on a ridge of the slope, and 255 once on an edge
    stack, size = np.empty(grey.size + 1, np.uint32), 0
    for i in range(len(slope)):
        if slope[i] > _WEAK:
            dx, dy = abs(across[i]), abs(down[i]) << 15
            if dy < dx * _TAN_22:
                step, tie = 1, 1
            elif dy > dx * (_TAN_22 + 2**16):
                step, tie = stride, 1
            else:
                step, tie = stride + (1 if (across[i] ^ down[i]) >= 0 else -1), 0
            on_ridge = (slope[i] > slope[i - step]) & (slope[i] + tie > slope[i + step])
            is_strong = on_ridge & (slope[i] > _STRONG)
            state[i], stack[size] = on_ridge + 254 * is_strong, i
            size += is_strong
    while size:
        size -= 1
        corner = stack[size] - stride - 1
        for y in range(3):
            for x in range(3):
                near = np.uint32(corner + y * stride + x)
                if state[near] == 1:
                    state[near], stack[size] = 255, near
                    size += 1
    edges, rows = np.empty_like(grey), state.reshape(height + 2, stride)
    for y in range(height):
        for x in range(width):
            edges[y, x] = 255 * (rows[y + 1, x + 1] >> 7)
    return edges


@helper
def _blurred(grey: np.ndarray) -> np.ndarray:
    """With a margin of one pixel."""
    height, width = grey.shape
    padded = np.empty((height + 2, width + 2), np.int16)
    for y in range(height):
        for x in range(width):
            padded[y + 1, x + 1] = grey[y, x]
    _fill_margin(padded, grey.shape, True)
    out = np.empty_like(padded)
    for y in range(height):
        for x in range(width):
            rows = _along(padded, y, x) + 2 * _along(padded, y + 1, x) + _along(padded, y + 2, x)
            out[y + 1, x + 1] = (rows + 8) >> 4
    _fill_margin(out, grey.shape, False)
    return out


@helper
def _sobel(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slopes across and down, and the sum of their sizes: flat, with a margin of zeros."""
    out = np.zeros((3, padded.shape[0], padded.shape[1]), np.int16)
    for y in range(padded.shape[0] - 2):
        for x in range(padded.shape[1] - 2):
            across = _down(padded, y, x + 2) - _down(padded, y, x)
            down = _along(padded, y + 2, x) - _along(padded, y, x)
            out[0, y + 1, x + 1], out[1, y + 1, x + 1] = across, down
            out[2, y + 1, x + 1] = abs(across) + abs(down)
    flat = out.reshape(3, -1)
    return flat[0], flat[1], flat[2]


@inlined
def _along(plane: np.ndarray, y: int, x: int) -> int:
    return plane[y, x] + 2 * plane[y, x + 1] + plane[y, x + 2]


@inlined
def _down(plane: np.ndarray, y: int, x: int) -> int:
    return plane[y, x] + 2 * plane[y + 1, x] + plane[y + 2, x]

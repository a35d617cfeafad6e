"""Lines of numbers, of any length, read in one pass."""

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel

_POWERS = np.array([float(10**exponent) for exponent in range(23)])  # all exact in float64
_NEWLINE, _RETURN, _SPACE, _HASH, _PLUS, _MINUS, _DOT, _ZERO, _LOWER_E = b"\n\r #+-.0e"


def read_numbers(text: bytes, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Every number from `start` on, and the boundaries of each line's among them.

    Blank lines and `#` comments are passed over.
    """
    values, boundaries, failed_at = _scan(np.frombuffer(text, np.uint8), start)
    if failed_at >= 0:
        line = len(text[: failed_at + 1].splitlines())
        word = text[failed_at : failed_at + 24].split()[0].decode(errors="replace")
        raise ValueError(f"line {line} has {word!r} where a finite number should be")
    return values, boundaries


@kernel
def _scan(text: np.ndarray, at: int) -> tuple[np.ndarray, np.ndarray, int]:
    # A number takes two bytes or more. Pages that are never written cost no memory.
    values, boundaries = np.empty(len(text) // 2 + 1), np.empty(len(text) // 2 + 2, np.int64)
    count = lines = boundaries[0] = 0
    while at <= len(text):
        byte = _byte(text, at)
        if byte in (_NEWLINE, _RETURN):
            if count > boundaries[lines]:
                lines += 1
                boundaries[lines] = count
            at += 1
        elif byte <= _SPACE:
            at += 1
        elif byte == _HASH:
            while _byte(text, at) not in (_NEWLINE, _RETURN):
                at += 1
        else:
            values[count], end = _number(text, at)
            if not np.isfinite(values[count]) or _SPACE < _byte(text, end) != _HASH:
                return values, boundaries, at
            count, at = count + 1, end
    return values[:count], boundaries[: lines + 1], -1


@inlined
def _byte(text: np.ndarray, at: int) -> int:
    return int(text[at]) if at < len(text) else _NEWLINE


@inlined
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    byte = _byte(text, at)
    return -1 if byte == _MINUS else 1, at + (byte in (_MINUS, _PLUS))


@inlined
def _digits(text: np.ndarray, at: int, value: float) -> tuple[float, int]:
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        value = 10 * value + (_byte(text, at) - _ZERO)
        at += 1
    return value, at


@inlined
def _number(text: np.ndarray, at: int) -> tuple[float, int]:
    """The decimal number at `at`, or NaN, and where it ends. It is exact up to 15 digits."""
    sign, start = _sign(text, at)
    value, at = _digits(text, start, 0.0)
    digits, exponent = at - start, 0.0
    if _byte(text, at) == _DOT:
        value, end = _digits(text, at + 1, value)
        digits, exponent, at = digits + end - at - 1, at + 1.0 - end, end
    if _byte(text, at) | 32 == _LOWER_E:
        exponent_sign, start = _sign(text, at + 1)
        written, at = _digits(text, start, 0.0)
        digits, exponent = digits * (at > start), exponent + exponent_sign * written
    power = _POWERS[int(abs(exponent))] if abs(exponent) < len(_POWERS) else 10.0 ** abs(exponent)
    value = value / power if exponent < 0 else value * power
    return sign * value if digits else np.nan, at

"""Lines of numbers, of any length, read in one pass."""

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel

_POWERS = np.array([float(10**exponent) for exponent in range(23)])  # all exact in float64
_NEWLINE, _RETURN, _SPACE, _HASH, _PLUS, _MINUS, _DOT, _ZERO, _LOWER_E = b"\n\r #+-.0e"
_SLASH, _BACKSLASH = b"/\\"
_LOWER_CASE = 32


def read_numbers(text: bytes, start: int = 0, strict: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Every number from `start` on, and the boundaries of each line's among them.

    Blank lines and `#` comments are passed over. Unless `strict`, any other word is NaN.
    """
    values, boundaries, failed_at = _scan(np.frombuffer(text, np.uint8), start, strict)
    _check_scan(text, failed_at)
    return values, boundaries


def read_statements(
    text: bytes, strict: tuple[bytes, ...], lenient: tuple[bytes, ...] = ()
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same for the lines that start with one of these keywords, and which one each has.

    As in OBJ, a backslash joins two lines, and a number may trail references: `7/2/5` is 7.
    """
    keywords = np.array([_pack(keyword) for keyword in strict + lenient])
    *found, failed_at = _scan_statements(np.frombuffer(text, np.uint8), keywords, len(strict))
    _check_scan(text, failed_at)
    return found[0], found[1], found[2]


def columns_of(values: np.ndarray, starts: np.ndarray, first: int = 0) -> np.ndarray:
    """Three numbers of each line, from its `first` on."""
    return values[starts[:, None] + np.arange(first, first + 3)]


def _pack(keyword: bytes) -> int:
    """Up to seven letters as one number."""
    return int.from_bytes(keyword)


def _check_scan(text: bytes, failed_at: int) -> None:
    if failed_at >= 0:
        line = len(text[: failed_at + 1].splitlines())
        word = text[failed_at : failed_at + 24].split()[0].decode(errors="replace")
        raise ValueError(f"line {line} has {word!r} where a finite number should be")


@kernel
def _scan(text: np.ndarray, at: int, strict: bool) -> tuple[np.ndarray, np.ndarray, int]:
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
            at = _line_end(text, at)
        else:
            values[count], end = _number(text, at)
            if not np.isfinite(values[count]) or _SPACE < _byte(text, end) != _HASH:
                if strict:
                    return values, boundaries, at
                values[count] = np.nan
                while _byte(text, end) > _SPACE:
                    end += 1
            count, at = count + 1, end
    return values[:count], boundaries[: lines + 1], -1


@kernel
def _scan_statements(
    text: np.ndarray, keywords: np.ndarray, strict: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    room = len(text) // 2 + 2
    values, boundaries, kinds = np.empty(room), np.empty(room, np.int64), np.empty(room, np.int8)
    at = count = lines = boundaries[0] = 0
    while at < len(text):
        kind, at = _keyword(text, _next_word(text, at), keywords)
        if kind >= 0:
            at = _next_word(text, at)
            while _byte(text, at) not in (_NEWLINE, _RETURN, _HASH):
                values[count], end = _number(text, at)
                after = _byte(text, end)
                is_whole = after <= _SPACE or after in (_HASH, _SLASH, _BACKSLASH)
                if not (is_whole and np.isfinite(values[count])):
                    if kind < strict:
                        return values, boundaries, kinds, at
                    values[count] = np.nan
                count, at = count + 1, _next_word(text, _word_end(text, max(end, at + 1)))
            kinds[lines], boundaries[lines + 1], lines = kind, count, lines + 1
        at = _line_end(text, at) + 1
    return values[:count], boundaries[: lines + 1], kinds[:lines], -1


@inlined
def _keyword(text: np.ndarray, at: int, keywords: np.ndarray) -> tuple[int, int]:
    """Which keyword stands at `at`, in any letter case, or -1, and where the word ends."""
    end, packed = _word_end(text, at), 0
    for letter in range(at, min(end, at + 8)):
        packed = packed << 8 | _byte(text, letter) | _LOWER_CASE
    for kind in range(len(keywords)):
        if keywords[kind] == packed:
            return kind, end
    return -1, end


@inlined
def _next_word(text: np.ndarray, at: int) -> int:
    """Past blanks and joined lines, but not past a line's end."""
    is_joined = False
    while at < len(text):
        byte = _byte(text, at)
        if byte == _BACKSLASH:
            is_joined = True
        elif byte in (_NEWLINE, _RETURN) and is_joined:
            is_joined = byte == _RETURN and _byte(text, at + 1) == _NEWLINE
        elif byte in (_NEWLINE, _RETURN) or byte > _SPACE:
            break
        at += 1
    return at


@inlined
def _word_end(text: np.ndarray, at: int) -> int:
    while _byte(text, at) > _SPACE and _byte(text, at) not in (_HASH, _BACKSLASH):
        at += 1
    return at


@inlined
def _line_end(text: np.ndarray, at: int) -> int:
    while _byte(text, at) not in (_NEWLINE, _RETURN):
        at += 1
    return at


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
    if _byte(text, at) | _LOWER_CASE == _LOWER_E:
        exponent_sign, start = _sign(text, at + 1)
        written, at = _digits(text, start, 0.0)
        digits, exponent = digits * (at > start), exponent + exponent_sign * written
    power = _POWERS[int(abs(exponent))] if abs(exponent) < len(_POWERS) else 10.0 ** abs(exponent)
    value = value / power if exponent < 0 else value * power
    return sign * value if digits else np.nan, at

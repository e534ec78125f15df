"""The scanner of LIBSVM text. Its input ends in a line break, which bounds every loop."""

import numpy as np

from stages.core.runtime.jit import kernel

SOUND, UNORDERED, BAD_PAIR, BAD_VALUE, BAD_INDEX = range(5)
_NEWLINE, _HASH, _COLON, _PLUS, _MINUS, _POINT, _ZERO, _E, _Q, _I, _D = b"\n#:+-.0eqid"
_LOWER_CASE = 32
_MAX_DIGITS = 10**18
_LARGEST_POWER = 308
_POWERS = np.array([float(10**power) for power in range(_LARGEST_POWER + 1)])


@kernel
def _at(text: np.ndarray, at: int) -> np.int64:
    # An unsigned index spares the check for a negative one.
    return np.int64(text[np.uint64(at)])


@kernel
def _is_digit(character: int) -> bool:
    return _ZERO <= character < _ZERO + 10


@kernel
def _ends_word(character: int) -> bool:
    return character <= 32 or character == _HASH


@kernel
def _skip_blanks(text: np.ndarray, at: int) -> int:
    while _at(text, at) <= 32 and _at(text, at) != _NEWLINE:
        at += 1
    return at


@kernel
def _digits(text: np.ndarray, at: int, number: int) -> tuple[int, int, int]:
    """Append digits to `number`: (the next position, the number, the digits that did not fit)."""
    dropped = 0
    while _is_digit(_at(text, at)):
        if number < _MAX_DIGITS // 10:
            number = 10 * number + _at(text, at) - _ZERO
        else:
            dropped += 1
        at += 1
    return at, number, dropped


@kernel
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    character = _at(text, at)
    return at + ((character == _MINUS) | (character == _PLUS)), 1 - 2 * (character == _MINUS)


@kernel
def _number(text: np.ndarray, at: int) -> tuple[int, float]:
    """(the next position, the value or NaN). Exact to 15 digits, and within 2 ulp beyond."""
    start, sign = _sign(text, at)
    at, mantissa, power = _digits(text, start, 0)
    digits = at - start
    if _at(text, at) == _POINT:
        start = at + 1
        at, mantissa, dropped = _digits(text, start, mantissa)
        digits += at - start
        power -= at - start - dropped
    if _at(text, at) | _LOWER_CASE == _E:
        start, exponent_sign = _sign(text, at + 1)
        at, exponent, _ = _digits(text, start, 0)
        power += exponent_sign * exponent
        digits *= at > start
    if not digits or not _ends_word(_at(text, at)) or (mantissa and power > _LARGEST_POWER):
        return at, np.nan
    scale = _POWERS[min(abs(power), _LARGEST_POWER)]
    if power < -_LARGEST_POWER:
        return at, 0.0
    return at, sign * (mantissa * scale if power >= 0 else mantissa / scale)


@kernel
def scan(
    text: np.ndarray,
    remainder: int,
    readers: int,
    max_index: int,
    lines: np.ndarray,
    label_starts: np.ndarray,
    label_bytes: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int, int]:
    """Read the lines whose number is `remainder` modulo `readers`: (rows, state, fault's place)."""
    at = line = rows = count = label_end = 0
    state = SOUND
    while at < len(text):
        at = _skip_blanks(text, at)
        if line % readers == remainder and not _ends_word(_at(text, at)):
            word, digits_end = at, _digits(text, at, 0)[0]
            # A row with no label begins with a pair.
            if digits_end == word or _at(text, digits_end) != _COLON:
                # After a digit `#` begins a comment, and after a letter it is text, as in `C#`.
                while _at(text, at) > 32 and not (
                    _at(text, at) == _HASH and _is_digit(_at(text, at - 1))
                ):
                    label_bytes[label_end] = text[at]
                    label_end, at = label_end + 1, at + 1
            at, previous = _skip_blanks(text, at), -1
            if _at(text, at) | _LOWER_CASE == _Q and _at(text, at + 1) | _LOWER_CASE == _I:
                if _at(text, at + 2) | _LOWER_CASE != _D or _at(text, at + 3) != _COLON:
                    return rows, BAD_PAIR, at
                while not _ends_word(_at(text, at)):
                    at += 1
                at = _skip_blanks(text, at)
            while not _ends_word(_at(text, at)):
                word = at
                at, index, _ = _digits(text, at, 0)
                if at == word or _at(text, at) != _COLON:
                    return rows, BAD_PAIR, word
                if index > max_index:
                    return rows, BAD_INDEX, word
                at, value = _number(text, at + 1)
                if not np.isfinite(value):
                    return rows, BAD_VALUE, word
                state = UNORDERED if index <= previous else state
                columns[np.uint64(count)], values[np.uint64(count)] = index, value
                at, previous, count = _skip_blanks(text, at), index, count + 1
            lines[rows] = line
            rows += 1
            starts[rows], label_starts[rows] = count, label_end
        while _at(text, at) != _NEWLINE:
            at += 1
        at, line = at + 1, line + 1
    return rows, state, at

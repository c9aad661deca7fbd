"""Find the end of one JSON value, and decode one string. The text must go on to a line end."""

import numpy as np

from spark_emb.jit import inlined, kernel

QUOTE, BACKSLASH, COMMA, COLON, BLANK, TAB, LINE_FEED, RETURN = b'"\\,: \t\n\r'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST = b"{}[]"
SOUND, MENDED, BROKEN = range(3)  # what decoding found, from best to worst

_U = ord("u")
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int8)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_FIRST_BYTES = np.array([0, 0xC0, 0xE0, 0xF0])  # of UTF-8, by the number of bytes that follow
_HIGH_HALF, _LOW_HALF, _PAST_HALVES, _REPLACEMENT = 0xD800, 0xDC00, 0xE000, 0xFFFD


@inlined
def past_blanks(text: np.ndarray, at: int) -> int:
    while text[np.uintp(at)] == BLANK or text[np.uintp(at)] == TAB:
        at += 1
    return at


@kernel
def value_end(text: np.ndarray, at: int) -> int:
    depth, in_string = 0, False
    while text[at] != LINE_FEED and text[at] != RETURN:
        byte = text[at]
        if byte == QUOTE:
            in_string = not in_string
        elif in_string:
            if byte == BACKSLASH and text[at + 1] >= BLANK:
                at += 1
        elif byte == OPEN_OBJECT or byte == OPEN_LIST:
            depth += 1
        elif depth == 0 and (byte <= BLANK or byte == COMMA or byte == CLOSE_OBJECT or byte == CLOSE_LIST):
            break
        elif byte == CLOSE_OBJECT or byte == CLOSE_LIST:
            depth -= 1
        at += 1
    return at


@inlined
def _code_unit(text: np.ndarray, at: int) -> int:
    """What the \\uXXXX at `at` stands for, or -1 if there is none."""
    if text[at] != BACKSLASH or text[at + 1] != _U:
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        digit = _HEX[text[place]]
        if digit < 0:
            return -1
        unit = unit * 16 + digit
    return unit


@kernel
def decode_string(text: np.ndarray, quote: int, target: np.ndarray, size: int) -> tuple[int, int]:
    """Append the string that opens at `quote` to `target[:size]`. Returns the new size, and how sound it was."""
    at, health = quote + 1, SOUND
    while True:
        byte = text[np.uintp(at)]
        if byte == QUOTE:
            return size, health
        if byte != BACKSLASH:
            target[np.uintp(size)] = byte
            at, size = at + 1, size + 1
        elif _UNESCAPED[text[at + 1]]:
            target[size] = _UNESCAPED[text[at + 1]]
            at, size = at + 2, size + 1
        else:
            code = _code_unit(text, at)
            if code < 0:
                return size, BROKEN
            at += 6
            if _HIGH_HALF <= code < _PAST_HALVES:
                low = _code_unit(text, at)
                if code < _LOW_HALF <= low < _PAST_HALVES:
                    code, at = 0x10000 + ((code - _HIGH_HALF) << 10) + low - _LOW_HALF, at + 6
                else:
                    code, health = _REPLACEMENT, MENDED
            following = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
            target[size] = _FIRST_BYTES[following] | code >> 6 * following
            for k in range(1, following + 1):
                target[size + k] = 0x80 | (code >> 6 * (following - k)) & 0x3F
            size += following + 1

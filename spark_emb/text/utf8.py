"""Read UTF-8 inside numba loops."""

import numpy as np

from spark_emb.jit import inlined

INVALID = -1


@inlined
def byte_at(text: np.ndarray, i: int, end: int) -> int:
    """0 past the end, so that a scan can look ahead without a check of its own."""
    return int(text[np.uintp(i)]) if i < end else 0


@inlined
def decode(text: np.ndarray, i: int, end: int) -> tuple[int, int]:
    """The code point at `i`, or INVALID, and its length in bytes."""
    lead = byte_at(text, i, end)
    if lead < 0x80:
        return lead, 1
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    code = lead & (0x7F >> length)
    for later in range(i + 1, i + length):
        if byte_at(text, later, end) & 0xC0 != 0x80:
            return INVALID, 1
        code = code << 6 | byte_at(text, later, end) & 0x3F
    least = 0x80 if length == 2 else 0x800 if length == 3 else 0x10000
    if not 0xC2 <= lead <= 0xF4 or not least <= code <= 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        return INVALID, 1
    return code, length


@inlined
def kind_at(text: np.ndarray, kinds: np.ndarray, i: int, end: int) -> tuple[int, int]:
    """The kind and length of the character at `i` of valid text. Past the end it is that of NUL."""
    code, length = decode(text, i, end)
    return int(kinds[np.uintp(code)]), length

"""Rewrite arrays and indented objects as JSON Lines, as they stream past."""

from collections.abc import Iterator

import numpy as np

from spark_emb.jit import kernel
from spark_emb.reading.json.scanning import DEEPEST
from spark_emb.reading.json.values import (
    BACKSLASH,
    BLANK,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    LINE_FEED,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    RETURN,
)

BROKEN_LINE = b"?"
_DEPTH, _IN_STRING, _IS_ESCAPED, _IN_ARRAY, _IN_RECORD, _HAS_BEGUN, _PREVIOUS, _GAP = range(8)
_SEMICOLON, _FORBIDDEN = ord(";"), 1  # no string may hold a control character


@kernel
def _flatten(text: np.ndarray, state: np.ndarray, openers: np.ndarray, lines: np.ndarray) -> tuple[int, int]:
    """Returns the bytes read and written. Stops early where an array of records closes."""
    depth, previous, gap = state[_DEPTH], state[_PREVIOUS], state[_GAP]
    in_string, is_escaped = state[_IN_STRING] != 0, state[_IS_ESCAPED] != 0
    at = size = 0
    while at < len(text):
        byte = text[np.uintp(at)]
        at += 1
        if in_string and byte > QUOTE and byte != BACKSLASH:  # most bytes
            lines[np.uintp(size)], size, is_escaped = byte, size + 1, False
            continue
        ends_line = byte == LINE_FEED or byte == RETURN
        if in_string:
            in_string = not ends_line and (is_escaped or byte != QUOTE)
            is_escaped = byte == BACKSLASH and not is_escaped
            lines[np.uintp(size)], size = _FORBIDDEN if ends_line else byte, size + 1
            gap = LINE_FEED if ends_line else 0
            continue
        if byte <= BLANK:
            gap = LINE_FEED if ends_line or gap == LINE_FEED else BLANK
            continue

        if byte == OPEN_OBJECT and gap == LINE_FEED and 0 < depth <= DEEPEST:
            in_list = openers[depth - 1] == OPEN_LIST and (previous == COMMA or previous == OPEN_LIST)
            if not in_list and previous != COLON:  # no value may start here, so the record before was cut
                depth = 0
        opens = byte == OPEN_OBJECT or byte == OPEN_LIST
        if depth == 0:
            is_array_bracket = byte == (CLOSE_LIST if state[_IN_ARRAY] else OPEN_LIST)
            if is_array_bracket or byte == COMMA or byte == _SEMICOLON:
                state[_IN_RECORD] = False
                if is_array_bracket:
                    state[_IN_ARRAY] = byte == OPEN_LIST
                    if byte == CLOSE_LIST:
                        break
                continue
            if opens or not state[_IN_RECORD]:
                if state[_HAS_BEGUN]:
                    lines[size], size = LINE_FEED, size + 1
                state[_IN_RECORD], state[_HAS_BEGUN], gap = True, True, 0

        if gap:
            lines[np.uintp(size)], size = BLANK, size + 1
        lines[np.uintp(size)], size = byte, size + 1
        in_string, previous, gap = byte == QUOTE, byte, 0
        if opens:
            openers[min(depth, DEEPEST)], depth = byte, depth + 1
        elif depth and (byte == CLOSE_OBJECT or byte == CLOSE_LIST):
            depth -= 1
            state[_IN_RECORD] = depth > 0
    state[_DEPTH], state[_PREVIOUS], state[_GAP] = depth, previous, gap
    state[_IN_STRING], state[_IS_ESCAPED] = in_string, is_escaped
    return at, size


def flattened(chunks: Iterator[bytes], rest: list[bytes] | None = None) -> Iterator[bytes]:
    """A line for each object, and for each item of an outermost array, without a last line end.

    Given `rest`, it stops where the first array closes, and puts there what is left of that chunk.
    """
    state, openers = np.zeros(8, np.int64), np.zeros(DEEPEST + 1, np.uint8)
    for chunk in chunks:
        text, lines = np.frombuffer(chunk, np.uint8), np.empty(2 * len(chunk), np.uint8)
        while len(text):
            read, written = _flatten(text, state, openers, lines)
            yield lines[:written].tobytes()
            text = text[read:]
            if rest is not None and not state[_IN_ARRAY]:
                rest.append(text.tobytes())
                return
    if state[_IN_ARRAY] and not state[_DEPTH] and not state[_IN_STRING]:  # cut between two records
        yield b"\n" + BROKEN_LINE if state[_HAS_BEGUN] else BROKEN_LINE

"""Find where the wanted values of one line of JSON start, 64 bytes at a time.

Only brackets, and the colons of objects on a wanted path, are visited one by one. The rest is checked in the masks:
strings close, brackets pair, and values and separators take turns. Unwanted numbers and escapes are not spelt out.
"""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.reading.json import bits
from spark_emb.reading.json.bits import ALL, NONE, ONE
from spark_emb.reading.json.paths import HAS_CHILDREN, NO_NODE, PARENT, ROOT, Tree, bucket_of, match_key
from spark_emb.reading.json.values import (
    BACKSLASH,
    BLANK,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_OBJECT,
    QUOTE,
    TAB,
    decode_string,
    past_blanks,
)

DEEPEST = 1000
ABSENT = -1
_PAST_BLANK = BLANK + 1
_TO_CLOSER = CLOSE_OBJECT - OPEN_OBJECT  # the same for lists


@inlined
def _forget(nodes: np.ndarray, found: np.ndarray, node: int) -> None:
    """Of a key that is given twice, the last value counts, with nothing of the first."""
    found[node] = ABSENT
    for later in range(node + 1, len(found)):
        if found[nodes[later, PARENT]] == ABSENT:
            found[later] = ABSENT


@inlined
def _without_tabs(text: np.ndarray, at: int, stops: np.uint64, outside: np.uint64) -> np.uint64:
    """Between values, a tab is the one control character that does not end the record."""
    while stops & ~(stops - ONE) & outside and text[at + bits.lowest(stops)] == TAB:
        stops &= stops - ONE
    return stops


@kernel
def scan_record(
    text: np.ndarray, start: int, tree: Tree, found: np.ndarray, closers: np.ndarray, scratch: np.ndarray
) -> int:
    """Fill `found`, by node, for the object or list that opens at `start`. Returns its end, or ABSENT if it is broken.

    A line end and 64 more bytes must follow. `closers` has room for DEEPEST, and `scratch` for the line.
    """
    nodes, buckets, names = tree
    node, depth = ROOT, 0
    node_depth = 1 if text[start] == OPEN_OBJECT else -1  # the depth at which the keys of `node` stand
    last_opening = last_backslash = ABSENT
    in_string = escape_carry = atom_carry = value_carry = separator_carry = NONE
    at = start
    while True:
        backslashes = bits.equal_to(text, at, BACKSLASH)
        escaped, escape_carry = bits.escaped_by(backslashes, escape_carry)
        quotes = bits.equal_to(text, at, QUOTE) & ~escaped
        strings = bits.between_pairs(quotes) ^ in_string
        in_string = NONE - bits.top(strings)
        outside, openings = ~(strings | quotes), quotes & strings

        opens = bits.brackets_like(text, at, OPEN_OBJECT) & outside
        closes = bits.brackets_like(text, at, CLOSE_OBJECT) & outside
        colons = bits.equal_to(text, at, COLON) & outside
        separators = colons | bits.equal_to(text, at, COMMA) & outside
        blanks = bits.less_than(text, at, _PAST_BLANK) & outside
        atoms = outside & ~(opens | closes | separators | blanks)  # numbers, true, false and null

        value_starts = openings | opens | atoms & ~(atoms << ONE | atom_carry)
        atom_carry = bits.top(atoms)
        after_value, value_carry = bits.next_after(quotes & ~strings | closes | atoms, blanks, value_carry)
        after_separator, separator_carry = bits.next_after(separators, blanks, separator_carry)
        stops = value_starts & after_value | separators & ~after_value | closes & after_separator
        stops |= bits.less_than(text, at, BLANK) | backslashes & outside

        ahead = ALL
        if stops:
            stops = _without_tabs(text, at, stops, outside)
            ahead = bits.before_first(stops)
        while True:
            events = (opens | closes | (colons if depth == node_depth else NONE)) & ahead
            if not events:
                break
            place, behind = at + bits.lowest(events), events ^ (events - ONE)
            ahead &= ~behind
            byte = text[np.uintp(place)]
            if byte == COLON:
                key_end = place - 1
                while text[np.uintp(key_end)] <= BLANK:
                    key_end -= 1
                if text[np.uintp(key_end)] != QUOTE:
                    return ABSENT
                key = bits.last_place(openings & behind, at, last_opening) + 1
                if bits.last_place(backslashes & behind, at, last_backslash) < key:
                    child = np.intp(buckets[np.uintp(node), np.uintp(bucket_of(text, key, key_end - key))])
                    if child == NO_NODE:
                        continue
                    child = match_key(nodes, names, child, text, key, key_end - key)
                else:
                    zero = np.intp(0)  # a literal would compile each callee again
                    length, _ = decode_string(text, key - 1, scratch, zero)
                    child = np.intp(buckets[node, bucket_of(scratch, zero, length)])
                    child = match_key(nodes, names, child, scratch, zero, length)
                if child < NO_NODE and found[-child - 1] == ABSENT:
                    child = -child - 1
                if child > ROOT:
                    if found[child] != ABSENT:
                        _forget(nodes, found, child)
                    found[child] = past_blanks(text, place + 1)
                    if nodes[child, HAS_CHILDREN] and text[found[child]] == OPEN_OBJECT:
                        node, node_depth = child, depth + 1
            elif opens & events & behind:
                if depth == DEEPEST:
                    return ABSENT
                closers[np.uintp(depth)] = byte + _TO_CLOSER
                depth += 1
            else:
                if depth == node_depth:
                    node, node_depth = nodes[np.uintp(node), PARENT], depth - 1
                depth -= 1
                if closers[np.uintp(depth)] != byte:
                    return ABSENT
                if depth == 0:
                    return place + 1
        if stops:
            return ABSENT
        last_opening = bits.last_place(openings, at, last_opening)
        last_backslash = bits.last_place(backslashes, at, last_backslash)
        at += bits.WIDTH

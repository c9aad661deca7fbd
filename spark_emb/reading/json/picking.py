"""Fit each line of a block to a shape, and write out its text and its post's number."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.reading.json.paths import ROOT, Keys, Tree, build_tree
from spark_emb.reading.json.scanning import ABSENT, DEEPEST, scan_record
from spark_emb.reading.json.shapes import Field, Shape, parts_of
from spark_emb.reading.json.values import (
    BROKEN,
    COMMA,
    LINE_FEED,
    MENDED,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    RETURN,
    SOUND,
    decode_string,
    past_blanks,
    value_end,
)
from spark_emb.reading.records import EMPTY, MALFORMED, NO_TEXT

# The columns of a picked row. Where each kept node's value starts and stops comes after them.
LINE_END, TEXT_END, SHAPE, POST_NUMBER, FLAGS, FIRST_SPAN = range(6)
HAS_POST, IS_MENDED, IS_LIST = 1, 2, 4

_LAST_RESORTS = Shape(note=NO_TEXT), Shape(note=EMPTY), Shape(note=MALFORMED)  # every record fits the first
_BLANK_LINE, _BROKEN_LINE = -2, -1  # places among the shapes, from the end
_SIGNS, _TEXT, _POST = range(3)
_LITERAL, _NO_TEMPLATE = -1, -1
_MOST_ROWS, _MOST_BYTES = 1 << 14, 1 << 20  # of one call
_LITERALS_ROOM = 256
_N = ord("n")
_ATOM_STARTS = np.isin(np.arange(256), list(b"-0123456789tfNI{["))
_MIXER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class _Templates(NamedTuple):
    """Choice c (three for each shape) has the templates from `choices[c]` up to `choices[c + 1]`, and so on down."""

    choices: np.ndarray
    templates: np.ndarray
    parts: np.ndarray  # rows of a node or _LITERAL, and a start and stop in `literals`
    literals: np.ndarray


@kernel
def _first_filled(text: np.ndarray, found: np.ndarray, rules: _Templates, choice: int) -> int:
    for template in range(rules.choices[choice], rules.choices[choice + 1]):
        is_filled = True
        for part in range(rules.templates[template], rules.templates[template + 1]):
            node, start, stop = rules.parts[part, 0], rules.parts[part, 1], rules.parts[part, 2]
            if node == _LITERAL:
                continue
            at = found[node]
            is_filled = at != ABSENT and (start < stop or text[at] != _N)
            while is_filled and start < stop:
                is_filled = text[at] == rules.literals[start]
                at, start = at + 1, start + 1
            if not is_filled:
                break
        if is_filled:
            return template
    return _NO_TEMPLATE


@inlined
def _fit(text: np.ndarray, found: np.ndarray, rules: _Templates, shape: int) -> tuple[int, int]:
    """The first shape from this one on that fits, and the template of its text."""
    while True:
        signs, texts = 3 * shape + _SIGNS, 3 * shape + _TEXT
        needs_sign = rules.choices[signs] < rules.choices[signs + 1]
        if not needs_sign or _first_filled(text, found, rules, signs) != _NO_TEMPLATE:
            template = _first_filled(text, found, rules, texts)
            if template != _NO_TEMPLATE or rules.choices[texts] == rules.choices[texts + 1]:
                return shape, template
        shape += 1


@kernel
def _write(
    text: np.ndarray, found: np.ndarray, rules: _Templates, template: int, target: np.ndarray, size: int
) -> tuple[int, int]:
    """Append a filled template: strings decoded, other values as they stand. Returns the size and the health."""
    worst = SOUND
    for part in range(rules.templates[template], rules.templates[template + 1]):
        node = rules.parts[part, 0]
        if node == _LITERAL:
            for at in range(rules.parts[part, 1], rules.parts[part, 2]):
                target[size], size = rules.literals[at], size + 1
        elif text[found[node]] == QUOTE:
            size, health = decode_string(text, found[node], target, size)
            worst = max(worst, health)
        elif _ATOM_STARTS[text[found[node]]]:
            for at in range(found[node], value_end(text, found[node])):
                target[size], size = text[at], size + 1
        else:
            worst = BROKEN
    return size, worst


@inlined
def _number(data: np.ndarray, start: int, stop: int) -> int:
    number = _MIXER
    for at in range(start, stop):
        number = (number ^ np.uint64(data[np.uintp(at)])) * _MIXER
        number ^= number >> _HALF
    return np.int64(number)  # type: ignore[return-value]


@inlined
def _ends_line(text: np.ndarray, at: int) -> bool:
    return text[at] == LINE_FEED or text[at] == RETURN


@kernel
def _pick(
    text: np.ndarray,
    at: int,
    stop: int,
    tree: Tree,
    rules: _Templates,
    first_shape: int,
    kept: np.ndarray,
    work: tuple[np.ndarray, np.ndarray],
    rows: np.ndarray,
    texts: np.ndarray,
) -> int:
    """Fill a row for each line that starts before `stop`, while there are rows. Returns how many."""
    found, closers = work
    count = size = at - at  # a literal 0 would compile each callee again
    while at < stop and count < len(rows):
        if text[at] == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF:  # joined files keep their BOMs
            at += 3
        at = past_blanks(text, at)
        for node in range(len(found)):
            found[node] = ABSENT
        shape, flags, number = _BLANK_LINE if _ends_line(text, at) else _BROKEN_LINE, 0, 0

        if text[at] == OPEN_OBJECT or text[at] == OPEN_LIST:
            found[ROOT] = at
            end = scan_record(text, at, tree, found, closers, texts[size:])
            if end != ABSENT:
                at = past_blanks(text, end)
                if text[at] == COMMA:  # as on the lines of an array that has lost its brackets
                    at = past_blanks(text, at + 1)
            if end != ABSENT and _ends_line(text, at):
                shape, template = _fit(text, found, rules, first_shape)
                if template != _NO_TEMPLATE:
                    grown, health = _write(text, found, rules, template, texts, size)
                    if health == BROKEN:
                        shape = _BROKEN_LINE
                    else:
                        first_field = rules.parts[rules.templates[template], 0]
                        flags |= IS_LIST if text[found[first_field]] == OPEN_LIST else 0
                        flags |= IS_MENDED if health == MENDED else 0
                        size = grown

        if shape >= 0:
            template = _first_filled(text, found, rules, 3 * shape + _POST)
            if template != _NO_TEMPLATE:
                number = _number(texts, size, _write(text, found, rules, template, texts, size)[0])
                flags |= HAS_POST
        for k in range(len(kept)):
            start = found[kept[k]] if shape >= 0 else ABSENT
            rows[count, FIRST_SPAN + 2 * k] = start
            rows[count, FIRST_SPAN + 2 * k + 1] = ABSENT if start == ABSENT else value_end(text, start)

        while not _ends_line(text, at):
            at += 1
        at += 2 if text[at] == RETURN and text[at + 1] == LINE_FEED else 1
        rows[count, LINE_END], rows[count, TEXT_END], rows[count, SHAPE] = at, size, shape
        rows[count, POST_NUMBER], rows[count, FLAGS] = number, flags
        count += 1
    return count


@dataclass(frozen=True)
class Picked:
    rows: np.ndarray
    texts: bytes
    has_packed: bool


class Picker:
    """Shapes and further paths, compiled. It holds no state, so threads may share it."""

    def __init__(self, shapes: Sequence[Shape], kept: Sequence[Keys], any_case: Sequence[Keys]) -> None:
        packed = [shape for shape in shapes if shape.is_packed]
        self.shapes = [*packed, *(shape for shape in shapes if not shape.is_packed), *_LAST_RESORTS]
        self.packed_shapes = len(packed)
        choices = [choice for shape in self.shapes for choice in (shape.signs, shape.text, shape.post)]
        templates = [parts_of(template) for choice in choices for template in choice]
        parts = [part for template in templates for part in template]

        paths = dict.fromkeys([*(part.keys for part in parts if isinstance(part, Field)), *kept], False)
        self._tree, nodes = build_tree(paths | dict.fromkeys(any_case, True))
        self._kept = np.array([nodes[path] for path in kept], np.int64)

        literals, rows = b"", []
        for part in parts:
            node, literal = (nodes[part.keys], part.opening) if isinstance(part, Field) else (_LITERAL, part)
            rows.append((node, len(literals), len(literals) + len(literal.encode())))
            literals += literal.encode()
        self._rules = _Templates(
            np.cumsum([0, *map(len, choices)]),
            np.cumsum([0, *map(len, templates)]),
            np.array(rows, np.int64).reshape(-1, 3),
            np.frombuffer(literals, np.uint8),
        )

    def pick(self, block: bytearray, start: int, end: int, unpacked: bool) -> Picked:
        """Some lines from `start` on. `block[:end]` must end with a line end, and have 64 bytes after it."""
        stop = min(end, start + _MOST_BYTES)
        rows = np.empty((min(_MOST_ROWS, stop - start), FIRST_SPAN + 2 * len(self._kept)), np.int64)
        texts = np.empty(2 * (end - start) + _LITERALS_ROOM, np.uint8)  # a post's id is spelt out after the texts
        work = np.empty(len(self._tree.nodes), np.int64), np.empty(DEEPEST, np.uint8)
        first_shape = self.packed_shapes if unpacked else 0
        text = np.frombuffer(block, np.uint8)
        count = _pick(text, start, stop, self._tree, self._rules, first_shape, self._kept, work, rows, texts)
        rows = rows[:count].copy()
        has_packed = rows[:, SHAPE].view(np.uint64).min() < self.packed_shapes  # those from the end turn huge
        return Picked(rows, texts[: rows[-1, TEXT_END]].tobytes(), bool(has_packed))


picker_for = functools.lru_cache(64)(Picker)

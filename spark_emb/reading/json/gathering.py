"""Gather picked rows until they make a batch."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.reading.arrays import binaries, cut_at, from_numpy, null_where
from spark_emb.reading.batches import BATCH_BYTES, BATCH_ROWS
from spark_emb.reading.json import fields
from spark_emb.reading.json.fields import HALF_A_PAIR, MISSING
from spark_emb.reading.json.picking import (
    FIRST_SPAN,
    FLAGS,
    HAS_POST,
    IS_LIST,
    IS_MENDED,
    POST_NUMBER,
    SHAPE,
    TEXT_END,
    Picked,
    Picker,
)
from spark_emb.reading.json.plan import Plan, is_token_array, mostly_tokens
from spark_emb.reading.records import MALFORMED, NO_TEXT, NOTE, POST, REPAIRED, ROLE, TEXT

_MENDED, _NOT_TOKENS, _BROKEN = range(3)  # notes that do not follow from a record's shape
_OTHER_NOTES = REPAIRED, NO_TEXT, MALFORMED
_MOST_KEPT_BYTES = 8 * BATCH_BYTES  # of further columns
# Mastodon wraps parts of links, tags and handles in spans, so only these tags part words.
_HTML = [(r"<(?:br|/?(?:p|li|blockquote|pre|h\d))\b[^<>]*>", "\n"), (r"</?[a-zA-Z][^<>]*>", ""), (r"^\n+|\n+$", "")]
_HTML += [("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#39;|&apos;", "'"), ("&nbsp;", " "), ("&amp;", "&")]


class _ByShape:
    def __init__(self, picker: Picker) -> None:
        self.notes = fields.strings([*_OTHER_NOTES, *(shape.note for shape in picker.shapes)])
        self.roles = np.array([shape.role for shape in picker.shapes], np.int8)
        self.has_text = np.array([bool(shape.text) for shape in picker.shapes])
        self.is_html = np.array([shape.is_html for shape in picker.shapes])


_by_shape = functools.lru_cache(64)(_ByShape)


def _only_where(is_valid: np.ndarray, array: pa.Array) -> pa.Array:
    if is_valid.all():
        return array
    validity = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [validity, *array.buffers()[1:]])


def _without_html(texts: pa.Array, is_html: np.ndarray) -> pa.Array:
    plain = texts
    for pattern, replacement in _HTML:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return pc.if_else(from_numpy(is_html), plain, texts)


def _joined(parts: list[Any]) -> bytes:
    """A list among plain texts, as chat exports write a text with links in it."""
    words = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return fields.utf8(" ".join(word for word in words if isinstance(word, str)))


class Gatherer:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._by_shape, self._has_tokens = plan, _by_shape(plan.picker), plan.has_tokens
        self._clear()

    def _clear(self) -> None:
        self._rows: list[np.ndarray] = []
        self._texts: list[bytes] = []
        self._values: list[list[Any]] = [[] for _ in self._plan.columns]
        self.count = self._text_bytes = self._kept_bytes = 0

    def add(self, block: bytearray, picked: Picked) -> None:
        for values, column in zip(self._values, self._plan.columns, strict=True):
            values += fields.column_values(block, picked.rows, column)
            self._kept_bytes += int(np.diff(picked.rows[:, FIRST_SPAN + 2 * column.first_span :][:, :2]).sum())
        picked.rows[:, TEXT_END] += self._text_bytes
        self._rows.append(picked.rows)
        self._texts.append(picked.texts)
        self.count += len(picked.rows)
        self._text_bytes += len(picked.texts)

    @property
    def is_full(self) -> bool:
        """Early enough that the next rows would seldom take it past a batch's size."""
        return (
            2 * self._text_bytes >= BATCH_BYTES or 2 * self.count >= BATCH_ROWS or self._kept_bytes > _MOST_KEPT_BYTES
        )

    def _with_lists(self, texts: pa.Array, is_list: np.ndarray, notes: np.ndarray) -> pa.Array:
        """Token arrays; or texts, if that is what most of the file has. Changes the notes of those that misfit."""
        values, places = texts.to_pylist(), np.flatnonzero(is_list).tolist()
        spellings = [values[row] for row in places]
        arrays = fields.parsed(spellings, parse_int=str, parse_float=str)
        for row, spelling, value in zip(places, spellings, arrays, strict=True):
            values[row] = None if value is MISSING else value
            if value is MISSING:
                notes[row] = _BROKEN
            elif b"\\u" in spelling and any(HALF_A_PAIR.search(item) for item in value if isinstance(item, str)):
                notes[row] = _MENDED
        if self._has_tokens is None:
            self._has_tokens = mostly_tokens(values)
        if self._has_tokens is False:
            joined = [_joined(value) if isinstance(value, list) else value or b"" for value in values]
            return null_where(from_numpy(np.array([value is None for value in values])), binaries(joined))
        for row, value in enumerate(values):
            if value is not None and not is_token_array(value):
                values[row], notes[row] = None, _NOT_TOKENS
        return fields.lists(values, fields.strings(fields.items_of(values)))

    def take(self) -> dict[str, pa.Array]:
        """The columns of the rows so far, all but the file's name."""
        rows, table = np.concatenate(self._rows), self._by_shape
        shapes, flags = rows[:, SHAPE] % len(table.roles), rows[:, FLAGS]
        notes = np.where(flags & IS_MENDED, _MENDED, shapes + len(_OTHER_NOTES))
        offsets = np.zeros(len(rows) + 1, np.int32)
        offsets[1:] = rows[:, TEXT_END]
        texts = _only_where(table.has_text[shapes], cut_at(b"".join(self._texts), offsets))
        if self._has_tokens or (flags & IS_LIST).any():
            texts = self._with_lists(texts, flags & IS_LIST, notes)
        elif self._text_bytes:
            self._has_tokens = False
        if pa.types.is_binary(texts.type) and table.is_html[shapes].any():
            texts = _without_html(texts, table.is_html[shapes])

        columns = {TEXT: texts, NOTE: table.notes.take(from_numpy(notes))}
        has_post = flags & HAS_POST != 0
        if has_post.any():
            columns[POST] = _only_where(has_post, from_numpy(rows[:, POST_NUMBER]))
            columns[ROLE] = _only_where(has_post, from_numpy(table.roles[shapes]))
        for values, column in zip(self._values, self._plan.columns, strict=True):
            if any(value is not MISSING for value in values):
                values = [None if value is MISSING else value for value in values]
                columns[column.name] = fields.strings(values) if column.is_string else fields.typed(values)
        self._clear()
        return columns

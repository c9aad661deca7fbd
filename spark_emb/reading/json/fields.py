"""Turn the JSON of further columns and of token arrays into Arrow arrays."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.reading.arrays import binaries, from_numpy, null_where
from spark_emb.reading.columns import find_column
from spark_emb.reading.json.picking import FIRST_SPAN
from spark_emb.reading.json.plan import Column
from spark_emb.reading.json.scanning import ABSENT
from spark_emb.reading.json.values import OPEN_LIST

MISSING: Any = object()
HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_NUMPY_TYPES: dict[frozenset[type], Any] = {
    frozenset([bool]): bool,
    frozenset([int]): np.int64,
    frozenset([float]): np.float64,
    frozenset([int, float]): np.float64,
}
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_DEEPEST_LIST = 8  # deeper ones stay JSON text


def parsed(spellings: Sequence[bytes | bytearray], **options: Any) -> list[Any]:
    """MISSING for a broken one. The scanner has checked brackets and quotes, so the values cannot run together."""
    try:
        return json.loads((b"[%b]" % b",".join(spellings)).decode(errors="replace"), **options)
    except ValueError, RecursionError:
        if len(spellings) == 1:
            return [MISSING]
        return [parsed([spelling], **options)[0] for spelling in spellings]


def _inside(value: Any, keys: Sequence[str]) -> Any:
    if not keys:
        return value
    if isinstance(value, list):
        items = [_inside(item, keys) for item in value]
        is_missing = bool(items) and all(item is MISSING for item in items)
        return MISSING if is_missing else [None if item is MISSING else item for item in items]
    key = find_column(keys[0], list(value)) if isinstance(value, dict) else None
    return MISSING if key is None else _inside(value[key], keys[1:])


def column_values(block: bytearray, rows: np.ndarray, column: Column) -> list[Any]:
    """A path that meets a list gives a list."""
    values = [MISSING] * len(rows)
    for step in range(len(column.keys)):
        place = FIRST_SPAN + 2 * (column.first_span + step)
        starts, keys_left = rows[:, place], column.keys[step + 1 :]
        is_here = starts != ABSENT
        if keys_left:
            is_here &= np.frombuffer(block, np.uint8)[starts] == OPEN_LIST
        here = np.flatnonzero(is_here)
        spellings = [block[start:stop] for start, stop in rows[here, place : place + 2].tolist()]
        for row, value in zip(here.tolist(), parsed(spellings), strict=True):
            values[row] = _inside(value, keys_left) if keys_left else value
    return values


def utf8(value: Any) -> bytes:
    text = str(value) if type(value) in (str, int) else _compact(value)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return HALF_A_PAIR.sub("\ufffd", text).encode()


def _with_nulls(array: pa.Array, values: list[Any]) -> pa.Array:
    return null_where(from_numpy(np.array([value is None for value in values])), array) if None in values else array


def strings(values: list[Any]) -> pa.Array:
    """What is not a string becomes its JSON."""
    return _with_nulls(binaries([b"" if value is None else utf8(value) for value in values]).cast(pa.string()), values)


def lists(values: list[Any], items: pa.Array) -> pa.Array:
    offsets = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
    is_null = np.array([value is None for value in values], bool)
    return pa.ListArray.from_arrays(from_numpy(offsets), items, mask=from_numpy(is_null))


def items_of(values: list[Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(filter(None, values)))


def typed(values: list[Any], depth: int = 0) -> pa.Array:
    """In the narrowest type that holds them all."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {list} and depth < _DEEPEST_LIST:
        return lists(values, typed(items_of(values), depth + 1))
    if kinds in _NUMPY_TYPES:
        try:
            numbers = np.array([0 if value is None else value for value in values], _NUMPY_TYPES[kinds])
        except OverflowError:
            return strings(values)
        return _with_nulls(from_numpy(numbers), values)
    return strings(values)

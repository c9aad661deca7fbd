"""Find the text, and further columns, in Arrow data that has a schema of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.errors import InputError
from spark_emb.reading.arrays import from_numpy, note_where, null_where, scalar, to_numpy
from spark_emb.reading.batches import BATCH_ROWS, bounded, new_batch
from spark_emb.reading.columns import choose_text_column, find_column
from spark_emb.reading.records import NULL, Request

SAMPLE_ROWS = 100
Path = tuple[str, ...]


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_string(kind: pa.DataType) -> bool:
    return _plain(kind) in (pa.string(), pa.large_string(), pa.string_view())


def _text_type(kind: pa.DataType) -> pa.DataType | None:
    """Text goes as bytes, since nothing has checked that a file's strings are UTF-8."""
    if _is_string(kind) or _plain(kind) in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.null()):
        return pa.binary()
    if not is_list(kind):
        return None
    token = _plain(kind.value_type)
    if _is_string(token) or token in (pa.null(), pa.uint64()):
        return pa.list_(pa.string())
    return pa.list_(pa.int64()) if pa.types.is_integer(token) else None


@dataclass(frozen=True)
class Column:
    path: Path
    kind: pa.DataType
    stored_as: Path  # what to read from a file for it: the path, up to its first list

    @property
    def is_in_list(self) -> bool:
        return self.path != self.stored_as


def _nested(column: Column) -> Iterator[Column]:
    yield column
    kind, lists = column.kind, 0
    while is_list(kind):
        kind, lists = kind.value_type, lists + 1
    for field in kind if pa.types.is_struct(kind) else ():
        path, inner = (*column.path, field.name), field.type
        for _ in range(lists):
            inner = pa.list_(inner)
        yield from _nested(Column(path, inner, column.stored_as if lists or column.is_in_list else path))


def columns_of(schema: pa.Schema) -> dict[str, Column]:
    """At every depth, by dotted name. A column whose own name has a dot comes before a nested one."""
    found: dict[str, Column] = {}
    for field in schema:
        for column in _nested(Column((field.name,), field.type, (field.name,))):
            if len(column.path) == 1 or ".".join(column.path) not in found:
                found[".".join(column.path)] = column
    return found


def relisted(lists: pa.Array, values: pa.Array) -> pa.Array:
    """Lists of the same lengths, with other values for `lists.flatten()`."""
    offsets = np.append(0, np.cumsum(to_numpy(pc.list_value_length(lists)))).astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), values, mask=lists.is_null())


def _inside(values: pa.Array, path: Path) -> pa.Array:
    if not path:
        return values
    if is_list(values.type):
        return relisted(values, _inside(values.flatten(), path))
    if pa.types.is_map(values.type):
        return pc.map_lookup(values, scalar(".".join(path)), "first")
    return _inside(pc.struct_field(values, [values.type.get_all_field_indices(path[0])[0]]), path[1:])


def values_at(batch: pa.RecordBatch, path: Path) -> pa.Array:
    """A path through a list of structs gives a list."""
    return _inside(batch.column(batch.schema.names.index(path[0])), path[1:])


def as_text(values: pa.Array) -> pa.Array:
    kind = _text_type(values.type)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if is_list(values.type):
        return relisted(values, values.flatten().cast(kind.value_type))  # type: ignore[union-attr]
    return values.cast(kind)


def _requested(name: str, columns: dict[str, Column]) -> Column | None:
    if found := find_column(name, list(columns)):
        return columns[found]
    for prefix, column in columns.items():
        is_map_of_strings = pa.types.is_map(column.kind) and column.kind.key_type == pa.string()
        if is_map_of_strings and name.lower().startswith(f"{prefix.lower()}."):
            return Column((*column.path, name[len(prefix) + 1 :]), column.kind.item_type, column.stored_as)
    return None


# The first values of some columns, by their paths.
Sampler = Callable[[Sequence[Column]], dict[Path, list[Any]]]


def sample_of(rows: pa.RecordBatch | None, columns: Sequence[Column]) -> dict[Path, list[Any]]:
    if rows is None:
        return {}
    try:
        return {column.path: values_at(rows, column.path).to_pylist() for column in columns}
    except UnicodeDecodeError:
        return {}


def _sampled(candidates: dict[str, Column], first_rows: Sampler) -> dict[str, list[Any]]:
    values = first_rows(list(candidates.values())) if candidates else {}
    return {name: values[column.path] for name, column in candidates.items() if column.path in values}


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(_plain(kind)) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _as_one_token_each(name: str, ids: pa.Array) -> pa.Array:
    """pandas stores integers as floats as soon as one is missing."""
    if pa.types.is_floating(ids.type):
        ids = null_where(pc.is_nan(ids), ids)
    if not pa.types.is_uint64(ids.type):
        try:
            ids = ids.cast(pa.int64())
        except pa.ArrowInvalid:
            raise InputError(f"The items of {name} are not whole numbers. Pass another --text-column.") from None
    return pa.ListArray.from_arrays(from_numpy(np.arange(len(ids) + 1, dtype=np.int32)), ids)


def _text_column(name: str, columns: dict[str, Column], request: Request, first_rows: Sampler) -> Column:
    wanted = request.text_column
    leaves = {path: c for path, c in columns.items() if not c.is_in_list and not pa.types.is_struct(c.kind)}
    in_lists = [path for path, column in columns.items() if column.is_in_list and _text_type(column.kind)]
    chosen = find_column(wanted, in_lists) if wanted and wanted not in leaves else None
    if chosen is None:
        candidates = {path: column for path, column in leaves.items() if _text_type(column.kind)}
        chosen = choose_text_column(name, list(leaves), wanted, lambda: _sampled(candidates, first_rows))
    column = columns[chosen]
    if _is_number(column.kind) and request.as_items:
        return column
    if _text_type(column.kind) is None:
        inner = [path for path in in_lists if path.startswith(f"{chosen}.")]
        example = f", such as {inner[0]}" if inner else ""
        as_events = " To train on one item in each row, pass --group-by." if _is_number(column.kind) else ""
        raise InputError(
            f'The column "{chosen}" of {name} is {column.kind}, not text or an array of tokens. '
            f"Pass another --text-column{example}.{as_events}"
        )
    return column


class Selection:
    """The columns that a request takes from one table."""

    def __init__(self, name: str, schema: pa.Schema, request: Request, first_rows: Sampler) -> None:
        self._name, self._request = name, request
        self._columns = columns_of(schema)
        self._text = _text_column(name, self._columns, request, first_rows)
        found = {wanted: _requested(wanted, self._columns) for wanted in request.columns}
        self._further = {wanted: column for wanted, column in found.items() if column}

    @property
    def needed(self) -> list[Column]:
        return [self._text, *self._further.values()]

    def records(self, rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        return self.from_values(self._name, [values_at(rows, column.path) for column in self.needed])

    def from_values(self, name: str, values: Sequence[pa.Array]) -> Iterator[pa.RecordBatch]:
        """`values` are those of the `needed` columns."""
        texts = as_text(_as_one_token_each(name, values[0]) if _is_number(values[0].type) else values[0])
        notes = note_where(texts.is_null(), NULL) if texts.null_count else None
        further = dict(zip(self._further, values[1:], strict=True))
        return bounded(new_batch(name, texts, notes, further, self._request, list(self._columns)))


def from_table(table: pa.Table, name: str, request: Request) -> Iterator[pa.RecordBatch]:
    def first_rows(columns: Sequence[Column]) -> dict[Path, list[Any]]:
        return sample_of(next(iter(table.slice(0, SAMPLE_ROWS).combine_chunks().to_batches()), None), columns)

    selection = Selection(name, table.schema, request, first_rows)
    for rows in table.to_batches(BATCH_ROWS):
        yield from selection.records(rows)

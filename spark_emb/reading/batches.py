"""Put records together as batches, and keep those to a steady size."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.reading.arrays import from_numpy, null_where, scalar, to_numpy
from spark_emb.reading.columns import find_column
from spark_emb.reading.records import FILE, NOTE, TEXT, Request

BATCH_BYTES = 2 << 20
BATCH_ROWS = 1 << 15
KNOWN_COLUMNS = b"columns"  # the key of the schema's metadata that lists a file's columns
_TINY_BYTES = BATCH_BYTES // 8
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DECIMAL_NUMBER = re.compile(r"-?[0-9]+\.[0-9]+")


def new_batch(
    name: str,
    texts: pa.Array,
    notes: pa.Array | None,
    further: Mapping[str, pa.Array],
    request: Request,
    known_columns: Sequence[str],
) -> pa.RecordBatch:
    """`known_columns` are passed on only if a requested column is lacking, and may appear in a message."""
    if notes is None:
        notes = pa.nulls(len(texts), pa.string())
    columns = {TEXT: texts, NOTE: notes, FILE: pa.repeat(scalar(name), len(texts)), **further}
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    if all(column in further for column in request.columns):
        return batch
    return batch.replace_schema_metadata({KNOWN_COLUMNS: json.dumps(list(known_columns))})


def compacted(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A slice would be stored or sent with all of the arrays that it is cut from."""
    if batch.get_total_buffer_size() <= 2 * batch.nbytes:
        return batch
    return pa.RecordBatch.from_arrays([pa.concat_arrays([column]) for column in batch.columns], schema=batch.schema)


def skipped(batch: pa.RecordBatch, rows: np.ndarray, note: str) -> pa.RecordBatch:
    """The records that a mask marks lose their text, and get the note."""
    if not rows.any():
        return batch
    mask = from_numpy(rows)
    changed = {TEXT: null_where(mask, batch[TEXT]), NOTE: pc.if_else(mask, scalar(note), batch[NOTE])}
    return pa.RecordBatch.from_arrays(
        [changed.get(name, batch[name]) for name in batch.schema.names], batch.schema.names
    )


def typed_value(value: str | None) -> str | int | float | None:
    """A number only where that loses nothing of the spelling: 07 stays a string."""
    if value is None:
        return None
    if _WHOLE_NUMBER.fullmatch(value) and abs(int(value)) < 1 << 63:
        return int(value)
    if _DECIMAL_NUMBER.fullmatch(value) and math.isfinite(float(value)) and repr(float(value)) == value:
        return float(value)
    return value


def with_partition_values(batch: pa.RecordBatch, values: Mapping[str, str | None], request: Request) -> pa.RecordBatch:
    """As in Spark, a folder's value overrules a column of the same name."""
    if not values or not request.columns:
        return batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for wanted in request.columns:
        if key := find_column(wanted, list(values)):
            columns[wanted] = pa.repeat(scalar(typed_value(values[key])), len(batch))
    metadata = dict(batch.schema.metadata or {})
    known = json.loads(metadata.pop(KNOWN_COLUMNS, "[]"))
    if any(wanted not in columns for wanted in request.columns):
        metadata[KNOWN_COLUMNS] = json.dumps(list(dict.fromkeys([*known, *values])))
    joined = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    return joined.replace_schema_metadata(metadata or None)


def _text_offsets(texts: pa.Array) -> np.ndarray:
    """How many bytes of text come before each record, and last, in all."""
    if not pa.types.is_list(texts.type):
        return np.append(0, np.cumsum(to_numpy(pc.binary_length(texts))))
    tokens_before = np.append(0, np.cumsum(to_numpy(pc.list_value_length(texts))))
    if pa.types.is_integer(texts.type.value_type):
        return 8 * tokens_before
    return _text_offsets(texts.flatten())[tokens_before]


def bounded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """In slices of at most BATCH_BYTES of text, or of one longer record."""
    texts = batch.column(TEXT)
    if len(batch) <= BATCH_ROWS and texts.get_total_buffer_size() <= BATCH_BYTES:
        if len(batch):
            yield batch
        return
    offsets, start = _text_offsets(texts), 0
    while start < len(batch):
        fitting = int(np.searchsorted(offsets, offsets[start] + BATCH_BYTES, "right")) - 1
        end = min(max(fitting, start + 1), start + BATCH_ROWS)
        yield batch.slice(start, end - start)
        start = end


def _concatenated(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    if len(batches) < 2:
        return batches
    return pa.Table.from_batches(batches).combine_chunks().to_batches()


def tiny_ones_joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Every later stage has a cost for each batch."""
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        size = batch.get_total_buffer_size()
        is_tiny = size < _TINY_BYTES
        has_room = held_bytes + size <= BATCH_BYTES
        if held and not (is_tiny and has_room and batch.schema.equals(held[0].schema, check_metadata=True)):
            yield from _concatenated(held)
            held, held_bytes = [], 0
        if is_tiny:
            held.append(batch)
            held_bytes += size
        else:
            yield batch
    yield from _concatenated(held)

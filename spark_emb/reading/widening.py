"""One schema for batches whose further columns differ in type from file to file, or are absent."""

import json
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.reading.arrays import as_strings, binaries, null_where
from spark_emb.reading.columns import find_column
from spark_emb.reading.records import OWN_COLUMNS
from spark_emb.reading.tables import is_list, relisted

_types = pa.types
_MOST_DIGITS = 38  # of Spark's decimals
_INTEGER_DIGITS = 19
_AS_THEY_ARE = (pa.null(), pa.bool_(), pa.float32(), pa.float64(), pa.date32(), pa.string(), pa.binary())
_STAND_INS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def _for_spark(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark reads, but with nulls left open."""
    if isinstance(kind, pa.BaseExtensionType):
        return _for_spark(kind.storage_type)
    if _types.is_dictionary(kind):
        return _for_spark(kind.value_type)
    if _types.is_map(kind):
        return pa.map_(_for_spark(kind.key_type), _for_spark(kind.item_type))
    if is_list(kind):
        return pa.list_(_for_spark(kind.value_type))
    if _types.is_struct(kind):
        return pa.struct(_merged({}, kind))
    if _types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if _types.is_decimal(kind) and kind.precision <= _MOST_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if _types.is_fixed_size_binary(kind):
        return pa.binary()
    if kind in _AS_THEY_ARE or _types.is_signed_integer(kind):
        return kind
    return _STAND_INS.get(kind, pa.string())


def _is_number(kind: pa.DataType) -> bool:
    return bool(_types.is_integer(kind) or _types.is_floating(kind) or _types.is_decimal(kind))


def _wider_number(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    if _types.is_integer(left) and _types.is_integer(right):
        return max(left, right, key=lambda kind: kind.bit_width)
    if _types.is_floating(left) or _types.is_floating(right):
        return pa.float64()
    decimals = [kind if _types.is_decimal(kind) else pa.decimal128(_INTEGER_DIGITS, 0) for kind in (left, right)]
    scale = max(kind.scale for kind in decimals)
    digits = scale + max(kind.precision - kind.scale for kind in decimals)
    return pa.decimal128(digits, scale) if digits <= _MOST_DIGITS else pa.float64()


def _wider(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    if left == right or _types.is_null(right):
        return left
    if _types.is_null(left):
        return right
    if _is_number(left) and _is_number(right):
        return _wider_number(left, right)
    if _types.is_struct(left) and _types.is_struct(right):
        return pa.struct(_merged({field.name: field.type for field in left}, right))
    if _types.is_map(left) and _types.is_map(right):
        return pa.map_(_wider(left.key_type, right.key_type), _wider(left.item_type, right.item_type))
    if is_list(left) and is_list(right):
        return pa.list_(_wider(left.value_type, right.value_type))
    if _types.is_timestamp(left) and _types.is_timestamp(right):
        return pa.timestamp("us", "UTC")
    return pa.string()


def _merged(kinds: dict[str, pa.DataType], fields: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    """Names that differ only in letter case are one field, as they are to Spark."""
    for field in fields:
        name = find_column(field.name, list(kinds)) or field.name
        kinds[name] = _wider(kinds.get(name, pa.null()), _for_spark(field.type))
    return kinds


def _settled(kind: pa.DataType) -> pa.DataType:
    """What is still without a type becomes a string, since Parquet as Spark writes it has no type for nulls."""
    if _types.is_map(kind):
        return pa.map_(_settled(kind.key_type), _settled(kind.item_type))
    if is_list(kind):
        return pa.list_(_settled(kind.value_type))
    if _types.is_struct(kind) and kind.num_fields:
        return pa.struct({field.name: _settled(field.type) for field in kind})
    return pa.string() if _types.is_null(kind) or _types.is_struct(kind) else kind


def widened(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The further columns of all the schemas, each in a type that holds all its values."""
    kinds: dict[str, pa.DataType] = {}
    for schema in schemas:
        for field in schema:
            if field.name not in OWN_COLUMNS:
                kinds[field.name] = _wider(kinds.get(field.name, pa.null()), _for_spark(field.type))
    return pa.schema({name: _settled(kind) for name, kind in kinds.items()})


def _spelled(values: pa.Array) -> pa.Array:
    if not _types.is_nested(values.type):
        return as_strings(values)
    spellings = [json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str) for value in values.tolist()]
    return null_where(values.is_null(), binaries([spelling.encode() for spelling in spellings]).cast(pa.string()))


def _as_struct(values: pa.Array, kind: pa.DataType) -> pa.Array:
    present = dict(zip((field.name for field in values.type), values.flatten(), strict=True))
    children = []
    for field in kind:
        name = find_column(field.name, list(present))
        children.append(pa.nulls(len(values), field.type) if name is None else _as(present[name], field.type))
    return pa.StructArray.from_arrays(children, fields=list(kind), mask=values.is_null())


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if isinstance(values, pa.ExtensionArray):
        return _as(values.storage, kind)
    if _types.is_dictionary(values.type):
        return _as(values.dictionary_decode(), kind)
    if _types.is_string(kind):
        return _spelled(values)
    if _types.is_struct(kind):
        return _as_struct(values, kind)
    if is_list(kind):
        return relisted(values, _as(values.flatten(), kind.value_type))
    if _types.is_decimal(kind) and _types.is_integer(values.type):
        values = values.cast(pa.decimal128(_MOST_DIGITS, 0))
    return pc.cast(values, kind, safe=False)  # a large integer may round, and nanoseconds go


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch's own columns, then exactly the further ones of `schema`."""
    present = batch.schema.names
    columns = {name: batch.column(name) for name in present if name in OWN_COLUMNS}
    for field in schema:
        if field.name not in OWN_COLUMNS:
            values = batch.column(field.name) if field.name in present else pa.nulls(len(batch))
            columns[field.name] = _as(values, field.type)
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

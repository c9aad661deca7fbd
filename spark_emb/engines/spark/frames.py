"""Find the text in a DataFrame, by the same rules as in a Parquet file; and add a column from it, lazily."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    BooleanType,
    CharType,
    DataType,
    DateType,
    MapType,
    NullType,
    NumericType,
    StringType,
    StructField,
    StructType,
    VarcharType,
)

from spark_emb.embedding.parts import Mapper
from spark_emb.engines.interface import Shared
from spark_emb.engines.parcels import pack
from spark_emb.engines.spark.session import is_connect
from spark_emb.engines.spark.wire import SharedParcel, marked
from spark_emb.errors import InputError, SettingError
from spark_emb.reading import tables
from spark_emb.reading.columns import find_column
from spark_emb.reading.records import A_DATAFRAME, TEXT, Request

_RESULT = "result"
# A Spark type for a mapper's results, and the way to its Arrow form.
Recast = tuple[DataType, Callable[[pa.Array], pa.Array]]


def quoted(path: Sequence[str]) -> str:
    return ".".join(f"`{part.replace('`', '``')}`" for part in path)


def column_at(path: Sequence[str]) -> Column:
    return sql.col(quoted(path))


def _outline_of(kind: DataType) -> pa.DataType:
    """Enough of a type to find columns by. pyspark's own conversion refuses a whole struct for one odd field."""
    if isinstance(kind, StructType):
        return pa.struct([(field.name, _outline_of(field.dataType)) for field in kind.fields])
    if isinstance(kind, ArrayType):
        return pa.list_(_outline_of(kind.elementType))
    if isinstance(kind, MapType):
        return pa.map_(_outline_of(kind.keyType), _outline_of(kind.valueType))
    if isinstance(kind, StringType | CharType | VarcharType):
        return pa.string()
    if isinstance(kind, NumericType | BinaryType | BooleanType | DateType | NullType):
        return to_arrow_type(kind)
    return pa.timestamp("us") if kind.typeName().startswith("timestamp") else pa.struct([])


def select(frame: DataFrame, name: str, request: Request) -> tables.Selection:
    def first_rows(columns: Sequence[tables.Column]) -> dict[tables.Path, list[Any]]:
        if frame.isStreaming:
            raise InputError("A streaming DataFrame has no rows yet that would show its text. Pass text_column.")
        rows = frame.select(*(column_at(column.path) for column in columns)).limit(tables.SAMPLE_ROWS).collect()
        return {column.path: [row[i] for row in rows] for i, column in enumerate(columns)}

    return tables.Selection(name, pa.schema(_outline_of(frame.schema)), request, first_rows)


def share_lastingly[T](spark: SparkSession, value: T, scratch: str | None) -> Shared[T]:
    """For a lazy DataFrame, which outlives any job. Spark's cleaner releases a broadcast along with it."""
    if is_connect(spark):
        from spark_emb.engines.spark.connect.sharing import share_with_session

        return share_with_session(spark, value, scratch)
    return SharedParcel(spark.sparkContext.broadcast(marked(pack(value))))


def add_column(
    frame: DataFrame,
    mapper: Mapper,
    name: str,
    text_column: str | None,
    scratch: str | None,
    recast: Recast | None = None,
) -> DataFrame:
    """One row out for each row in, with all its columns."""
    if find_column(name, frame.columns):
        raise SettingError(f'The output would have two columns named "{name}". Rename or leave out the first.')
    text = select(frame, A_DATAFRAME, Request(text_column=text_column)).needed[0]
    # mapInArrow stumbles on names with dots, and on two columns of one name.
    kept = [f"_{number}" for number in range(len(frame.columns))]
    records = frame.select("*", column_at(text.path)).toDF(*kept, TEXT)
    spark_type, convert = recast or (from_arrow_type(mapper.type), lambda column: column)
    shared = share_lastingly(frame.sparkSession, mapper, scratch)

    def add(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        opened = shared.open()
        for batch in batches:
            first = 0
            for part in opened.in_parts(tables.as_text(batch[TEXT])):
                rows, first = batch.slice(first, len(part.column)), first + len(part.column)
                yield pa.record_batch([*map(rows.column, kept), convert(part.column)], [*kept, _RESULT])

    schema = StructType([*records.schema.fields[:-1], StructField(_RESULT, spark_type)])
    return records.mapInArrow(add, schema).toDF(*frame.columns, name)

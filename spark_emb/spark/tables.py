"""Find the text in a DataFrame that has a schema of its own: Parquet, ORC, a catalog table, or the caller's."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, BinaryType, DataType, IntegralType, StringType, StructType

from spark_emb.errors import InputError
from spark_emb.settings import JobSettings
from spark_emb.spark.records import FILE, NOTE, SPLIT, TEXT, choose_text_column, column, origin
from spark_emb.spark.tally import NULL

_SAMPLE_ROWS = 100


def _leaves(schema: StructType, prefix: str = "") -> Iterator[tuple[str, DataType]]:
    for field in schema.fields:
        if isinstance(field.dataType, StructType):
            yield from _leaves(field.dataType, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.dataType


def _text_type(kind: DataType) -> str | None:
    if isinstance(kind, ArrayType) and isinstance(kind.elementType, StringType | IntegralType):
        return "array<string>"
    return "string" if isinstance(kind, StringType | BinaryType) else None


def text_of(frame: DataFrame, source: str, wanted: str | None) -> Column:
    types = dict(_leaves(frame.schema))

    def sample() -> dict[str, list[Any]]:
        names = [name for name, kind in types.items() if _text_type(kind)]
        rows = frame.select(*(column(name, frame.columns) for name in names)).limit(_SAMPLE_ROWS).collect()
        return {name: [row[i] for row in rows] for i, name in enumerate(names)}

    name = choose_text_column(source, list(types), wanted, sample)
    if (text_type := _text_type(types[name])) is None:
        raise InputError(
            f'The column "{name}" of {source} is {types[name].simpleString()}, not text or an array of tokens. '
            "Pass another --text-column."
        )
    return column(name, frame.columns).cast(text_type)


def read_table(frame: DataFrame, source: str, settings: JobSettings, of_files: bool = False) -> DataFrame:
    if settings.where:
        frame = frame.where(settings.where)
    text = text_of(frame, source, settings.text_column)
    note = sql.when(text.isNull(), NULL)
    place = origin() if of_files else [sql.lit(source).alias(FILE), sql.lit(0).cast("long").alias(SPLIT)]
    return frame.select("*", text.alias(TEXT), note.alias(NOTE), *place)

"""Turn whatever a job is given into records: files of any kind, tables, a DataFrame or a list."""

import functools
import glob
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.errors import InputError, SettingError
from spark_emb.settings import JobSettings
from spark_emb.spark import tweets
from spark_emb.spark.delimited import read_delimited, read_text, sniff
from spark_emb.spark.files import InputFile, decoded, head, kind_of, list_files, load
from spark_emb.spark.hadoop import Hadoop
from spark_emb.spark.json_lines import read_json
from spark_emb.spark.records import FILE, NOTE, TEXT
from spark_emb.spark.tables import read_table
from spark_emb.spark.tally import REPAIRED
from spark_emb.storage import Uri, without_secrets
from spark_emb.text.tokenizer import as_batch, is_token_arrays

TABLE_FORMATS = ("table", "delta", "iceberg")


class Inputs(list[Uri]):
    """Paths or table names, where a plain list might be taken for documents."""


def _grouped(files: Sequence[InputFile], key: Any) -> dict[Any, list[InputFile]]:
    groups: dict[Any, list[InputFile]] = {}
    for file in files:
        groups.setdefault(key(file), []).append(file)
    return groups


def open_table(spark: SparkSession, name: Uri, kind: str) -> DataFrame:
    return spark.table(os.fspath(name)) if kind == "table" else spark.read.format(kind).load(os.fspath(name))


def _read_alike(
    spark: SparkSession, files: list[InputFile], settings: JobSettings, wanted: Sequence[str]
) -> Iterator[DataFrame]:
    """Files of one suffix are taken to be of one kind, but each CSV file may have its own columns."""
    hadoop, first = Hadoop(spark), files[0]
    if first.table_format:
        yield from (read_table(open_table(spark, f.uri, first.table_format), str(f), settings) for f in files)
        return

    def first_text(file: InputFile) -> str:
        return decoded(file, head(hadoop, file), settings.encoding)

    kind = settings.format or kind_of(first, head(hadoop, first))
    if kind in ("parquet", "orc"):
        yield read_table(load(spark.read.format(kind), files), str(first), settings, of_files=True)
    elif kind == "json":
        yield read_json(spark, files, first_text(first), settings, wanted)
    elif kind == "text":
        first_text(first)
        yield read_text(spark, files, settings)
    else:
        for dialect, alike in _grouped(files, lambda file: sniff(file, first_text(file), kind, settings)).items():
            yield read_delimited(spark, alike, dialect, settings)


def read_files(
    spark: SparkSession, files: Sequence[InputFile], settings: JobSettings, wanted: Sequence[str] = ()
) -> list[DataFrame]:
    groups = _grouped(files, lambda file: (file.suffix, file.partition_root, file.table_format))
    return [frame for alike in groups.values() for frame in _read_alike(spark, alike, settings, wanted)]


def read_inputs(
    spark: SparkSession, inputs: Sequence[Uri], settings: JobSettings, wanted: Sequence[str] = ()
) -> list[DataFrame]:
    """A frame for each kind of input: its own columns, and those of `records`."""
    if settings.format in TABLE_FORMATS:
        return [
            read_table(open_table(spark, name, settings.format), without_secrets(name), settings) for name in inputs
        ]
    return read_files(spark, list_files(Hadoop(spark), inputs), settings, wanted)


def united(frames: Sequence[DataFrame]) -> DataFrame:
    if len(set(map(holds_token_arrays, frames))) > 1:
        raise InputError("Some inputs hold text and others token arrays. Give one kind, or pass --text-column.")
    return functools.reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)


def for_training(frames: Sequence[DataFrame]) -> DataFrame:
    """Each retweeted text once, and no text for the records that are skipped."""
    narrow = [frame.select(TEXT, NOTE, FILE, *tweets.identity_columns(frame)) for frame in frames]
    of_tweets = [frame for frame in narrow if tweets.identity_columns(frame)]
    others = [frame for frame in narrow if not tweets.identity_columns(frame)]
    records = united(others + ([tweets.once_each(united(of_tweets))] if of_tweets else []))
    usable = sql.col(NOTE).isNull() | (sql.col(NOTE) == REPAIRED)
    return records.select(sql.when(usable, sql.col(TEXT)).alias(TEXT), NOTE, FILE)


def holds_token_arrays(records: DataFrame | pa.Array) -> bool:
    if isinstance(records, DataFrame):
        return records.schema[TEXT].dataType.typeName() == "array"
    return is_token_arrays(records.type)


def _are_paths(items: list[Any]) -> bool:
    """Strings are documents if they hold spaces, unless the first is a file that exists."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    first = os.fspath(items[0])
    exists = first.isprintable() and (os.path.exists(first) or glob.glob(first))
    return bool(exists) or not any(isinstance(item, str) and " " in item for item in items)


def read_source(spark: SparkSession, source: Any, settings: JobSettings) -> DataFrame | pa.Array:
    if isinstance(source, str | os.PathLike | Inputs):
        return for_training(read_inputs(spark, source if isinstance(source, Inputs) else [source], settings))
    if hasattr(source, "columns") and not isinstance(source, DataFrame):  # pandas
        source = spark.createDataFrame(source)
    if isinstance(source, DataFrame):
        return for_training([read_table(source, "The DataFrame", settings)])
    items = source if isinstance(source, pa.Array | pa.ChunkedArray) else list(source)
    if len(items) == 0:
        raise InputError("The input list is empty.")
    if isinstance(items, list) and _are_paths(items):
        return for_training(read_inputs(spark, items, settings))
    if settings.where or settings.text_column:
        raise SettingError("A list has no columns, so where and text_column cannot apply.")
    return as_batch(items)

"""Turn whatever a job is given into records: files of any kind, tables, a DataFrame or a list."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.errors import InputError, SettingError
from spark_emb.settings import JobSettings
from spark_emb.spark import tweets
from spark_emb.spark.culprit import suspect
from spark_emb.spark.delimited import read_delimited, read_text
from spark_emb.spark.dialects import Dialect, sniff
from spark_emb.spark.files import InputFile, decoded, head, kind_of, list_files, load
from spark_emb.spark.hadoop import Hadoop
from spark_emb.spark.json_lines import is_document, read_json
from spark_emb.spark.records import FILE, NOTE, TEXT
from spark_emb.spark.tables import read_table
from spark_emb.spark.tally import REPAIRED
from spark_emb.storage import Uri, without_secrets
from spark_emb.text.tokenizer import as_batch, is_token_arrays

TABLE_FORMATS = ("table", "delta", "iceberg")
_COLUMNAR = ("parquet", "orc")
_JSON_DOCUMENT = "json document"
_FILES_SAMPLED = 200
_LONGEST_FIRST_RECORD = 16 << 20
_FILE_LIKE = re.compile(r".*/[^/]*\.(txt|csv|tsv|jsonl?|gz|bz2|parquet|orc)")


class Inputs(list[Uri]):
    """Paths or table names, where a plain list might be taken for documents."""


def _grouped(files: Sequence[InputFile], key: Any) -> dict[Any, list[InputFile]]:
    groups: dict[Any, list[InputFile]] = {}
    for file in files:
        groups.setdefault(key(file), []).append(file)
    return groups


def open_table(spark: SparkSession, name: Uri, kind: str) -> DataFrame:
    return spark.table(os.fspath(name)) if kind == "table" else spark.read.format(kind).load(os.fspath(name))


def _shape(file: InputFile, first_bytes: bytes, settings: JobSettings) -> str | Dialect:
    kind = settings.format or kind_of(file, first_bytes)
    if kind in _COLUMNAR:
        return kind
    text = decoded(file, first_bytes, settings.encoding)
    if kind == "json":
        return _JSON_DOCUMENT if is_document(text) else kind
    return kind if kind == "text" else sniff(file, text, kind, settings)


def _by_shape(hadoop: Hadoop, files: list[InputFile], settings: JobSettings) -> dict[str | Dialect, list[InputFile]]:
    """Looks into each file, unless an even sample of very many are alike and have no columns of their own."""

    def shape_of(file: InputFile) -> str | Dialect | None:
        try:
            first_bytes = head(hadoop, file)
        except InputError:
            if not settings.where:
                raise
            return None  # Spark reports the damage, unless --where passes over the file
        return _shape(file, first_bytes, settings) if first_bytes.strip() else None

    if settings.format in _COLUMNAR or (not settings.format and files[0].suffix[1:] in _COLUMNAR):
        return {settings.format or files[0].suffix[1:]: files}
    with ThreadPoolExecutor(8) as pool:
        sample = files[:: -(-len(files) // _FILES_SAMPLED)]
        shapes = dict(zip(sample, pool.map(shape_of, sample), strict=True))
        if len(set(shapes.values())) > 1 or not isinstance(shapes[files[0]], str):
            rest = [file for file in files if file not in shapes]
            shapes |= zip(rest, pool.map(shape_of, rest), strict=True)
    usual = next(filter(None, shapes.values()), "text")
    return _grouped(sorted(files, key=lambda file: not shapes.get(file)), lambda file: shapes.get(file) or usual)


def _read_alike(
    spark: SparkSession, files: list[InputFile], settings: JobSettings, wanted: Sequence[str]
) -> Iterator[DataFrame]:
    hadoop = Hadoop(spark)
    if table_format := files[0].table_format:
        yield from (read_table(open_table(spark, file.uri, table_format), str(file), settings) for file in files)
        return
    suspect(files)
    for shape, alike in _by_shape(hadoop, files, settings).items():
        if isinstance(shape, Dialect):
            yield read_delimited(spark, alike, shape, settings)
        elif shape in _COLUMNAR:
            yield read_table(load(spark.read.format(shape), alike), str(alike[0]), settings, of_files=True)
        elif shape == "text":
            yield read_text(spark, alike, settings)
        else:
            first_bytes = head(hadoop, alike[0])
            if b"\n" not in first_bytes.strip() and not first_bytes.lstrip().startswith(b"["):  # one long record
                first_bytes = head(hadoop, alike[0], _LONGEST_FIRST_RECORD)
            yield read_json(spark, alike, decoded(alike[0], first_bytes, settings.encoding), settings, wanted)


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
    """Strings are documents if they hold spaces, unless the first exists or looks like folder/name.suffix."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    first = os.fspath(items[0])
    exists = first.isprintable() and (os.path.exists(first) or glob.glob(first) or _FILE_LIKE.fullmatch(first))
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

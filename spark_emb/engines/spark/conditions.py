"""Apply --where to files that Spark does not parse itself."""

import contextlib
import json
from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.engines.spark.parsing import columns_in, conjuncts
from spark_emb.reading.batches import typed_value
from spark_emb.reading.columns import find_column
from spark_emb.reading.files import InputFile
from spark_emb.reading.records import MALFORMED, NOTE, NOTICE, OWN_COLUMNS, UNCLOSED

_FILE_NUMBER = "_spark_emb_folder"


def _folders_frame(spark: SparkSession, folders: list[dict[str, str | None]], keys: list[str]) -> DataFrame:
    """Not by createDataFrame, which would make this session the user's active one."""
    rows = json.dumps([[values[key] for key in keys] for values in folders])
    frame = spark.range(1).select(sql.posexplode(sql.from_json(sql.lit(rows), "array<array<string>>")))
    columns = [sql.col("pos").alias(_FILE_NUMBER)]
    for number, key in enumerate(keys):
        kinds = {type(typed_value(values[key])) for values in folders}
        spark_type = "string" if str in kinds else "double" if float in kinds else "long"
        columns.append(sql.col("col")[number].cast(spark_type).alias(key))
    return frame.select(*columns)


def choose_files(spark: SparkSession, files: Sequence[InputFile], where: str) -> list[InputFile]:
    """By those parts of the condition that name only keys which every file's folders give."""
    folders = {file.uri.rpartition("/")[0]: file.partition_values for file in files}
    keys = sorted(set.intersection(*(set(values) for values in folders.values())))
    tests = [
        test for test, names in conjuncts(spark, where) if names and all(find_column(name, keys) for name in names)
    ]
    if not tests:
        return list(files)
    frame = _folders_frame(spark, list(folders.values()), keys)
    for test in tests:
        with contextlib.suppress(AnalysisException):  # every record meets the whole condition later
            tested = frame.where(test)
            frame = tested if tested.columns else frame  # Spark Connect checks a condition only when asked
    chosen = {row[0] for row in frame.select(_FILE_NUMBER).collect()}
    numbers = {folder: number for number, folder in enumerate(folders)}
    return [file for file in files if numbers[file.uri.rpartition("/")[0]] in chosen]


def _nested(columns: dict[tuple[str, ...], Column]) -> list[Column]:
    """Columns at dotted paths, as the structs that a condition expects."""
    built = []
    for name in dict.fromkeys(path[0] for path in columns):
        inner = {path[1:]: column for path, column in columns.items() if path[0] == name and path[1:]}
        if not inner:
            built.append(columns[name,].alias(name))
            continue
        struct = sql.struct(*_nested(inner))
        if (name,) in columns:
            struct = sql.when(columns[name,].isNotNull(), struct)
        built.append(struct.alias(name))
    return built


def meeting(frame: DataFrame, names: Sequence[str], numeric: Sequence[str], where: str) -> DataFrame:
    """`names` are the frame's columns. Bad records stay to be counted, and notices to delete their posts."""
    stored = [name if name in OWN_COLUMNS else f"_spark_emb_{number}" for number, name in enumerate(names)]
    named, visible = columns_in(frame.sparkSession, where), {}
    for name, stored_name in zip(names, stored, strict=True):
        if name in named:
            column = (
                sql.expr(f"try_cast({stored_name} AS decimal(38, 10))") if name in numeric else sql.col(stored_name)
            )
            visible[tuple(name.lower().split("."))] = column
    note = sql.col(NOTE)
    stays = note.isin(MALFORMED, UNCLOSED) | note.endswith(NOTICE)
    return frame.toDF(*stored).select("*", *_nested(visible)).where(stays | sql.expr(where)).select(*stored)

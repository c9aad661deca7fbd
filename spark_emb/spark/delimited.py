"""Read lines of text, and CSV and TSV files."""

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StringType, StructField, StructType

from spark_emb.errors import InputError
from spark_emb.settings import JobSettings
from spark_emb.spark.dialects import NO_SEPARATOR, Dialect
from spark_emb.spark.files import InputFile, load
from spark_emb.spark.records import NOTE, TEXT, column, no_note, origin
from spark_emb.spark.tally import MALFORMED, UNCLOSED

_SURPLUS, _AS_READ = "_spark_emb_surplus", "_spark_emb_as_read"


def _load(spark: SparkSession, files: Sequence[InputFile], dialect: Dialect, encoding: str) -> DataFrame:
    java_encoding = re.sub(r"-([lb]e)$", r"\1", encoding).replace("mac-", "mac")
    if not spark._jvm.java.nio.charset.Charset.isSupported(java_encoding):  # type: ignore[union-attr]
        raise InputError(f"Java cannot read the encoding {encoding}. Convert {files[0]} to UTF-8.")
    schema = StructType([StructField(name, StringType()) for name in (*dialect.columns, _SURPLUS)])
    reader = spark.read.format("csv").schema(schema).option("ignoreLeadingWhiteSpace", dialect.spaced)
    options = {"sep": dialect.separator, "quote": '"' * dialect.quoted, "escape": '"', "encoding": java_encoding}
    # Only a reader of whole files can follow quotes over line ends, or find line ends in UTF-16.
    if not dialect.quoted and not encoding.startswith(("utf-16", "utf-32")):
        return load(reader.options(**options), files)
    # Left to itself, that reader would go by the first line's end, and run other lines together.
    frame = load(reader.options(multiLine=True, lineSep=dialect.line_end, **options), files)
    last = column(dialect.columns[-1], dialect.columns)
    return frame.withColumn(
        dialect.columns[-1], sql.when(last.endswith("\r"), sql.regexp_replace(last, r"\r\z", "")).otherwise(last)
    )


def _filtered(frame: DataFrame, condition: str, dialect: Dialect) -> DataFrame:
    """Columns of numbers compare as numbers, and keep their spelling."""
    typed = {name: sql.expr(f"try_cast(`{name.replace('`', '``')}` AS decimal(38, 10))") for name in dialect.numeric}
    return frame.withColumn(_AS_READ, sql.struct("*")).withColumns(typed).where(condition).select(f"{_AS_READ}.*")


def read_delimited(
    spark: SparkSession, files: Sequence[InputFile], dialect: Dialect, settings: JobSettings
) -> DataFrame:
    frame = _load(spark, files, dialect, settings.encoding)
    cells = [column(name, dialect.columns) for name in dialect.columns]
    if dialect.headings:  # wherever they stand, so files that were joined end to end read alike
        frame = frame.where(~sql.translate(sql.concat_ws("", *cells, _SURPLUS), "\r\ufeff", "").isin(*dialect.headings))
    if settings.where:
        frame = _filtered(frame, settings.where, dialect)
    text = column(dialect.text_column, dialect.columns)
    note = sql.when(sql.trim(sql.translate(_SURPLUS, "\r", "")) != "", MALFORMED)
    if dialect.quoted and dialect.columns[0] in dialect.numeric:  # then rows can be told inside a cell
        swallowed_rows = rf"(\n\d+{re.escape(dialect.separator)}(?!\d{{3}}\b)[^\n]*){{5}}"
        note = note.when(text.contains("\n") & text.rlike(swallowed_rows), UNCLOSED)
    return frame.select("*", text.alias(TEXT), note.alias(NOTE), *origin())


def read_lines(spark: SparkSession, files: Sequence[InputFile], encoding: str, whole: bool = False) -> DataFrame:
    """A column named value, beside any partition columns."""
    if encoding == "utf-8":
        return load(spark.read.format("text").option("wholetext", whole), files)
    return _load(spark, files, Dialect(NO_SEPARATOR, False, ("value",), "value"), encoding).drop(_SURPLUS)


def read_text(spark: SparkSession, files: Sequence[InputFile], settings: JobSettings) -> DataFrame:
    frame = read_lines(spark, files, settings.encoding).withColumnRenamed("value", "text")
    if settings.where:
        frame = frame.where(settings.where)
    return frame.select("*", sql.col("text").alias(TEXT), no_note().alias(NOTE), *origin())

"""Read only the part of the inputs that is new, and publish vectors to a catalog."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.errors import InputError, ModelError, SettingError
from spark_emb.settings import RefreshSettings
from spark_emb.spark.failures import file_name
from spark_emb.spark.files import InputFile, list_files
from spark_emb.spark.hadoop import Hadoop, spark_uri
from spark_emb.spark.records import column
from spark_emb.spark.sources import TABLE_FORMATS, for_training, open_table, read_files
from spark_emb.spark.tables import read_table
from spark_emb.spark.tally import Tally
from spark_emb.storage import Place, Uri

_PUBLISHED_COLUMNS = ["id", "word", "count", "vector", "version"]


@dataclass
class Increment:
    frames: list[DataFrame] = field(default_factory=list)
    files: dict[str, list[int]] = field(default_factory=dict)
    ranges: list[list[str]] = field(default_factory=list)

    @property
    def records(self) -> DataFrame:
        return for_training(self.frames)

    def files_read(self, tally: Tally) -> dict[str, list[int]]:
        """A file that --where passed over entirely is still new."""
        read = {file_name(file) for file, _ in tally.outcomes}
        return {name: state for name, state in self.files.items() if name in read}


def _new_rows(table: DataFrame, name: str, old: Sequence[list[str]], settings: RefreshSettings) -> Increment:
    if not settings.range_column:
        raise SettingError(f"To tell the new rows of {name} from the old, pass --range-column, such as a load time.")
    rows, value = read_table(table, name, settings), column(settings.range_column, table.columns)
    kind = table.select(value).schema[0].dataType
    # Times are kept as numbers, so that a change of time zone cannot shift them.
    is_time = kind.typeName() == "timestamp"

    def bound(text: str) -> Column:
        return sql.timestamp_micros(sql.lit(int(text))) if is_time else sql.lit(text).cast(kind)

    def within(spans: Sequence[list[str]]) -> Column:
        tests = [value.between(bound(low), bound(high)) for source, low, high in spans if source == name]
        while len(tests) > 1:  # in pairs, since a chain of a thousand would overflow Spark's stack
            tests = [functools.reduce(operator.or_, tests[i : i + 2]) for i in range(0, len(tests), 2)]
        return tests[0] if tests else sql.lit(False)

    # One range for each gap between the old ones, so that no new range covers an old one.
    ends = sql.array(sql.lit(None).cast(kind), *(bound(high) for source, _, high in old if source == name))
    gap = sql.when(value.isNotNull(), sql.size(sql.filter(ends, lambda end: end < value)))
    limits = [(sql.unix_micros(end) if is_time else end).cast("string") for end in (sql.min(value), sql.max(value))]
    found = rows.where(value.isNull() | ~within(old)).groupBy(gap.alias("gap")).agg(*limits).collect()
    if any(row[0] is None for row in found):
        raise InputError(
            f"Some rows of {name} have no {settings.range_column}. Fill it, or leave them out with --where."
        )
    spans = sorted([name, low, high] for _, low, high in found)
    return Increment([rows.where(within(spans))] if spans else [], {}, spans)


def _full_name(spark: SparkSession, name: Uri, kind: str) -> str:
    """One spelling for each table, or its rows would be new under another."""
    if kind != "table":
        return file_name(Hadoop(spark).qualified(name)[1].toUri().toString())
    table = spark.catalog.getTable(str(name))
    return ".".join(filter(None, [table.catalog, *(table.namespace or ()), table.name])).lower()


def read_increment(
    spark: SparkSession,
    inputs: Sequence[Uri],
    settings: RefreshSettings,
    is_new: Callable[[str, list[int]], bool],
    old_ranges: Sequence[list[str]],
) -> Increment:
    listed: list[InputFile] = []
    if settings.format in TABLE_FORMATS:
        tables = {_full_name(spark, name, settings.format): open_table(spark, name, settings.format) for name in inputs}
    else:
        listed = list_files(Hadoop(spark), inputs)
        tables = {str(file): open_table(spark, file.uri, file.table_format) for file in listed if file.table_format}
    files = [file for file in listed if not file.table_format and is_new(str(file), [file.size, file.modified])]
    increment = Increment(read_files(spark, files, settings), {str(file): [file.size, file.modified] for file in files})
    for name, table in tables.items():
        part = _new_rows(table, name, old_ranges, settings)
        increment.frames += part.frames
        increment.ranges += part.ranges
    return increment


def check_publishable(spark: SparkSession, table: str, session_lasts: bool = True) -> None:
    own_catalog = spark.conf.get(f"spark.sql.catalog.{table.partition('.')[0]}", None)
    if not session_lasts and not own_catalog and spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise SettingError(
            f"This session's catalog is in memory, so the table {table} would end with the job. "
            "Name a table of another catalog, or pass --conf spark.sql.catalogImplementation=hive."
        )
    if spark.catalog.tableExists(table) and spark.table(table).columns != _PUBLISHED_COLUMNS:
        raise ModelError(f"The table {table} exists and was not published by spark-emb. Choose another name.")


def publish(spark: SparkSession, model: Place, version: str, table: str, table_format: str) -> None:
    """Delta and Iceberg switch in one commit; a Parquet table is briefly empty."""
    check_publishable(spark, table)
    vectors = spark.read.parquet(spark_uri(model / "vectors")).withColumn("version", sql.lit(version))
    if spark.catalog.tableExists(table):
        vectors.write.insertInto(table, overwrite=True)
    else:
        vectors.write.format(table_format).saveAsTable(table)

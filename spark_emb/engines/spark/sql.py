"""Tables, DataFrames and conditions on a Spark session."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.engines.interface import Records
from spark_emb.engines.spark import conditions, frames, ranges
from spark_emb.engines.spark.datasets import Holdings, Segment, SparkDataset
from spark_emb.engines.spark.failures import file_name
from spark_emb.engines.spark.hadoop import Hadoop, spark_uri
from spark_emb.engines.spark.inputs import spark_paths
from spark_emb.errors import ModelError, SettingError
from spark_emb.reading.files import InputFile
from spark_emb.reading.names import suffix_of
from spark_emb.reading.records import Request
from spark_emb.storage import Place, Uri

_PUBLISHED_COLUMNS = ["id", "word", "count", "vector", "version"]


def _partition_root(file: InputFile) -> str:
    """The folder above its key=value folders; nothing if it lies in none."""
    folder = file.uri.rpartition("/")[0]
    root = re.sub(r"(/[^/=]+=[^/]*)+$", "", folder)
    if root == folder:
        return ""
    return f"file:{root}" if file.is_local else root


class SparkSql:
    def __init__(self, holdings: Holdings, session_lasts: bool) -> None:
        self._holdings, self._spark, self._session_lasts = holdings, holdings.spark, session_lasts

    def open_table(self, name: Uri, kind: str) -> DataFrame:
        if kind == "table":
            return self._spark.table(os.fspath(name))
        return self._spark.read.format(kind).load(os.fspath(name))

    def full_name(self, name: Uri, kind: str) -> str:
        if kind != "table":
            return file_name(Hadoop(self._spark).qualified(name)[1].toUri().toString())
        table = self._spark.catalog.getTable(str(name))
        return ".".join(filter(None, [table.catalog, *(table.namespace or ()), table.name])).lower()

    def read_frame(
        self, frame: DataFrame, name: str, request: Request, where: str | None, of_files: bool = False
    ) -> Records:
        frame = frame.where(where) if where else frame
        selection = frames.select(frame, name, request)
        columns = [frames.column_at(column.path).alias(f"_{i}") for i, column in enumerate(selection.needed)]
        if of_files:
            columns.append(sql.input_file_name().alias("file"))

        def records(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
            if not of_files:
                yield from selection.from_values(name, batch.columns)
                return
            runs = pc.run_end_encode(batch["file"])
            spans = itertools.pairwise([0, *runs.run_ends.to_pylist()])
            for file, (first, stop) in zip(runs.values.to_pylist(), spans, strict=True):
                yield from selection.from_values(file_name(file), batch[first:stop].columns[:-1])

        rows: Records = SparkDataset(self._holdings, [Segment(frame.select(*columns))])
        return rows.flat(records)

    def read_columnar(self, files: Sequence[InputFile], request: Request, where: str | None) -> list[Records]:
        groups: dict[tuple[str, str], list[InputFile]] = {}
        for file in files:
            groups.setdefault((request.format or suffix_of(file.uri)[1:], _partition_root(file)), []).append(file)
        parts = []
        for (kind, root), alike in groups.items():
            reader = self._spark.read.format(kind)
            frame = (reader.option("basePath", root) if root else reader).load(spark_paths(alike))
            parts.append(self.read_frame(frame, str(alike[0]), request, where, of_files=True))
        return parts

    def new_rows(
        self, frame: DataFrame, range_column: str, old: Sequence[Sequence[str]], where: str | None
    ) -> tuple[DataFrame, list[list[str]]]:
        return ranges.new_rows(frame.where(where) if where else frame, range_column, old)

    def columns_in(self, where: str) -> list[str]:
        return conditions.columns_in(self._spark, where)

    def choose_files(self, files: Sequence[InputFile], where: str) -> list[InputFile]:
        return conditions.choose_files(self._spark, files, where)

    def filter(self, records: Any, schema: pa.Schema, numeric: Sequence[str], where: str) -> Records:
        names = schema.names
        plain_names = [f"_{number}" for number in range(len(names))]  # mapInArrow stumbles on names with dots
        plain = pa.schema(zip(plain_names, schema.types, strict=True))
        frame = records.each(lambda batch: batch.rename_columns(plain_names)).as_dataframe(plain)
        rows: Records = SparkDataset(self._holdings, [Segment(conditions.meeting(frame, names, numeric, where))])
        return rows.each(lambda batch: batch.rename_columns(names))

    def check_publishable(self, table: str) -> None:
        spark = self._spark
        own_catalog = spark.conf.get(f"spark.sql.catalog.{table.partition('.')[0]}", None)
        is_in_memory = not own_catalog and spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
        if is_in_memory and not self._session_lasts:
            raise SettingError(
                f"This session's catalog is in memory, so the table {table} would end with the job. "
                "Name a table of another catalog, or pass --conf spark.sql.catalogImplementation=hive."
            )
        if spark.catalog.tableExists(table) and spark.table(table).columns != _PUBLISHED_COLUMNS:
            raise ModelError(f"The table {table} exists and was not published by spark-emb. Choose another name.")

    def publish(self, vectors: Place, version: str, table: str, table_format: str) -> None:
        """Delta and Iceberg switch in one commit; a Parquet table is briefly empty."""
        self.check_publishable(table)
        rows = self._spark.read.parquet(spark_uri(vectors)).withColumn("version", sql.lit(version))
        if self._spark.catalog.tableExists(table):
            rows.write.insertInto(table, overwrite=True)
            SparkSession.active().catalog.refreshTable(table)  # the caller's session remembers the old files
        else:
            rows.write.format(table_format).saveAsTable(table)

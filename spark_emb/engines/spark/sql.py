"""Tables, DataFrames and conditions on a Spark session."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.engines.interface import Records
from spark_emb.engines.spark import catalog, conditions, frames, parsing
from spark_emb.engines.spark.failures import file_name
from spark_emb.engines.spark.hadoop import Hadoop
from spark_emb.engines.spark.inputs import spark_paths
from spark_emb.engines.spark.session import STRICT_READING, is_connect
from spark_emb.engines.spark.snapshots import Snapshot
from spark_emb.reading.arrays import runs_of
from spark_emb.reading.files import InputFile
from spark_emb.reading.names import suffix_of
from spark_emb.reading.records import Request
from spark_emb.storage import Place, Uri, has_scheme, without_secrets

if TYPE_CHECKING:
    from spark_emb.engines.spark.base import SparkEngine


def _partition_root(file: InputFile) -> str:
    """The folder above its key=value folders; nothing if it lies in none."""
    folder = file.uri.rpartition("/")[0]
    root = re.sub(r"(/[^/=]+=[^/]*)+$", "", folder)
    if root == folder:
        return ""
    return f"file:{root}" if file.is_local else root


class SparkSql:
    def __init__(self, engine: SparkEngine, spark: SparkSession, session_lasts: bool) -> None:
        self._engine, self._spark, self._session_lasts = engine, spark, session_lasts

    def open_table(self, name: Uri, kind: str) -> DataFrame:
        if kind == "table":
            return self._spark.table(os.fspath(name))
        return self._spark.read.format(kind).load(os.fspath(name))

    def full_name(self, name: Uri, kind: str) -> str:
        if kind != "table" and is_connect(self._spark):
            return without_secrets(name).rstrip("/") if has_scheme(name) else os.path.abspath(file_name(str(name)))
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
            for file, first, stop in runs_of(batch["file"]):
                yield from selection.from_values(file_name(file), batch[first:stop].columns[:-1])

        return self._engine.batches_of(frame.select(*columns)).flat(records)

    def read_columnar(self, files: Sequence[InputFile], request: Request, where: str | None) -> list[Records]:
        groups: dict[tuple[str, str], list[InputFile]] = {}
        for file in files:
            groups.setdefault((request.format or suffix_of(file.uri)[1:], _partition_root(file)), []).append(file)
        parts = []
        for (kind, root), alike in groups.items():
            reader = self._spark.read.format(kind).options(**STRICT_READING)
            frame = (reader.option("basePath", root) if root else reader).load(spark_paths(alike))
            parts.append(self.read_frame(frame, str(alike[0]), request, where, of_files=True))
        return parts

    def data_files(self, name: Uri, kind: str) -> dict[str, list[int]] | None:
        return Snapshot(self._spark, name, kind).files()

    def read_data_files(
        self, name: Uri, kind: str, files: Sequence[str], request: Request, where: str | None
    ) -> Records:
        rows = Snapshot(self._spark, name, kind).rows_of(files, where)
        return self.read_frame(rows, without_secrets(name), request, None, of_files=True)

    def within_ranges(self, name: Uri, kind: str, column: str, ranges: Sequence[Sequence[str]]) -> str:
        return Snapshot(self._spark, name, kind).within(column, ranges)

    def columns_in(self, where: str) -> list[str]:
        return parsing.columns_in(self._spark, where)

    def choose_files(self, files: Sequence[InputFile], where: str) -> list[InputFile]:
        return conditions.choose_files(self._spark, files, where)

    def filter(self, records: Records, schema: pa.Schema, numeric: Sequence[str], where: str) -> Records:
        names = schema.names
        plain_names = [f"_{number}" for number in range(len(names))]  # mapInArrow stumbles on names with dots
        plain = pa.schema(zip(plain_names, schema.types, strict=True))
        frame = self._engine.as_dataframe(records.each(lambda batch: batch.rename_columns(plain_names)), plain)
        rows = self._engine.batches_of(conditions.meeting(frame, names, numeric, where))
        return rows.each(lambda batch: batch.rename_columns(names))

    def check_publishable(self, table: str) -> None:
        catalog.check_publishable(self._spark, table, self._session_lasts)

    def publish(self, vectors: Place, version: str, table: str, table_format: str, erase_history: bool = False) -> None:
        self.check_publishable(table)
        catalog.publish(self._spark, vectors, version, table, table_format, erase_history)

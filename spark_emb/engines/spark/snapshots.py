"""The data files that a table consists of now, and the rows of just some of them."""

import contextlib
import os
import urllib.parse
from collections.abc import Collection, Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as sql

from spark_emb.engines.spark.failures import file_name
from spark_emb.engines.spark.frames import column_at, quoted
from spark_emb.engines.spark.parsing import name_parts
from spark_emb.reading.listers import glob_escaped
from spark_emb.storage import Uri

_NEVER_REWRITTEN = [0, 0]  # the size and time of a file in a table with a log
_DELETED_ENTRY, _DATA_CONTENT = 2, 0


def identifier(spark: SparkSession, table: str) -> str:
    """A table's name for use in a statement. Delta's parser takes no parameters."""
    return quoted(name_parts(spark, table))


def described(spark: SparkSession, table: str) -> dict[str, str]:
    """Its Type, Provider, Location and the like."""
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {identifier(spark, table)}").collect()
    return {row[0]: row[1] for row in rows}


def _paths(uris: Collection[str]) -> list[str]:
    return [glob_escaped(urllib.parse.unquote(uri)) for uri in uris]


class Snapshot:
    def __init__(self, spark: SparkSession, source: Uri, kind: str) -> None:
        self._spark, self._source, self._in_catalog = spark, os.fspath(source), kind == "table"
        self._format = kind
        if self._in_catalog:
            facts = described(spark, self._source)
            self._format = "view" if facts.get("Type") == "VIEW" else facts.get("Provider", "view").lower()

    def frame(self, part: str = "", **options: str) -> DataFrame:
        """`part` names one of Iceberg's tables about the table."""
        reader = self._spark.read.options(**options)
        if self._in_catalog:
            return reader.table(f"{self._source}.{part}" if part else self._source)
        return reader.format(self._format).load(f"{self._source}#{part}" if part else self._source)

    def _iceberg_files(self) -> dict[str, int]:
        """Each with the snapshot that added it."""
        live = self.frame("entries").where(f"status != {_DELETED_ENTRY} AND data_file.content = {_DATA_CONTENT}")
        return {row[0]: row[1] for row in live.select("data_file.file_path", "snapshot_id").collect()}

    def _delta_detail(self) -> Row:
        name = identifier(self._spark, self._source) if self._in_catalog else quoted(["delta", self._source])
        return self._spark.sql(f"DESCRIBE DETAIL {name}").collect()[0]

    def _live_rows(self) -> dict[str, list[int]]:
        """In place of a size, where an update marks a file's rows as deleted and leaves the file as it is."""
        counts = self.frame().select(sql.input_file_name().alias("file")).groupBy("file").count().collect()
        return {file_name(file): [count, 0] for file, count in counts}

    def files(self) -> dict[str, list[int]] | None:
        """With their size and time. None for a view, or a source that is not made of files."""
        if self._format == "iceberg":
            if not self.frame("delete_files").isEmpty():
                return self._live_rows()
            return dict.fromkeys(map(file_name, self._iceberg_files()), _NEVER_REWRITTEN)
        if self._format == "delta":
            if "deletionVectors" in self._delta_detail().tableFeatures:
                return self._live_rows()
            return dict.fromkeys(map(file_name, self.frame().inputFiles()), _NEVER_REWRITTEN)
        with contextlib.suppress(AnalysisException):
            if self._format != "view" and (uris := self.frame().select("_metadata.file_path").inputFiles()):
                listed = self._spark.read.format("binaryFile").option("recursiveFileLookup", True).load(_paths(uris))
                rows = listed.select("path", "length", sql.unix_millis("modificationTime")).collect()
                return {file_name(path): [size, time] for path, size, time in rows}
        return None

    def _iceberg_rows(self, names: Collection[str]) -> tuple[DataFrame, list[str]]:
        """Only what was appended since the first of the files came, if nothing else has happened since."""
        added_by = {uri: snapshot for uri, snapshot in self._iceberg_files().items() if file_name(uri) in names}
        snapshots = {row.snapshot_id: row for row in self.frame("snapshots").collect()}
        current = self.frame("refs").where("name = 'main'").first()
        unmet, latest = set(added_by.values()), snapshots.get(current.snapshot_id) if current else None
        while unmet and latest and latest.operation == "append":
            unmet.discard(latest.snapshot_id)
            latest = snapshots.get(latest.parent_id)
        options = {"start-snapshot-id": str(latest.snapshot_id)} if latest and not unmet else {}
        return self.frame(**options), list(added_by)

    def _delta_files_alone(self, frame: DataFrame, uris: list[str]) -> DataFrame | None:
        """With the first reader version they are plain Parquet, under key=value folders."""
        detail = self._delta_detail()
        lie_plainly = all(
            file_name(uri).startswith(file_name(detail.location)) and f"/{column}=" in file_name(uri)
            for uri in uris
            for column in detail.partitionColumns
        )
        if detail.minReaderVersion > 1 or not lie_plainly or not uris:
            return None
        reader = self._spark.read.schema(frame.schema)
        if detail.partitionColumns:
            reader = reader.option("basePath", urllib.parse.unquote(detail.location))
        return reader.parquet(*_paths(uris))

    def rows_of(self, names: Collection[str], where: str | None) -> DataFrame:
        names, file = set(names), sql.input_file_name()
        if self._format == "iceberg":
            frame, uris = self._iceberg_rows(names)
        else:
            frame = self.frame()
            uris = [uri for uri in frame.inputFiles() if file_name(uri) in names]
            if self._format != "delta":
                file = sql.col("_metadata.file_path")  # by which Spark passes over the other files
                return frame.where(file.isin(uris + [uri.replace(":///", ":/") for uri in uris])).where(where or "true")
            if (alone := self._delta_files_alone(frame, uris)) is not None:
                return alone.where(where or "true")
        return frame.where(where or "true").where(file.isin(uris + [uri.replace(":/", ":///", 1) for uri in uris]))

    def within(self, column: str, ranges: Sequence[Sequence[str]]) -> str:
        """A condition. A range is its lowest and highest value as text, and times are in microseconds."""
        frame = self.frame()
        path = [column] if column in frame.columns else column.split(".")
        kind = frame.select(column_at(path)).schema[0].dataType.simpleString()
        value = quoted(path)

        def bound(text: str) -> str:
            if kind == "timestamp":
                return f"timestamp_micros({int(text)})"
            return f"cast(cast(X'{text.encode().hex()}' AS string) AS {kind})"

        return " OR ".join(f"{value} BETWEEN {bound(low)} AND {bound(high)}" for low, high in ranges)

"""Publish a version's vectors as a catalog table, so that readers see the old rows or the new."""

import urllib.parse
import uuid

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_emb.engines.spark.hadoop import Hadoop, locate_in, spark_uri
from spark_emb.engines.spark.session import cloned, is_connect
from spark_emb.engines.spark.snapshots import described, identifier
from spark_emb.errors import ModelError, SettingError
from spark_emb.storage import Place

_COLUMNS = ["id", "word", "count", "vector", "version"]
_END_OF_TIME = 1 << 62
_OUR_FOLDER = ".spark-emb-"


def check_publishable(spark: SparkSession, table: str, session_lasts: bool) -> None:
    own_catalog = spark.conf.get(f"spark.sql.catalog.{table.partition('.')[0]}", None)
    is_in_memory = not own_catalog and spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
    if is_in_memory and not session_lasts:
        raise SettingError(
            f"This session's catalog is in memory, so it cannot hold the table {table} beyond the job. "
            "Name a table of another catalog, or pass --conf spark.sql.catalogImplementation=hive."
        )
    if spark.catalog.tableExists(table) and spark.table(table).columns != _COLUMNS:
        raise ModelError(f"The table {table} exists and was not published by spark-emb. Choose another name.")


def _move_table(spark: SparkSession, rows: DataFrame, table: str, location: str, erase_history: bool) -> None:
    """Plain Parquet has no commit, but a catalog changes a location in one step. The last folder stays for readers."""
    old = locate_in(spark, urllib.parse.unquote(location))
    base = old.name.partition(_OUR_FOLDER)[0]
    new = old.parent / f"{base}{_OUR_FOLDER}{uuid.uuid4().hex[:12]}"
    stale = [name for name in old.parent.names() if name.partition(_OUR_FOLDER)[0] == base]
    rows.write.parquet(spark_uri(new))
    quoted = spark_uri(new).replace("\\", "\\\\").replace("'", "\\'")
    spark.sql(f"ALTER TABLE {identifier(spark, table)} SET LOCATION '{quoted}'")
    for name in stale:
        if erase_history or name != old.name:
            (old.parent / name).delete()


def _erase_history(spark: SparkSession, table: str, provider: str) -> None:
    if is_connect(spark):
        raise SettingError(f"Spark Connect cannot erase the history of the table {table}. Use a classic session.")
    if provider == "delta":
        cloned(spark, {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}).sql(
            f"VACUUM {identifier(spark, table)} RETAIN 0 HOURS"
        )
        return
    iceberg, session = Hadoop(spark).jvm.org.apache.iceberg.spark, spark._jsparkSession
    expiry = iceberg.actions.SparkActions.get(session).expireSnapshots(
        iceberg.Spark3Util.loadIcebergTable(session, table)
    )
    expiry.expireOlderThan(_END_OF_TIME).retainLast(1).execute()


def publish(
    spark: SparkSession, vectors: Place, version: str, table: str, table_format: str, erase_history: bool
) -> None:
    rows = spark.read.parquet(spark_uri(vectors)).withColumn("version", sql.lit(version))
    if not spark.catalog.tableExists(table):
        if erase_history:  # a table that was dropped holds nothing to forget
            return
        rows.write.format(table_format).saveAsTable(table)
        if table_format != "parquet":
            return
        erase_history = True  # its first folder must go, or a table of this name could never be created again
    facts = described(spark, table)
    provider = facts.get("Provider", "").lower()
    if provider in ("delta", "iceberg"):
        rows.write.insertInto(table, overwrite=True)
        if erase_history:
            _erase_history(spark, table, provider)
    else:
        _move_table(spark, rows, table, facts["Location"], erase_history)
    SparkSession.active().catalog.refreshTable(table)  # the caller's session remembers the old files

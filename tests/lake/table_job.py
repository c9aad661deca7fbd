"""Refresh from a Delta or Iceberg table, and publish to one. Run by spark-submit: FORMAT FOLDER."""

import pathlib
import sys

import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import spark_emb
from tests import planted

kind, folder = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
spark.sparkContext.setLogLevel("OFF")
spark.conf.set("spark.sql.shuffle.partitions", 2)
prefix = "lake.db." if kind == "iceberg" else ""
spark.sql(f"CREATE TABLE {prefix}posts (day int, text string) USING {kind} PARTITIONED BY (day)")


def refresh(day, source, **settings):
    rows = spark.createDataFrame([(day, text) for text in planted.documents(1500, day)], "day int, text string")
    rows.select(spark.table(f"{prefix}posts").columns).write.insertInto(f"{prefix}posts")
    outcome = spark_emb.refresh(source, f"{folder}/store", f"day{day}", **settings)
    assert outcome["status"] == "promoted", outcome
    published = spark.table(f"{prefix}words").orderBy("id").collect()
    assert {row.version for row in published} == {f"day{day}"}
    assert [row.vector for row in published] == spark_emb.load(f"{folder}/store").vectors.tolist()
    return outcome


publishing = {"publish_table": f"{prefix}words", "publish_format": kind}
refresh(1, f"{prefix}posts", init=True, format="table", **publishing, **planted.SMALL)
# Compaction rewrites the files of rows that were consumed.
spark.sql("OPTIMIZE posts" if kind == "delta" else "CALL lake.system.rewrite_data_files('db.posts')")
assert refresh(2, f"{prefix}posts")["measures"]["volume"] == 15_000
# After an append, only the appended files are read.
outcome = refresh(3, f"{prefix}posts")
assert (outcome["measures"]["volume"], outcome["seen_records"], outcome["seen_files"] > 0) == (15_000, 0, True), outcome

# An update that leaves the old files in place, and marks their rows as deleted.
marking = {"delta": "'delta.enableDeletionVectors' = 'true'", "iceberg": "'write.update.mode' = 'merge-on-read'"}[kind]
spark.sql(f"ALTER TABLE {prefix}posts SET TBLPROPERTIES ({marking})")
spark.sql(f"UPDATE {prefix}posts SET day = 4 WHERE day = 3 AND text LIKE '%hamster%'")
outcome = spark_emb.refresh(f"{prefix}posts", f"{folder}/store", "updated")
assert (outcome["status"], outcome["seen_records"] > 0) == ("unchanged", True), outcome

spark.sql(f"DELETE FROM {prefix}posts WHERE day = 1")
path = f"{folder}/warehouse/{'db/' * (kind == 'iceberg')}posts"
assert spark_emb.train(path, **planted.SMALL).info["records"]["read"] == 3000
assert spark_emb.refresh(path, f"{folder}/store", "by path", format=kind)["status"] == "unchanged"

assert spark_emb.forget(f"{folder}/store", "hamster")["tables"] == [f"{prefix}words"]
published = pathlib.Path(path).with_name("words").rglob("*.parquet")
words = [pq.read_table(file) for file in published if "_delta_log" not in str(file)]
assert sum(map(len, words)) == spark.table(f"{prefix}words").count() == len(spark_emb.load(f"{folder}/store"))
print("All held")

"""Refresh from a Delta or Iceberg table, and publish to one. Run by spark-submit: FORMAT FOLDER."""

import sys

from pyspark.sql import SparkSession

import spark_emb
from tests import planted

kind, folder = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
prefix = "lake.db." if kind == "iceberg" else ""
spark.sql(f"CREATE TABLE {prefix}posts (day int, text string) USING {kind}")


def refresh(day, source, **settings):
    rows = spark.createDataFrame([(day, text) for text in planted.documents(1500, day)], "day int, text string")
    rows.write.insertInto(f"{prefix}posts")
    outcome = spark_emb.refresh(source, f"{folder}/store", f"day{day}", **settings)
    assert outcome["status"] == "promoted", outcome
    published = spark.table(f"{prefix}words").orderBy("id").collect()
    assert {row.version for row in published} == {f"day{day}"}
    assert [row.vector for row in published] == spark_emb.load(f"{folder}/store").vectors.tolist()
    return outcome


publishing = {"publish_table": f"{prefix}words", "publish_format": kind}
refresh(1, f"{prefix}posts", init=True, format="table", range_column="day", **publishing, **planted.SMALL)
# Compaction rewrites the files of rows that were consumed.
spark.sql("OPTIMIZE posts" if kind == "delta" else "CALL lake.system.rewrite_data_files('db.posts')")
assert refresh(2, f"{prefix}posts")["measures"]["volume"] == 15_000

spark.sql(f"DELETE FROM {prefix}posts WHERE day = 1")
by_path = spark_emb.train(f"{folder}/warehouse/{'db/' * (kind == 'iceberg')}posts", **planted.SMALL)
assert by_path.info["records"]["read"] == 1500
print("All held")

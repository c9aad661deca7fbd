import pytest

from tests import processes
from tests.processes import ROOT, SPARK_SUBMIT

CONF = {
    "delta": {
        "jars.packages": "io.delta:delta-spark_4.1_2.13:4.4.1",
        "sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "databricks.delta.snapshotPartitions": "1",
    },
    "iceberg": {
        "jars.packages": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.lake.type": "hadoop",
    },
}


@pytest.mark.parametrize("kind", CONF)
def test_a_table_as_input_and_as_the_published_result(kind, tmp_path):
    conf = CONF[kind] | dict.fromkeys(("sql.warehouse.dir", "sql.catalog.lake.warehouse"), tmp_path / "warehouse")
    properties = [part for name, value in conf.items() for part in ("--conf", f"spark.{name}={value}")]
    job = [ROOT / "tests/lake/table_job.py", kind, tmp_path]
    assert (
        "All held"
        in processes.succeed(
            *SPARK_SUBMIT, "--master", "local[2]", *properties, *job, cwd=tmp_path, PYTHONPATH=ROOT
        ).stdout
    )

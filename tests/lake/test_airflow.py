import json

import spark_emb
from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS, SPARK_EMB

AIRFLOW = ROOT / ".cache/airflow/bin"
CRASHES_ONCE = """
import os, runpy
if not os.path.exists({marker!r}):
    open({marker!r}, "w").close()
    os._exit(137)
runpy.run_path({job!r}, run_name="__main__")
"""


def test_the_dag_retries_a_crash_but_not_a_rejection_and_announces_only_promotions(tmp_path):
    days = {
        "01": planted.documents(),
        "02": planted.documents(1500, 2),
        "03": ["red blue"],
        "04": planted.documents(1500, 4),
    }
    for day, texts in days.items():
        (tmp_path / f"input/date=2024-01-{day}").mkdir(parents=True)
        (tmp_path / f"input/date=2024-01-{day}/a.txt").write_text("\n".join(texts))
    store, job = tmp_path / "store", tmp_path / "job.py"
    processes.succeed(
        *SPARK_EMB,
        "refresh",
        tmp_path / "input/date=2024-01-01",
        "--store",
        store,
        "--run-id",
        "start",
        "--init",
        *SMALL_FLAGS,
    )
    job.write_text(CRASHES_ONCE.format(marker=str(tmp_path / "crashed"), job=str(ROOT / "jobs/refresh.py")))
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/refresh_dag.py").write_text((ROOT / "jobs/refresh_dag.py").read_text())
    (tmp_path / "spark-defaults.conf").write_text("spark.ui.enabled false\n")
    environment = {
        "AIRFLOW_HOME": tmp_path,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "AIRFLOW_VAR_SPARK_EMB_INPUT": tmp_path / "input",
        "AIRFLOW_VAR_SPARK_EMB_STORE": store,
        "AIRFLOW_VAR_SPARK_EMB_JOB": job,
        "PYTHONPATH": tmp_path / "dags",
        "SPARK_CONF_DIR": tmp_path,
    }
    processes.succeed(AIRFLOW / "airflow", "db", "migrate", **environment)
    done = processes.succeed(
        AIRFLOW / "python", ROOT / "tests/lake/run_dag.py", *(f"2024-01-{day}" for day in days), **environment
    )
    results = json.loads(done.stdout.rpartition("RESULTS")[2].splitlines()[0])
    assert list(results.values()) == [
        {"state": "success", "tries": 2, "announced": []},
        {"state": "success", "tries": 1, "announced": ["20240102T000000"]},
        {"state": "failed", "tries": 1, "announced": ["20240102T000000"]},
        {"state": "success", "tries": 1, "announced": ["20240102T000000", "20240104T000000"]},
    ], done.stdout[-5000:]
    assert spark_emb.load(store).info["parent"] == "20240102T000000"

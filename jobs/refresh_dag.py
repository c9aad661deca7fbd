"""A DAG for Airflow 3.2 or later that refreshes a store with each day's data. Airflow needs no spark_emb.

Variables: spark_emb_input (holds date=YYYY-MM-DD folders), spark_emb_store, and spark_emb_job (jobs/refresh.py).
Optional: spark_emb_storage_conn, the connection that Airflow reads the store with.
"""

import contextlib
import datetime
import json

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, ObjectStoragePath, Variable, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.timetables.interval import CronDataIntervalTimetable

VECTORS = Asset("spark_emb_vectors")
DAY = "{{ (logical_date or dag_run.run_after) | ds }}"
# With the time, so that a run by hand at noon does not stand for the whole day.
RUN_ID = "{{ (logical_date or dag_run.run_after) | ts_nodash }}"


class RefreshOperator(SparkSubmitOperator):
    """Cluster mode hides the driver's output and exit status, so the outcome is read from the store."""

    def _outcome(self):
        store, run_id = (self.application_args[self.application_args.index(f) + 1] for f in ("--store", "--run-id"))
        connection = Variable.get("spark_emb_storage_conn", default=None)
        path = ObjectStoragePath(store.replace("s3a://", "s3://", 1), conn_id=connection) / "runs" / f"{run_id}.json"
        path.fs.invalidate_cache()
        with contextlib.suppress(FileNotFoundError):
            return json.loads(path.read_text())
        return None

    def execute(self, context):
        earlier, crash = self._outcome(), None
        try:
            super().execute(context)
        except Exception as error:  # noqa: BLE001
            crash = error
        outcome = self._outcome()
        if outcome is None or outcome == earlier:
            raise crash or RuntimeError("The job ended without writing an outcome into the store.")
        reasons = " ".join(outcome["reasons"] or ())
        if outcome["status"] == "rejected":
            raise AirflowFailException(f"Rejected: {reasons}")  # a retry would only be rejected again
        if outcome["status"] not in ("promoted", "unchanged"):
            raise RuntimeError(f"The refresh is {outcome['status']}: {reasons}") from crash
        return outcome


with DAG(
    "spark_emb_refresh",
    schedule=CronDataIntervalTimetable("0 2 * * *", "UTC"),
    start_date=datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
    catchup=False,
    max_active_runs=1,
) as dag:
    refresh = RefreshOperator(
        task_id="refresh",
        name="spark-emb refresh",
        application="{{ var.value.spark_emb_job }}",
        application_args=[
            "{{ var.value.spark_emb_input }}/date=" + DAY,
            *("--store", "{{ var.value.spark_emb_store }}"),
            *("--run-id", RUN_ID),
        ],
        retries=2,
        retry_delay=datetime.timedelta(minutes=10),
    )

    @task(outlets=[VECTORS])
    def announce(outcome, outlet_events=None):
        if outcome["status"] != "promoted" or outcome["version"] != outcome["current"]:
            raise AirflowSkipException("No new version.")
        outlet_events[VECTORS].extra = {"version": outcome["version"]}

    announce(refresh.output)

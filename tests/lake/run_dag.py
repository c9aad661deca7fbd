"""Run the shipped DAG for some days, in Airflow's own environment, and print what came of each."""

import datetime
import json
import sys

from airflow.models.asset import AssetEvent
from airflow.utils.session import create_session
from refresh_dag import dag

dag.get_task("refresh").retry_delay = datetime.timedelta(0)
results = {}
for day in sys.argv[1:]:
    run = dag.test(logical_date=datetime.datetime.fromisoformat(day).replace(tzinfo=datetime.UTC))
    with create_session() as session:
        announced = [event.extra["version"] for event in session.query(AssetEvent).order_by(AssetEvent.id)]
    results[day] = {"state": run.state, "tries": run.get_task_instance("refresh").try_number, "announced": announced}
print("RESULTS", json.dumps(results))

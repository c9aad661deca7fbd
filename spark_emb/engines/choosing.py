"""Run a job on Spark if Spark is about or the job needs it, and otherwise in this process."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from spark_emb.engines.interface import Engine, NeedsSparkError, T
from spark_emb.engines.process import ProcessEngine
from spark_emb.settings import RunSettings


def is_dataframe(source: Any) -> bool:
    return any(kind.__module__.startswith("pyspark.sql") for kind in type(source).__mro__)


def spark_is_about() -> bool:
    """A session is running, or spark-submit started this process. Importing pyspark to ask would take a while."""
    context = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    is_running = context is not None and context._active_spark_context is not None
    return is_running or "PYSPARK_GATEWAY_PORT" in os.environ


def run_job(job: Callable[[Engine], T], settings: RunSettings) -> T:
    """A job meets what needs Spark before it does any work, so starting it again there costs nothing."""
    prefers_spark = bool(settings.master or settings.conf) or spark_is_about()
    if settings.engine == "process" or (settings.engine is None and not prefers_spark):
        try:
            with contextlib.ExitStack() as resources:
                return job(ProcessEngine(resources))
        except NeedsSparkError:
            if settings.engine == "process":
                raise
    from spark_emb.engines.spark.engine import spark_engine

    with spark_engine(settings) as engine:
        return job(engine)

"""Run a job on Spark if Spark is about or the job needs it, and otherwise in this process."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from spark_emb.engines.interface import Engine, NeedsSparkError
from spark_emb.engines.process import ProcessEngine
from spark_emb.settings import RunSettings
from spark_emb.storage import Uri


def is_dataframe(source: Any) -> bool:
    return any(kind.__module__.startswith("pyspark.sql") for kind in type(source).__mro__)


def connect_session() -> Any:
    """The running session of Spark Connect, or None."""
    module = sys.modules.get("pyspark.sql.connect.session")
    session = module and (module.SparkSession.getActiveSession() or module.SparkSession._default_session)
    return None if not session or session.is_stopped else session


def _is_for_connect(settings: RunSettings) -> bool:
    if connect_session() is not None:
        return True
    return settings.master.startswith("sc://") if settings.master else "SPARK_REMOTE" in os.environ


def spark_is_about() -> bool:
    """A session is running, or spark-submit started this process. Importing pyspark to ask would take a while."""
    context = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    is_running = context is not None and context._active_spark_context is not None
    return is_running or connect_session() is not None or "PYSPARK_GATEWAY_PORT" in os.environ


def run_job[T](job: Callable[[Engine], T], settings: RunSettings, output: Uri | None = None) -> T:
    """A job meets what needs Spark before it does any work, so starting it again there costs nothing."""
    prefers_spark = bool(settings.master or settings.conf) or spark_is_about()
    if settings.engine == "process" or (settings.engine is None and not prefers_spark):
        try:
            with contextlib.ExitStack() as resources:
                return job(ProcessEngine(resources))
        except NeedsSparkError:
            if settings.engine == "process":
                raise
    if _is_for_connect(settings):
        from spark_emb.engines.spark.connect.engine import connect_engine

        with connect_engine(settings, output) as remote_engine:
            return job(remote_engine)
    from spark_emb.engines.spark.engine import classic_engine

    with classic_engine(settings) as engine:
        return job(engine)

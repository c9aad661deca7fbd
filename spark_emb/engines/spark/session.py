"""Use the Spark session that is given, or start an embedded one for the length of a job."""

import contextlib
import copy
import importlib.resources
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from spark_emb.engines.spark.cluster import is_local
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.java import java_home
from spark_emb.errors import SettingError, TrainingError
from spark_emb.machine import usable_cores, usable_memory
from spark_emb.settings import RunSettings

# The optimising compiler is kept for the loops over records. Left alone, it takes a core while Spark starts.
_COMPILER_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000 "
    "-XX:Tier4CompileThreshold=200000 -XX:Tier4BackEdgeThreshold=500000"
)
_JAVA_OPTIONS = f"-XX:+UseParallelGC -Xmn128m {_COMPILER_OPTIONS}"
# For a session that the job starts, unless the user has set them. Rounded rows do not compress.
_OWN_SESSION = {
    "spark.ui.showConsoleProgress": "false",
    "spark.rdd.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.shuffle.file.buffer": "256k",  # a whole frame, here and on the way to Python
    "spark.buffer.size": str(256 << 10),
    "spark.executor.defaultJavaOptions": _COMPILER_OPTIONS,
}
_ON_ONE_MACHINE = {"spark.executor.defaultJavaOptions": _JAVA_OPTIONS}  # whose memory the executors share
_MEMORY_KEYS = ("memory", "memoryOverhead", "memoryOverheadFactor", "pyspark.memory")
_MOST_OVERHEAD_GIB = 7  # with the default heap, the largest container that YARN grants by default
STRICT_READING = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}
SQL_SETTINGS = {
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # or a timestamp from pandas makes a file unreadable
    **{f"spark.sql.files.{key}": value for key, value in STRICT_READING.items()},
}


def _room_for_python(master: str, chosen: Callable[[str], str | None]) -> dict[str, str]:
    """Spark's default container leaves 384 MB beside the heap, which Python's libraries alone would fill."""
    if not master.startswith(("yarn", "k8s")) or any(chosen(f"spark.executor.{key}") for key in _MEMORY_KEYS):
        return {}
    cores = int(chosen("spark.executor.cores") or 1)
    return {"spark.executor.memoryOverhead": f"{min(1 + cores, _MOST_OVERHEAD_GIB)}g"}


def _embedded_conf(settings: RunSettings) -> dict[str, str]:
    master = settings.master or settings.conf.get("spark.master") or f"local[{usable_cores()},4]"
    conf = {"spark.master": master, "spark.app.name": "spark-emb", **_OWN_SESSION}
    if master.startswith("local"):
        conf |= _ON_ONE_MACHINE | {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            # Weights never enter this heap, only text on its way to Python.
            "spark.driver.memory": f"{max(1024, min(usable_memory() // 4 >> 20, 1024 * usable_cores()))}m",
            "spark.executor.killOnFatalError.depth": "0",  # so that running out of memory is reported as such
            "spark.sql.shuffle.partitions": str(8 * usable_cores()),
            "spark.python.daemon.module": "spark_emb.engines.spark.daemon",
            "spark.python.unix.domain.socket.enabled": "true",  # TCP adds 60 ms to each task
        }
    return conf | _room_for_python(master, settings.conf.get) | settings.conf


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _launch_java(conf: dict[str, str]) -> None:
    """Java writes to a temporary file, which is shown only if it fails to start."""
    logging = importlib.resources.files(__package__) / "log4j2.properties"
    options = f"-Dlog4j2.configurationFile={Path(str(logging)).as_uri()} {_JAVA_OPTIONS}"
    launch_conf = SparkConf(loadDefaults=False).setAll([("spark.driver.defaultJavaOptions", options), *conf.items()])
    with tempfile.TemporaryFile() as log:
        try:
            gateway = launch_gateway(launch_conf, {"stdout": log, "stderr": log})
        except RuntimeError as error:
            log.seek(0)
            said = [line for line in log.read().decode(errors="replace").splitlines() if line[:1].strip()]
            raise TrainingError(f"Spark's Java did not start: {' '.join(said[-3:])}") from error
    SparkContext._ensure_initialized(gateway=gateway)


def _prepare(context: Any) -> None:
    """A context that the job has started."""
    context._accumulatorServer.handle_error = lambda *_: None  # or it prints a traceback when Java is killed
    _start_workers(context)


def _start_workers(context: SparkContext) -> None:
    """Python's workers take a second to import, which can pass while Java plans its first query."""

    def load_package() -> None:
        with contextlib.suppress(Exception):  # the job itself will meet whatever went wrong, and explain it
            context.parallelize(["spark_emb.pipeline.train"] * context.defaultParallelism).map(__import__).count()

    if is_local(context):
        threading.Thread(target=load_package, daemon=True).start()


def start_embedded(settings: RunSettings) -> SparkSession:
    conf = _embedded_conf(settings)
    environment = {"JAVA_HOME": str(java_home()), "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}
    if conf["spark.master"].startswith("local"):
        environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with _environment(environment):
        if SparkContext._gateway is None:
            _launch_java(conf)
        on_interrupt = signal.getsignal(signal.SIGINT)
        # Given to the context, not the builder, so that the settings end with it.
        context = SparkContext(conf=SparkConf().setAll(list(conf.items())))
    # pyspark's own handler calls Java, which fails if Ctrl-C came during another call.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    _prepare(context)
    return SparkSession(context)


def session_is_running() -> bool:
    return SparkContext._active_spark_context is not None


def _given_session(settings: RunSettings) -> SparkSession | None:
    if session_is_running():
        if settings.master or settings.conf:
            raise SettingError("A Spark session is running, so master and conf cannot apply. Set them on the session.")
        return SparkSession.builder.getOrCreate()
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return None
    return _submitted_session(settings)


def _submitted_session(settings: RunSettings) -> SparkSession:
    """Spark logs nothing unless spark.log.level says so: its errors quote records, and the job explains them."""
    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    jvm.org.apache.spark.deploy.SparkHadoopUtil.get().log()  # sets up logging, which would undo an earlier level
    jvm.org.apache.spark.util.Utils.setLogLevel(jvm.org.apache.logging.log4j.Level.OFF)
    submitted = SparkConf()
    defaults = _OWN_SESSION | {"spark.log.level": "OFF"}
    chosen_master = settings.master or submitted.get("spark.master", "")
    defaults |= _room_for_python(chosen_master, lambda key: settings.conf.get(key) or submitted.get(key))
    if chosen_master.startswith("local"):
        defaults |= _ON_ONE_MACHINE
    conf = {key: submitted.get(key, value) for key, value in defaults.items()}
    master = {"spark.master": settings.master} if settings.master else {}
    _prepare(SparkContext(conf=SparkConf().setAll(list({**conf, **settings.conf, **master}.items()))))
    return SparkSession.builder.getOrCreate()


@contextlib.contextmanager
def spark_session(settings: RunSettings) -> Iterator[SparkSession]:
    """A session that was given is left running, with its settings as they were."""
    with explained(), contextlib.ExitStack() as stack:
        spark = _given_session(settings)
        if spark is None:
            spark = start_embedded(settings)
            stack.callback(_stop, spark)
        yield cloned(spark, SQL_SETTINGS)


def _stop(spark: SparkSession) -> None:
    context: Any = spark.sparkContext
    with contextlib.suppress(Exception):  # Java may be gone, and the first error is the one to show
        # pyspark would wait a second for this server's next poll.
        server, context._accumulatorServer = context._accumulatorServer, None
        spark.stop()
        if isinstance(server.server_address, str):
            os.remove(server.server_address)
        threading.Thread(target=server.shutdown, daemon=True).start()


def is_connect(spark: SparkSession) -> bool:
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def cloned(spark: SparkSession, conf: Mapping[str, str]) -> SparkSession:
    """The same settings, views and catalogs, in a session whose changes the user never sees.

    A Connect session stays as it is, since its platform may refuse any setting.
    """
    if is_connect(spark):
        return spark
    clone = copy.copy(spark)  # the constructor would make it the active session
    clone._jsparkSession = spark._jsparkSession.cloneSession()
    for cached in ("_conf", "conf", "_catalog", "catalog"):
        vars(clone).pop(cached, None)
    for key, value in conf.items():
        clone.conf.set(key, value)
    return clone

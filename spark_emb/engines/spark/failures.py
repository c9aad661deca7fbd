"""Boil a Spark failure down to the one line that helps."""

import contextlib
import logging
import re
import urllib.parse
from collections.abc import Iterator

from py4j.protocol import Py4JError, Py4JNetworkError
from pyspark import SparkContext
from pyspark.errors import AnalysisException, PySparkException
from pyspark.logger import PySparkLogger

from spark_emb import errors
from spark_emb.disclosure import cause_of
from spark_emb.reading.faults import cut_short
from spark_emb.storage import without_passwords, without_secrets

_OURS = re.compile(r"^spark_emb\.errors\.(\w+): (.*)$", re.MULTILINE)
_FILE = re.compile(
    r"(?:while reading|footer for|read footer for|converted in) file:? ?(?:\S*path=)?(\w+:/\S+?)[.;]?(?:\s|$)"
)
_LOST_BLOCK = re.compile(r"Checkpoint block \S+ not found")
_OTHER_TYPE = re.compile("PARQUET_COLUMN_DATA_TYPE_MISMATCH|SchemaColumnConvertNotSupported|cannot be converted")
_NO_SOURCE = re.compile(r"Failed to find (?:the )?data source: (delta|iceberg|hudi)")
_PACKAGES = {
    "delta": "io.delta:delta-spark",
    "iceberg": "org.apache.iceberg:iceberg-spark-runtime",
    "hudi": "org.apache.hudi:hudi-spark-bundle",
}
_MEMORY = (
    "Spark ran out of memory. If the input has lines of hundreds of megabytes, split them; "
    "otherwise raise spark.driver.memory or spark.executor.memory with --conf."
)
_DISK = "A disk is full: the output's, or that of Spark's temporary files, which spark.local.dir can move."
_JAVA_GONE = "Spark's Java process ended while the job ran. If the system killed it, the machine ran out of memory."
_WRONG_PYTHON = (
    "Spark's workers run a Python that lacks spark-emb, or another version of Python. Set PYSPARK_PYTHON to one "
    "that has it before the session starts; on a cluster, --archives can ship one."
)
_WRONG_TYPE = (
    "A value does not have the type that an expression needs, as when --where compares text with a number. "
    "Quote the number, or use try_cast."
)


def file_name(uri: str) -> str:
    return re.sub(r"^file:/+", "/", urllib.parse.unquote(without_secrets(uri)))


def _explain_file(file: str, error: Exception) -> errors.InputError:
    if _OTHER_TYPE.search(str(error)):
        return errors.InputError(
            f"A column of {file} has another type than in the files beside it, and Spark reads them by one schema. "
            "Give the files of each type in a run of their own, or rewrite them with one type."
        )
    return cut_short(file, cause_of(error))


def _explain(error: Exception) -> errors.SparkEmbError:
    text = without_passwords(str(error))
    if ours := _OURS.search(text):
        raised: errors.SparkEmbError = getattr(errors, ours[1])(ours[2])
        return raised
    if _LOST_BLOCK.search(text):
        return errors.LostPartitionError("Executors that held the model were lost again and again.")
    if "OutOfMemoryError" in text:
        return errors.TrainingError(_MEMORY)
    if "No space left on device" in text:
        return errors.TrainingError(_DISK)
    if "CAST_INVALID_INPUT" in text:
        return errors.InputError(_WRONG_TYPE)
    if file := _FILE.search(text):
        return _explain_file(file_name(file[1]), error)
    if source := _NO_SOURCE.search(text):
        return errors.InputError(
            f"This Spark lacks the jars for {source[1].title()} tables. Add {_PACKAGES[source[1]]}, in the version "
            "for your Spark, to spark.jars.packages."
        )
    if isinstance(error, AnalysisException):
        return errors.InputError(re.sub(r"(, )?`_spark_emb_\w+`|^\w+: ", "", cause_of(error)))
    if "Relative path in absolute URI" in text:
        return errors.InputError(f"Spark cannot open a file with a colon in its name. Rename it. {cause_of(error)}")
    if "No module named" in text or "PYTHON_VERSION_MISMATCH" in text:
        return errors.TrainingError(f"{_WRONG_PYTHON} ({cause_of(error)})")
    return errors.TrainingError(f"Spark failed: {cause_of(error)}")


def _java_is_gone() -> bool:
    if SparkContext._jvm is None:
        return False
    try:
        SparkContext._jvm.java.lang.System.nanoTime()
    except Py4JError, Py4JNetworkError, OSError:
        return True
    return False


@contextlib.contextmanager
def _without_query_logs() -> Iterator[None]:
    """pyspark logs a failed query's error whole, before it raises it."""

    def refuse(record: logging.LogRecord) -> bool:
        return False

    with contextlib.ExitStack() as stack:
        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            logger = PySparkLogger.getLogger(name)
            logger.addFilter(refuse)
            stack.callback(logger.removeFilter, refuse)
        yield


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """The outside error is not chained, since a traceback would print all that it quotes."""
    try:
        with _without_query_logs():
            yield
    except Exception as error:
        if _java_is_gone():
            raise errors.TrainingError(_JAVA_GONE) from None
        if isinstance(error, Py4JError | PySparkException):
            raise _explain(error) from None
        raise

"""Boil a Spark failure down to the one line that helps."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException

from spark_emb import errors
from spark_emb.storage import without_passwords, without_secrets

_OURS = re.compile(r"^spark_emb\.errors\.(\w+): (.*)$", re.MULTILINE)
_FILE = re.compile(r"(?:while reading|footer for|read footer for) file:? ?(?:\S*path=)?(\w+:/\S+?)[.;]?(?:\s|$)")
_CAUSE = re.compile(r"^(?:Caused by: |: )?(?:[\w$]+\.)*(\w+(?:Error|Exception): .*)$", re.MULTILINE)
_MEMORY = (
    "Spark ran out of memory. If the input has lines of hundreds of megabytes, split them; "
    "otherwise raise spark.driver.memory or spark.executor.memory with --conf."
)
_DISK = "A disk is full: the output's, or that of Spark's temporary files, which spark.local.dir can move."


def file_name(uri: str) -> str:
    return re.sub(r"^file:/+", "/", urllib.parse.unquote(without_secrets(uri)))


def unreadable(file: str, cause: str) -> errors.InputError:
    return errors.InputError(f"{file} is cut short or damaged ({cause}). Fetch it again, or leave it out of the input.")


def cause_of(error: Exception) -> str:
    causes = _CAUSE.findall(str(error))
    return without_passwords(causes[-1] if causes else str(error).strip().partition("\n")[0])[:300]


def named_file(error: Exception) -> str | None:
    found = _FILE.search(str(error))
    return file_name(found[1]) if found else None


def _explain(error: Exception) -> errors.SparkEmbError:
    text = without_passwords(str(error))
    if ours := _OURS.search(text):
        raised: errors.SparkEmbError = getattr(errors, ours[1])(ours[2])
        return raised
    if "OutOfMemoryError" in text:
        return errors.TrainingError(_MEMORY)
    if "No space left on device" in text:
        return errors.TrainingError(_DISK)
    if "native zStandard library not available" in text:
        return errors.InputError("This Spark cannot read zstd. Use Spark 4.1 or later, or compress with gzip or bzip2.")
    if file := named_file(error):
        return unreadable(file, cause_of(error))
    if isinstance(error, AnalysisException):
        return errors.InputError(re.sub(r"(, )?`_spark_emb_\w+`", "", text.strip().partition("\n")[0]))
    if "Relative path in absolute URI" in text:
        return errors.InputError(f"Spark cannot open a file with a colon in its name. Rename it. {cause_of(error)}")
    if "No module named" in text:
        advice = "Install spark-emb on the executors, or ship the environment with --archives."
        return errors.TrainingError(f"{cause_of(error)}. {advice}")
    return errors.TrainingError(f"Spark failed: {cause_of(error)}")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        raise _explain(error) from error

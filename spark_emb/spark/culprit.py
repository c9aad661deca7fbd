"""Find the file that a read broke on, since Spark 3.5 does not name it."""

import contextlib
import re
from collections.abc import Iterator
from contextvars import ContextVar

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from spark_emb.spark.failures import cause_of, named_file, unreadable
from spark_emb.spark.files import InputFile

_suspects: ContextVar[list[InputFile]] = ContextVar("suspects")


def suspect(files: list[InputFile]) -> None:
    _suspects.get([]).extend(file for file in files if file.codec)


def _breaks(spark: SparkSession, files: list[InputFile]) -> bool:
    with contextlib.suppress(Py4JJavaError):
        spark.read.text([file.pattern for file in files], recursiveFileLookup=True).count()
        return False
    return True


@contextlib.contextmanager
def naming_the_culprit(spark: SparkSession) -> Iterator[None]:
    files: list[InputFile] = []
    token = _suspects.set(files)
    try:
        yield
    except Py4JJavaError as error:
        if named_file(error) or not re.match("(EOF|IO|Zip)Exception", cause_of(error)):
            raise
        while len(files) > 1:
            first_half = files[: len(files) // 2]
            files = first_half if _breaks(spark, first_half) else files[len(first_half) :]
        if files and _breaks(spark, files):
            raise unreadable(str(files[0]), cause_of(error)) from error
        raise
    finally:
        _suspects.reset(token)

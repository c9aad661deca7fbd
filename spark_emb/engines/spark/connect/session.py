"""Use the Connect session that is given, or open one for the length of a job."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from spark_emb.engines.choosing import connect_session
from spark_emb.engines.spark.failures import explained
from spark_emb.engines.spark.session import SQL_SETTINGS
from spark_emb.errors import SettingError, TrainingError
from spark_emb.settings import RunSettings

_SECONDS_TO_ANSWER = 10


def _await_server(address: str) -> None:
    """pyspark would try for ten minutes. The address may end in a token, so it is not shown whole."""
    try:
        import grpc
        from pyspark.sql.connect import client
    except ImportError:
        raise SettingError('Spark Connect needs an extra: pip install "spark-emb[connect]".') from None
    shown = address.partition("/;")[0]
    try:
        builder = client.DefaultChannelBuilder(address)
    except PySparkException, ValueError:
        raise SettingError(
            "Write the address of Spark Connect as sc://HOST:PORT, or sc://HOST:PORT/;KEY=VALUE."
        ) from None
    with builder.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(_SECONDS_TO_ANSWER)
        except grpc.FutureTimeoutError:
            raise TrainingError(f"No Spark Connect server answers at {shown}.") from None


@contextlib.contextmanager
def _own_session(settings: RunSettings) -> Iterator[SparkSession]:
    address = settings.master or os.environ["SPARK_REMOTE"]
    _await_server(address)
    spark = SparkSession.builder.remote(address).create()
    try:
        for key, value in SQL_SETTINGS.items():
            with contextlib.suppress(PySparkException):  # a serverless platform takes few settings
                spark.conf.set(key, value)
        for key, value in settings.conf.items():
            spark.conf.set(key, value)
        yield spark
    finally:
        with contextlib.suppress(Exception):  # the server may be gone, and the first error is the one to show
            spark.stop()


@contextlib.contextmanager
def spark_session(settings: RunSettings) -> Iterator[SparkSession]:
    """A session that was given is used as it is, since a clone would start Python workers of its own."""
    with explained():
        given: Any = connect_session()
        if given is None:
            with _own_session(settings) as spark:
                yield spark
        elif settings.master or settings.conf:
            raise SettingError("A Spark session is running, so master and conf cannot apply. Set them on the session.")
        else:
            yield given

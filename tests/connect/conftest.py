"""A real Connect server in a process of its own, and a client without Java."""

import os

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

from spark_emb.engines.spark.connect.workers import Workers
from tests.connect.server import connect_server

NO_JAVA = {"JAVA_HOME": "/nonexistent", "PATH": "/nonexistent"}


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    """SPARK_EMB_CONNECT names a server to use in its place."""
    if given := os.environ.get("SPARK_EMB_CONNECT"):
        yield given
        return
    with connect_server(tmp_path_factory.mktemp("server")) as own:
        yield own


@pytest.fixture(scope="session")
def remote(address):
    session = SparkSession.builder.remote(address).create()
    yield session
    session.stop()


def refuse(*arguments, **keywords):
    raise PySparkException("[NOT_SUPPORTED_WITH_SERVERLESS]")


@pytest.fixture
def serverless(remote, monkeypatch):
    """No serverless platform runs on one machine, so the client refuses what they do."""
    for name in ("persist", "cache", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(DataFrame, name, refuse)
    get = RuntimeConf.get
    monkeypatch.setattr(
        RuntimeConf, "get", lambda conf, key, *rest: get(conf, key, *rest) if ".sql." in key else refuse()
    )
    monkeypatch.setattr(RuntimeConf, "set", refuse)
    monkeypatch.setattr(type(remote), "addArtifacts", refuse)


@pytest.fixture
def far_away(remote, monkeypatch):
    """As for a client on another machine, whose folders the workers do not see."""
    monkeypatch.setattr(Workers, "share", lambda *_: False)
    monkeypatch.setattr(Workers, "all_find", lambda *_: False)


@pytest.fixture(params=["serverless", "far_away"])
def platform(request):
    request.getfixturevalue(request.param)
    return request.param

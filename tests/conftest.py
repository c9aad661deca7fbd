import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import spark_emb
from spark_emb.cli.main import main
from spark_emb.engines.spark.session import start_embedded
from spark_emb.settings import JobSettings
from tests import planted

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    conf = {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")), "spark.sql.shuffle.partitions": "2"}
    with start_embedded(JobSettings(master="local[2,3]", conf=conf)) as session:
        yield session


@pytest.fixture(params=["process", "spark"])
def engine(request, monkeypatch):
    """Runs a test on each engine. A job that needs Spark finds the session either way."""
    request.getfixturevalue("spark")
    monkeypatch.setattr("spark_emb.engines.choosing.spark_is_about", lambda: request.param == "spark")
    return request.param


@pytest.fixture
def in_process(spark, monkeypatch):
    """For what no engine has a part in."""
    monkeypatch.setattr("spark_emb.engines.choosing.spark_is_about", lambda: False)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "planted.txt"
    path.write_text("\n".join(planted.documents()) + "\n")
    return path


@pytest.fixture(scope="session")
def model(corpus, tmp_path_factory):
    """The folder of a trained model. Copy it before changing it."""
    path = tmp_path_factory.mktemp("models") / "planted"
    spark_emb.train(corpus, path, engine="process", **planted.SMALL)
    return path


@pytest.fixture
def data():
    folder = Path(os.environ.get("SPARK_EMB_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.exists():
        pytest.skip("SPARK_EMB_DATA names no folder")
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        return Outcome(main(list(map(str, arguments))), *capsys.readouterr())

    return run


def pytest_make_parametrize_id(val):
    """Packed bytes hold the time, and every worker must give a test the same name."""
    return "bytes" if isinstance(val, bytes) else None

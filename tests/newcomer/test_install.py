"""Install into an empty environment outside the checkout, and use each interface from there."""

import json
import sys

import pytest

from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_answers(source, corpus, tmp_path):
    scripts, shared = tmp_path / "env/bin", tmp_path / "env/share/spark-emb"

    def run(program, *arguments):
        own = {"PYSPARK_PYTHON": scripts / "python", "PYSPARK_DRIVER_PYTHON": scripts / "python", "PYTHONPATH": ""}
        return processes.succeed(scripts / program, *arguments, cwd=tmp_path, **own).stdout

    processes.succeed(sys.executable, "-m", "venv", tmp_path / "env")
    run("pip", "install", "-q", next(ROOT.glob("dist/*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}")
    flags = [corpus, "--config", shared / "conf/default.toml", *SMALL_FLAGS, "--output"]
    run("spark-emb", "train", *flags, "command")
    run("spark-submit", "--conf", "spark.ui.enabled=false", shared / "jobs/train.py", *flags, "submitted")
    script = (
        f"import spark_emb; spark_emb.train({str(corpus)!r}, 'python', dim=16, sample=0); print(spark_emb.__file__)"
    )
    assert run("python", "-c", script).startswith(str(tmp_path))
    for model in ("command", "submitted", "python"):
        nearest = json.loads(run("spark-emb", "neighbors", model, "red", "--json"))["red"][0]
        assert nearest["word"] in planted.TOPICS["colour"]

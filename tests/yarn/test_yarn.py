"""The documented spark-submit line, in cluster mode, from HDFS to HDFS."""

import json
import re
import shlex

import pytest

import spark_emb
from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS, family, kill

FLAGS = [*SMALL_FLAGS, "--partitions", 2, "--threads", 1, "--rounds", 1, "--epochs", 8]


def documented_line():
    page = (ROOT / "docs/deployment.md").read_text()
    line = re.search(r"^spark-submit --master yarn.*?(?=jobs/train.py)", page, re.DOTALL | re.MULTILINE)[0]
    return shlex.split(line.replace("\\\n", ""))


def submit(yarn, job, *arguments, conf=()):
    properties = [f"--conf={setting}" for setting in conf]
    return processes.start(*documented_line(), *properties, f"jobs/{job}.py", *arguments, cwd=ROOT, **yarn.environment)


def result_of(yarn, job):
    done = processes.finish(job)
    assert done.returncode == 0, done.stderr[-2000:] + yarn.log("stdout")[-3000:] + yarn.log("stderr")[-3000:]
    assert yarn.kills_for_memory() == 0
    return yarn.log("stdout")


def fetched(yarn, path, folder):
    yarn.hdfs("-get", path, folder / "fetched")
    return spark_emb.load(folder / "fetched")


@pytest.fixture(scope="module")
def lake(yarn, tmp_path_factory):
    """Two small days, and a file of several blocks with a wide vocabulary."""
    folder = tmp_path_factory.mktemp("lake")
    for day in range(2):
        (folder / f"day{day}.txt").write_text("\n".join(planted.documents(seed=day)))
    rare = [" ".join(f"r{10 * line + place}" for place in range(10)) for line in range(40_000)]
    (folder / "wide.txt").write_text("\n".join((planted.documents() * 50 + rare) * 6))
    yarn.hdfs("-put", folder, "/lake")
    return folder


def test_with_no_setting_a_job_fits_its_containers_and_compiles_nothing(yarn, lake, tmp_path):
    job = submit(yarn, "train", "hdfs:///lake/wide.txt", "--output", "hdfs:///wide", "--epochs", 2, "--json")
    result = json.loads(result_of(yarn, job).splitlines()[-1])
    assert (result["settings"]["partitions"], result["words"]) == (2, 400_136)
    assert planted.purity(fetched(yarn, "/wide", tmp_path)) > 0.95
    assert [file.name for file in (yarn.folder / "compiled").rglob("*.nbc")] == []


def test_a_killed_container_under_dynamic_allocation_gives_the_same_vectors(yarn, lake, tmp_path):
    earlier = yarn.log("stdout")
    dynamic = ["spark.dynamicAllocation.enabled=true", "spark.dynamicAllocation.maxExecutors=2"]
    job = submit(yarn, "train", "hdfs:///lake/day0.txt", "--output", "hdfs:///m", *FLAGS, conf=dynamic)
    yarn.await_line(job, "epoch 3/8", earlier)
    kill(family(yarn.server, "YarnCoarseGrainedExecutorBackend"))
    assert "Going back to the last checkpoint" in result_of(yarn, job)
    processes.succeed(*processes.SPARK_EMB, "train", lake / "day0.txt", "--output", tmp_path / "here", *FLAGS)
    there, here = fetched(yarn, "/m", tmp_path), spark_emb.load(tmp_path / "here")
    assert there.vectors == pytest.approx(here.vectors, abs=1e-3)
    assert ".m." not in yarn.hdfs("-ls", "/")


def test_a_store_is_refreshed(yarn, lake, tmp_path):
    spark_emb.train(lake / "day0.txt", tmp_path / "first", engine="process", **planted.SMALL)
    yarn.hdfs("-put", tmp_path / "first", "/first")
    flags = "--store", "hdfs:///store", "--init-from", "hdfs:///first", "--run-id", "night", "--json"
    outcome = json.loads(result_of(yarn, submit(yarn, "refresh", "hdfs:///lake/day1.txt", *flags)).splitlines()[-1])
    assert (outcome["status"], outcome["measures"]["volume"]) == ("promoted", 30_000)
    assert planted.purity(fetched(yarn, "/store", tmp_path)) > 0.95


def test_the_limit_on_a_containers_memory_is_enforced(yarn, tmp_path):
    """Last, since the others count on no container having been killed."""
    (tmp_path / "greedy.py").write_text("import time\nheld = b'x' * (4 << 30)\ntime.sleep(60)")
    done = processes.run(*documented_line(), tmp_path / "greedy.py", cwd=ROOT, **yarn.environment)
    assert (done.returncode, yarn.kills_for_memory() > 0) == (1, True)

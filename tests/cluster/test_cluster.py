"""Separate executor processes, and really killing them."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

import spark_emb
from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS, SPARK_EMB, SPARK_SUBMIT, family, free_port, kill

CLUSTER = ["--master", "local-cluster[2,1,1024]"]
SETTINGS = [*SMALL_FLAGS, "--epochs", "6", "--partitions", "3", "--threads", "1", "--rounds", "1", "--dim", "200"]


def train(corpus, output, *flags, **environment):
    return processes.start(*SPARK_EMB, "train", corpus, "--output", output, *SETTINGS, *flags, **environment)


def assert_same(path, expected):
    found = spark_emb.load(path)
    assert planted.counts(found) == planted.counts(expected)
    assert found.vectors.tobytes() == expected.vectors.tobytes()


@pytest.fixture(scope="module")
def undisturbed(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "model"
    done = processes.finish(train(corpus, path, *CLUSTER, PYTHONHASHSEED=1))
    assert done.returncode == 0, done.stderr
    assert planted.purity(spark_emb.load(path)) > 0.95
    return spark_emb.load(path)


def test_killed_workers_and_executors_and_speculation_change_no_byte(corpus, undisturbed, tmp_path):
    eager = ["true", "0", "0.1", "0ms", "false"]
    keys = ["", ".multiplier", ".quantile", ".minTaskRuntime", ".efficiency.enabled"]
    speculation = [f"--conf=spark.speculation{key}={value}" for key, value in zip(keys, eager, strict=True)]
    process = train(corpus, tmp_path / "m", *CLUSTER, *speculation, PYTHONHASHSEED=2)
    processes.wait_for(process, "epoch 1/6")
    time.sleep(0.2)
    kill([worker for worker in family(process, "daemon") if "daemon" in " ".join(worker.parent().cmdline()[:3])])
    processes.wait_for(process, "epoch 3/6")
    kill(family(process, "CoarseGrainedExecutorBackend")[:1])
    done = processes.finish(process)
    assert done.returncode == 0, done.stderr
    assert_same(tmp_path / "m", undisturbed)


@pytest.mark.parametrize("partitions", [1, 3])
def test_losing_every_executor_and_its_shards_needs_nothing_from_the_user(corpus, tmp_path, partitions):
    flags = "--partitions", partitions, "--epochs", 20
    assert processes.finish(train(corpus, tmp_path / "expected", *flags)).returncode == 0
    process = train(corpus, tmp_path / "m", *CLUSTER, *flags)
    processes.wait_for(process, "epoch 2/20")
    kill(family(process, "CoarseGrainedExecutorBackend"))
    done = processes.finish(process)
    assert done.returncode == 0, done.stderr
    assert "Going back to the last checkpoint" in done.stderr
    assert_same(tmp_path / "m", spark_emb.load(tmp_path / "expected"))


def test_killed_java_gives_one_message(corpus, tmp_path):
    process = train(corpus, tmp_path / "m", "--engine", "spark", "--epochs", 5000)
    processes.wait_for(process, "epoch 1/")
    kill(family(process, "SparkSubmit"))
    done = processes.finish(process)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "Java process ended" in done.stderr.splitlines()[-1]


def test_a_killed_driver_resumes_on_the_other_engine(corpus, undisturbed, tmp_path):
    process = train(corpus, tmp_path / "m", *CLUSTER)
    processes.wait_for(process, "epoch 2/6")
    kill([process, *family(process)])
    assert process.wait() != 0
    assert not (tmp_path / "m").exists()
    assert "Resuming after epoch" in processes.finish(train(corpus, tmp_path / "m")).stderr
    assert_same(tmp_path / "m", undisturbed)
    assert os.listdir(tmp_path) == ["m"]


def test_of_two_jobs_at_one_output_one_wins_whole(corpus, tmp_path):
    jobs = [train(corpus, tmp_path / "m", "--dim", dim) for dim in (8, 12)]
    done = [processes.finish(job) for job in jobs]
    statuses = [job.returncode for job in done]
    assert sorted(statuses) == [0, 1], [job.stderr[-500:] for job in done]
    assert spark_emb.load(tmp_path / "m").dim == (8, 12)[statuses.index(0)]
    assert len(os.listdir(tmp_path / "m/vectors")) == 1


def test_a_model_larger_than_the_executors_memory_trains_unless_its_layout_is_fixed(tmp_path):
    (tmp_path / "wide.txt").write_text(
        "".join(f"w{number}{chr(10) if number % 10 == 9 else ' '}" for number in range(100_000))
    )
    flags = [
        "--min-count",
        1,
        "--dim",
        512,
        "--epochs",
        1,
        "--threads",
        2,
        *CLUSTER,
        "--conf",
        "spark.executor.memoryOverhead=300m",
    ]
    command = [*SPARK_EMB, "train", tmp_path / "wide.txt", "--output", tmp_path / "m", *flags]
    refused = processes.run(*command, "--partitions", 1, "--rounds", 1)
    assert (refused.returncode, "Set spark.executor.memoryOverhead=1g" in refused.stderr) == (2, True)
    result = json.loads(processes.succeed(*command, "--rounds", 1, "--json").stdout)
    assert (result["settings"]["partitions"] > 4, result["training"]["shards"] > 8) == (True, True)
    assert spark_emb.load(tmp_path / "m").vectors.shape == (100_000, 512)


def test_a_zipped_package_trains_without_a_writable_home(corpus, tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for source in (ROOT / "spark_emb").rglob("*.py"):
            archive.write(source, source.relative_to(ROOT))
    job = "import spark_emb, sys\nassert '.zip' in spark_emb.__file__\nspark_emb.train(*sys.argv[1:], dim=16, sample=0)"
    (tmp_path / "job.py").write_text(job)
    submit = [*SPARK_SUBMIT, *CLUSTER, "--py-files", tmp_path / "package.zip", tmp_path / "job.py"]
    homeless = {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null", "NUMBA_CACHE_DIR": ""}
    processes.succeed(*submit, corpus, tmp_path / "m", cwd=tmp_path, **homeless)
    assert planted.purity(spark_emb.load(tmp_path / "m")) > 0.95


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    """A master and two workers of two cores each, on loopback."""
    port = free_port()
    master, work = f"spark://127.0.0.1:{port}", tmp_path_factory.mktemp("workers")
    launcher, common = Path(sys.executable).with_name("spark-class"), ["--host", "127.0.0.1", "--webui-port", "0"]
    commands = [["master.Master", "--port", str(port)]]
    commands += [["worker.Worker", "-c", "2", "-m", "1g", "-d", str(work / name), master] for name in "ab"]
    environment = processes.environment(SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false")
    servers = []
    try:
        for name, *arguments in commands:
            command = [launcher, f"org.apache.spark.deploy.{name}", *common, *arguments]
            servers.append(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
            processes.wait_for(servers[-1], "ALIVE" if name.startswith("master") else "Successfully registered")
        yield master
    finally:
        kill([member for server in servers for member in (*family(server), server)])
        shutil.rmtree(work, ignore_errors=True)


@pytest.fixture(scope="module")
def large_corpus(corpus):
    path = corpus.with_name("large.txt")
    path.write_text(corpus.read_text() * 700)
    return path


@pytest.mark.parametrize(
    ("conf", "layout"),
    [
        ([], (2, 2)),
        (["enabled=true", "shuffleTracking.enabled=true", "initialExecutors=0", "maxExecutors=2"], (4, 1)),
    ],
)
def test_a_standalone_cluster_sets_partitions_and_threads(standalone, large_corpus, tmp_path, conf, layout):
    properties = [part for setting in conf for part in ("--conf", f"spark.dynamicAllocation.{setting}")]
    submit = [*SPARK_SUBMIT, "--master", standalone, "--conf", "spark.executor.cores=2", *properties]
    job = [ROOT / "jobs/train.py", large_corpus, "--output", tmp_path / "m", "--dim", "16", "--epochs", "1", "--json"]
    settings = json.loads(processes.succeed(*submit, *job).stdout.splitlines()[-1])["settings"]
    assert (settings["partitions"], settings["threads"]) == layout
    assert planted.purity(spark_emb.load(tmp_path / "m")) > 0.95

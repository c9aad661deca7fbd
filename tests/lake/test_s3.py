"""Input, checkpoints, models and a store on a real S3 server, with only the credentials that Spark was given."""

import contextlib
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pyspark
import pytest
from pyarrow import fs

import spark_emb
from spark_emb.embedding.model import read_embedding
from spark_emb.errors import ModelError
from spark_emb.lake.ledger import Ledger
from spark_emb.lake.store import Store
from spark_emb.storage import locate
from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS, SPARK_EMB, family, free_port, kill
from tests.test_store_races import JOBS, refresh

KEY, SECRET, REGION = "dummy-key", "dummy-secret-value", "us-east-1"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {
        "s3.port": port,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "s3.config": folder / "s3.json",
    }
    options |= {"master.volumeSizeLimitMB": 64, "volume.max": 100, "master.telemetry": "false", "s3.port.iceberg": 0}
    command = [
        ROOT / ".cache/seaweedfs/bin/weed",
        "server",
        "-s3",
        *(f"-{name}={value}" for name, value in options.items()),
    ]
    with (folder / "log").open("w") as log, psutil.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            for _ in range(120):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                    break
                assert server.poll() is None, (folder / "log").read_text()[-2000:]
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def bucket(endpoint):
    files = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True
    )
    files.create_dir("lake")
    for day in range(4):
        with files.open_output_stream(f"lake/input/date={day}/a.txt") as file:
            file.write("\n".join(planted.documents(1500, day)).encode())
    return files


@pytest.fixture(scope="module")
def flags(endpoint, bucket):
    hadoop = next((Path(pyspark.__file__).parent / "jars").glob("hadoop-client-api-*")).stem.rpartition("-")[2]
    s3a = {
        "endpoint": endpoint,
        "endpoint.region": REGION,
        "access.key": KEY,
        "secret.key": SECRET,
        "path.style.access": "true",
    }
    s3a["aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
    conf = {f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()}
    conf["spark.jars.packages"] = f"org.apache.hadoop:hadoop-aws:{hadoop}"
    return [*SMALL_FLAGS, *(f"--conf={name}={value}" for name, value in conf.items())]


def without_java(endpoint, *arguments):
    aws = {"ENDPOINT_URL": endpoint, "REGION": REGION, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    environment = {f"AWS_{name}": value for name, value in aws.items()} | {"PATH": "", "JAVA_HOME": ""}
    return json.loads(processes.succeed(*SPARK_EMB, *arguments, "--json", **environment).stdout)


def contents(bucket, folder):
    found = bucket.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
    return {info.path: bucket.open_input_stream(info.path).read() for info in found if info.is_file}


def test_a_killed_training_resumes_from_s3_and_overwrites_cleanly(endpoint, bucket, flags):
    train = [*SPARK_EMB, "train", "s3a://lake/input", "--output", "s3a://lake/models/m", "--overwrite", *flags]
    processes.succeed(*train, "--epochs", 1)
    process = processes.start(*train, "--epochs", 12)
    processes.wait_for(process, "epoch 2/12")
    kill([process, *family(process)])
    assert without_java(endpoint, "info", "s3://lake/models/m")["settings"]["epochs"] == 1
    assert "Resuming after epoch" in processes.succeed(*train, "--epochs", 12).stderr
    listed = without_java(endpoint, "info", "s3://lake/models/m")["files"]
    assert set(contents(bucket, "lake/models")) == {f"lake/models/m/{name}" for name in (*listed, "manifest.json")}


def test_a_store_on_s3_survives_a_kill_and_a_race_and_holds_no_secret(endpoint, bucket, flags):
    def start(day, *more):
        store = ["--store", "s3a://lake/store", "--run-id", f"day{day}", "--json"]
        return processes.start(*SPARK_EMB, "refresh", f"s3a://lake/input/date={day}", *store, *flags, *more)

    runs = [processes.finish(start(0, "--init"))]
    assert runs[0].returncode == 0, runs[0].stderr
    killed = start(1)
    while not contents(bucket, "lake/store/ledger").get("lake/store/ledger/day1.json"):
        assert killed.poll() is None, killed.stderr.read()
    kill([killed, *family(killed)])
    assert killed.wait() != 0
    assert without_java(endpoint, "neighbors", "s3a://lake/store", "red")["red"][0]["word"] in planted.TOPICS["colour"]

    runs += map(processes.finish, [start(1), start(2)])
    runs += [processes.finish(start(day)) for day, run in zip((1, 2), runs[1:], strict=True) if run.returncode]
    versions = {row["version"]: row for row in without_java(endpoint, "versions", "s3://lake/store")}
    lineage = [next(name for name, row in versions.items() if row["current"])]
    while versions[lineage[-1]]["parent"]:
        lineage.append(versions[lineage[-1]]["parent"])
    assert sorted(name[:4] for name in lineage) == ["day0", "day1", "day2"]
    assert not any(SECRET in run.stdout + run.stderr for run in runs)
    assert not any(SECRET.encode() in content for content in contents(bucket, "lake/store").values())
    assert without_java(endpoint, "promote", "s3://lake/store@day0") == {"current": "day0"}


def test_embed_writes_to_s3(bucket, flags, tmp_path):
    (tmp_path / "a.txt").write_text("red 1 2\n")
    spark_emb.import_vectors(tmp_path / "a.txt").save(model := tmp_path / "model")
    processes.succeed(
        *SPARK_EMB, "embed", model, "s3a://lake/input", "--output", "s3a://lake/features", *flags[len(SMALL_FLAGS) :]
    )
    assert pq.read_table("lake/features", filesystem=bucket).num_rows == 6000


@pytest.fixture
def lake(endpoint, bucket, monkeypatch):
    """Names the endpoint and region, so that pyarrow never asks AWS where the bucket is."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return locate(f"s3://lake?region={REGION}&endpoint_override={endpoint.removeprefix('http://')}&scheme=http")


def test_one_writer_creates_a_file_without_java(lake):
    (lake / "race/warm.json").create_json(0)
    for number in range(10):
        place = lake / f"race/{number}.json"
        with ThreadPoolExecutor(8) as pool:
            created = list(pool.map(place.create_json, range(8)))
        assert (created.count(True), created[place.read_json()]) == (1, True)


def test_jobs_that_race_for_a_store_leave_a_whole_current_version(lake, bucket):
    for turn, names in enumerate([("promote", "prune"), ("refresh", "another refresh"), ("refresh", "forget")] * 3):
        root = lake / f"contested-{turn}"
        assert [refresh(run_id, root) for run_id in "ab"] == ["promoted"] * 2
        with ThreadPoolExecutor(2) as pool:
            runs = [pool.submit(JOBS[name], root) for name in names]
        for run in runs:
            with contextlib.suppress(ModelError):  # a loser may be refused
                run.result()
        store = Store(root)
        words = read_embedding(store.existing_version(store.current())).words
        if "another refresh" in names:
            lineage = [entry["version"] for entry in Ledger.of(store).lineage]
            assert [run.result() == "promoted" for run in runs] == ["c" in lineage, "d" in lineage]
        if "forget" in names:
            assert (runs[1].exception(), "zelda" in words) == (None, False)
            assert not any(b"zelda" in content for content in contents(bucket, f"lake/contested-{turn}").values())


def test_racing_overwrites_without_java_leave_one_model(lake, bucket, tmp_path):
    models = []
    for number in range(4):
        (tmp_path / "a.txt").write_text(f"w{number} 1 2\n")
        models.append(spark_emb.import_vectors(tmp_path / "a.txt"))
    models[0].save(lake / "raced")
    with ThreadPoolExecutor(3) as pool:
        saves = {model.words[0]: pool.submit(model.save, lake / "raced", True) for model in models[1:]}
    errors = {word: save.exception() for word, save in saves.items()}
    assert all(error is None or isinstance(error, ModelError) for error in errors.values())
    [word] = pq.read_table("lake/raced/vectors", filesystem=bucket)["word"].to_pylist()
    assert errors[word] is None
    assert read_embedding(lake / "raced").words == [word]

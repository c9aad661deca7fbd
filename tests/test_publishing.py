"""From the first commit on, a folder opens as the whole output of the last job to commit, no table shows the files
of two jobs, and a job reports success only if it committed."""

import contextlib
import errno
import itertools
import json
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import spark_emb
from spark_emb.embedding import folder
from spark_emb.embedding.folder import MODEL_FOLDER, retried_if_replaced
from spark_emb.embedding.model import read_embedding
from spark_emb.engines.spark import hadoop
from spark_emb.errors import ModelError
from spark_emb.publishing import read_listed
from spark_emb.storage import LocalFiles, Place, local, locate
from tests import processes
from tests.interleaving import FAULT_KINDS, Fault, Killed, MemoryStore, at_random, in_turns, interleave, stalling
from tests.test_model import random_embedding

STORES = {
    "conditional create": MemoryStore(),
    "no conditional create": MemoryStore(conditional_create=False),
    "delete, then rename": MemoryStore(deletes_before_rename=True),
}
# Two files in a table, and tables that the other writers lack.
TABLES = {"old": ["vectors", "vectors", "ngrams"], "a": ["vectors", "vectors", "output"], "b": ["vectors"]}
SEEDS = range(int(os.environ.get("SPARK_EMB_SEEDS", 1)))


@pytest.fixture(params=STORES)
def store(request, monkeypatch):
    """Tables are then read and written on the caller's thread, as the scheduler needs."""
    monkeypatch.setattr(folder, "_FILES_AT_ONCE", 1)
    return STORES[request.param].copy()


def writer(name, overwrite=True):
    def write(root):
        files = [f"{table}/{number}-{name}.json" for number, table in enumerate(TABLES.get(name, ["vectors"]))]
        with MODEL_FOLDER.staging(root / "m") as staged:
            for file in files:
                (staged / file).write_json(name)
            MODEL_FOLDER.publish(staged, root / "m", {"writer": name, "files": files}, overwrite)

    return write


def opened(store):
    """Whose folder it is, having read every file."""
    target = store.root() / "m"
    manifest = MODEL_FOLDER.manifest(target)
    if manifest is None:
        return None
    for file in manifest["files"]:
        assert json.loads(read_listed(target, file, lambda local: local.read_bytes())) == manifest["writer"]
    return manifest["writer"]


def in_view(store):
    return {key.removeprefix("root/m/") for key in store.objects if "/." not in key}


def assert_is_finished(store):
    manifest = json.loads(store.objects["root/m/manifest.json"])
    assert manifest["writer"] == opened(store)
    assert in_view(store) == {"manifest.json", *manifest["files"]}


def check_schedule(store, overwrite, choose, fault=None):
    store = store.copy()
    history, seen = [opened(store)], dict(store.objects)

    def after_each_operation(run):
        nonlocal seen
        if store.objects == seen:
            return
        seen = dict(store.objects)
        assert len({store.objects[f"root/m/{name}"] for name in in_view(store) - {"manifest.json"}}) <= 1
        owner = opened(store)
        if owner != history[-1]:
            assert owner not in [None, *history]
            history.append(owner)

    jobs = {name: writer(name, overwrite) for name in "ab"} | {"reader": lambda root: MODEL_FOLDER.manifest(root / "m")}
    run = interleave(store, jobs, choose, fault, after_each_operation)
    with explained(run):
        assert all(isinstance(error, ModelError | Killed) for error in run.errors.values())
        succeeded = run.results.keys() - {"reader"}
        assert succeeded <= set(history)
        assert overwrite or len(history) <= 2
        if history[0] and not (fault and fault.job == "reader"):
            assert run.results["reader"]["writer"] in history
        cut_off = fault.job if fault and fault.kind in ("kill", "outage") else None
        if history[-1] != history[0] and history[-1] != cut_off:
            assert history[-1] in succeeded
        if fault is None:
            assert succeeded
            assert_is_finished(store)
        writer("next")(store.root())
        assert opened(store) == "next"
        assert_is_finished(store)
        hidden = [key.rpartition(".")[2] for key in sorted(store.objects) if "/." in key]
        assert hidden in ([], ["commit", "json"])
    return run


@contextlib.contextmanager
def explained(run):
    try:
        yield
    except Exception as error:
        error.add_note("\n".join([*run.trace, repr(run.errors)]))
        raise


@pytest.mark.parametrize("overwrite", [True, False], ids=["overwrite", "first write"])
def test_the_invariant_holds_wherever_a_writer_stalls(store, overwrite):
    if overwrite:
        writer("old")(store.root())
    for operation in itertools.count():
        if check_schedule(store, overwrite, stalling("a", operation)).operations["a"] < operation:
            break
    assert operation > 20


@pytest.mark.parametrize("overwrite", [True, False], ids=["overwrite", "first write"])
def test_the_invariant_holds_when_both_writers_stall(store, overwrite):
    if overwrite:
        writer("old")(store.root())
    operations = check_schedule(store, overwrite, stalling("a", sys.maxsize)).operations["a"]
    chance = random.Random(0)
    for _ in range(200 * len(SEEDS)):
        first, second = sorted(chance.choices(range(operations), k=2))
        turns = [("a", first), ("b", chance.randrange(operations)), ("a", second)]
        check_schedule(store, overwrite, in_turns(*turns))


@pytest.mark.parametrize("kind", FAULT_KINDS)
@pytest.mark.parametrize("overwrite", [True, False], ids=["overwrite", "first write"])
def test_the_invariant_holds_wherever_a_job_fails(store, overwrite, kind):
    if overwrite:
        writer("old")(store.root())
    for job in ("a", "b", "reader"):
        alone = check_schedule(store, overwrite, stalling(job, sys.maxsize)).operations[job]
        for operation in range(alone):
            fault = Fault(job, operation, kind)
            check_schedule(store, overwrite, stalling(job, operation + 1), fault)
            for seed in SEEDS:
                check_schedule(store, overwrite, at_random(f"{fault} {seed}"), fault)


@pytest.mark.parametrize("overwrite", [True, False], ids=["overwrite", "first write"])
def test_one_of_two_healthy_writers_succeeds(store, overwrite):
    if overwrite:
        writer("old")(store.root())
    for seed in range(40 * len(SEEDS)):
        check_schedule(store, overwrite, at_random(seed))


def test_loading_during_an_overwrite_gives_one_whole_model(store):
    models = {len(model): model for model in (random_embedding(size, seed=size) for size in (3, 4, 5))}
    models[3].save(store.root() / "m")
    jobs = {
        "a": lambda root: models[4].save(root / "m", overwrite=True),
        "b": lambda root: models[5].save(root / "m", overwrite=True),
        "reader": lambda root: retried_if_replaced(read_embedding)(root / "m"),
    }
    schedules = [stalling(job, operation) for job, last in (("reader", 5), ("a", 60)) for operation in range(last)]
    sizes = set()
    for choose in [*schedules, *map(at_random, range(20))]:
        run = interleave(store.copy(), jobs, choose)
        with explained(run):
            loaded = run.results["reader"]
            assert np.array_equal(loaded.vectors, models[len(loaded)].vectors)
            sizes.add(len(loaded))
    assert sizes == set(models)


def test_a_finished_folder_holds_only_what_its_manifest_lists(store):
    for name in ("old", "a"):
        MODEL_FOLDER.check(store.root() / "m", overwrite=True)
        writer(name)(store.root())
    assert len(store.objects) == len(in_view(store)) == len(TABLES["a"]) + 1


def test_a_table_that_is_read_after_an_overwrite_says_so(tmp_path):
    random_embedding().save(tmp_path / "m")
    loaded = spark_emb.load(tmp_path / "m")
    random_embedding().save(tmp_path / "m", overwrite=True)
    with pytest.raises(ModelError, match="was replaced.*Load it again"):
        loaded.tables["frequencies"]


@pytest.mark.parametrize("atomic_rename", [True, False])
def test_replacing_a_model(tmp_path, monkeypatch, atomic_rename):
    if not atomic_rename:  # as on NFS
        monkeypatch.setattr(LocalFiles, "swap_in", lambda *arguments: False)
    random_embedding(seed=1).save(tmp_path / "m")
    with pytest.raises(ModelError, match="--overwrite"):
        random_embedding(seed=2).save(tmp_path / "m")
    random_embedding(seed=2).save(tmp_path / "m", overwrite=True)
    assert np.array_equal(spark_emb.load(tmp_path / "m").vectors, random_embedding(seed=2).vectors)
    assert (os.listdir(tmp_path), len(os.listdir(tmp_path / "m/vectors"))) == (["m"], 1)
    (tmp_path / "m/notes.txt").write_text("mine")
    with pytest.raises(ModelError, match=r"notes\.txt"):
        random_embedding().save(tmp_path / "m", overwrite=True)


@pytest.mark.parametrize("atomic_rename", [True, False])
@pytest.mark.parametrize("overwrite", [False, True])
def test_writers_at_one_output_never_mix_their_files(tmp_path, monkeypatch, overwrite, atomic_rename):
    monkeypatch.setattr(LocalFiles, "may_swap", atomic_rename)
    with ThreadPoolExecutor(8) as pool:
        saves = [pool.submit(random_embedding(100 + n).save, tmp_path / "m", overwrite) for n in range(8)]
    winners = [100 + n for n, save in enumerate(saves) if save.exception() is None]
    assert all(save.exception() is None or isinstance(save.exception(), ModelError) for save in saves)
    assert len(spark_emb.load(tmp_path / "m")) in winners
    assert overwrite or len(winners) == 1
    assert len(list(tmp_path.rglob("*.parquet"))) == 2


def test_a_full_disk_leaves_the_earlier_model(tmp_path):
    import resource

    random_embedding().save(tmp_path / "m")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, limits[1]))
    try:
        with pytest.raises(ModelError, match="Cannot write"):
            random_embedding(5000, dim=400).save(tmp_path / "m", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(spark_emb.load(tmp_path / "m")), os.listdir(tmp_path)) == (500, ["m"])


@pytest.mark.parametrize("atomic_rename", [True, False])
def test_a_writer_whose_staging_was_cleared_away_fails(tmp_path, monkeypatch, atomic_rename):
    monkeypatch.setattr(LocalFiles, "may_swap", atomic_rename)
    target = locate(tmp_path / "m")

    def write_slowly():
        with MODEL_FOLDER.staging(target) as staged:
            (staged / "first").write_json(1)
            random_embedding().save(target)
            (staged / "second").write_json(2)
            MODEL_FOLDER.publish(
                staged, target, {"files": staged.names()}, overwrite=True
            )  # as `embed` lists its files

    with pytest.raises(ModelError, match="Another job wrote"):
        write_slowly()
    assert len(spark_emb.load(tmp_path / "m")) == 500
    assert not list(tmp_path.rglob(".*"))


def test_a_file_that_was_never_staged_is_not_published(tmp_path):
    random_embedding().save(target := locate(tmp_path / "m"))
    with pytest.raises(ModelError, match="vectors/lost is not among"), MODEL_FOLDER.staging(target) as staged:
        MODEL_FOLDER.publish(staged, target, {"files": ["vectors/lost"]}, overwrite=True)
    assert len(spark_emb.load(tmp_path / "m")) == 500


KILLED_WRITER = """
import os, signal, sys
from spark_emb.embedding.folder import MODEL_FOLDER
from spark_emb.storage import locate
root = locate(sys.argv[1])
staging = MODEL_FOLDER.staging(root / "m")
with staging as staged, (staged / "part").writing() as part, (root / "v.txt").writing() as export:
    part.write_text("half")
    export.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_what_a_killed_process_left_goes_at_the_next_good_run(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path], cwd=processes.ROOT)
    assert (killed.returncode, len(os.listdir(tmp_path))) == (-signal.SIGKILL, 2)
    random_embedding().save(tmp_path / "m")
    spark_emb.export_vectors(tmp_path / "m", "glove", tmp_path / "v.txt")
    assert sorted(os.listdir(tmp_path)) == ["m", "v.txt"]


@pytest.mark.parametrize("rename_flags", [True, False])
def test_one_job_creates_a_file_on_a_mount_without_hard_links(tmp_path, monkeypatch, rename_flags):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    if not rename_flags:
        monkeypatch.setattr(local, "_renamed", lambda *arguments: False)
    place = locate(tmp_path / "1.json")
    with ThreadPoolExecutor(8) as pool:
        created = list(pool.map(place.create_json, range(8)))
    assert (created.count(True), created[place.read_json()], os.listdir(tmp_path)) == (1, True, ["1.json"])


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("hdfs:/x", "one slash"),
        (Path("s3://key:hunter2@bucket/x"), "one slash"),
        ("dbfs:/x", "one slash"),
        ("wasbs://container@account/x", "without Spark"),
        ("nonesuch://key:hunter2@host/x", "without Spark"),
    ],
)
def test_an_address_that_cannot_be_reached_is_refused(tmp_path, monkeypatch, address, reason):
    monkeypatch.chdir(tmp_path)
    for use in (random_embedding().save, spark_emb.load):
        with pytest.raises(ModelError, match=reason) as refusal:
            use(address)
        assert "hunter2" not in str(refusal.value)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("scheme", ["hdfs", "s3a"])
def test_replacing_a_model_through_hadoop(spark, tmp_path, monkeypatch, scheme):
    """Hadoop's local file system, driven as each kind of store is."""
    if scheme == "hdfs":
        monkeypatch.setattr(hadoop, "_RENAMES_ATOMICALLY", ("file",))
    session = hadoop.Hadoop(spark)
    files, path = session.qualified(tmp_path.as_uri())
    root = Place(hadoop.HadoopFiles(session, files), path.toString(), "root")
    MODEL_FOLDER.check(root / "m", overwrite=False)
    assert root.names() == []
    writer("old")(root)
    random_embedding(7).save(root / "m", overwrite=True)
    assert (root / "m").names() == ["frequencies", "manifest.json", "vectors"]
    assert len(read_embedding(root / "m")) == spark.read.parquet(f"{root.path}/m/vectors").count() == 7
    assert [(root / "1.json").create_json(number) for number in (1, 2)] == [True, False]

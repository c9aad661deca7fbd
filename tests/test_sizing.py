"""What a job makes of a cluster's settings, and of a container's limits."""

import re

import numpy as np
import pyarrow as pa
import pytest

from spark_emb import machine
from spark_emb.engines.spark.sizing import cluster_of
from spark_emb.errors import SettingError
from spark_emb.pipeline.plan import make_plan
from spark_emb.settings import Settings
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.defaults import settled
from spark_emb.training.word2vec import WindowModel

GIB = 1 << 30
DYNAMIC = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "2"}
TOKENS = 200_000_000


def yarn_with(conf):
    return cluster_of(({"spark.master": "yarn"} | conf).get, 1, 1, lambda: 64 * GIB, can_claim_cores=False)


def plan_on(conf, **chosen):
    """For 200,000 words that every partition meets, which is 0.5 GB of weights."""
    counts, settings = np.full(200_000, 1000), settled(Settings(dim=300, **chosen))
    objective = WindowModel(Vocabulary(pa.nulls(len(counts)), counts, counts, 1), settings)
    return make_plan(yarn_with(conf), objective, TOKENS, settings, None)


def test_the_tasks_that_spark_packs_on_an_executor_fit_together():
    conf = DYNAMIC | {"spark.executor.cores": "8"}
    assert plan_on(conf | {"spark.executor.memoryOverhead": "8g"}).partitions == 16
    assert plan_on(conf | {"spark.executor.memoryOverhead": "2g"}).partitions <= 2
    with pytest.raises(SettingError, match="memoryOverhead"):
        plan_on(conf | {"spark.executor.memoryOverhead": "2g"}, partitions=16, rounds=1)


@pytest.mark.parametrize("conf", [{}, {"spark.executor.pyspark.memory": "4g"}], ids=["default", "address limit"])
def test_the_advice_works_when_it_is_followed(conf):
    cores, fixed = {"spark.executor.cores": "4"}, {"partitions": 4, "rounds": 1}
    with pytest.raises(SettingError) as refusal:
        plan_on(cores | conf, **fixed)
    key, value = re.search(r"Set (\S+)=(\d+g)", str(refusal.value)).groups()
    assert plan_on(cores | {key: value}, **fixed).partitions == 4


def test_half_a_core_for_a_task_halves_its_memory():
    conf = {"spark.executor.cores": "4", "spark.executor.memoryOverhead": "4096"}
    whole, half = yarn_with(conf), yarn_with(conf | {"spark.task.cpus": "0.5"})
    assert (whole.memory, half.memory, half.least_cores) == (4 * GIB, 2 * GIB, 1)


@pytest.mark.parametrize(
    ("memory_file", "cpu_files"),
    [(0, {"cpu.max": "50000 100000"}), (1, {"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"})],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_containers_limits_are_found(tmp_path, monkeypatch, memory_file, cpu_files):
    def moved(paths):
        return tuple(str(tmp_path / path.rpartition("/")[2]) for path in paths)

    monkeypatch.setattr(machine, "_MEMORY_LIMITS", moved(machine._MEMORY_LIMITS))
    monkeypatch.setattr(machine, "_CPU_LIMITS", tuple(map(moved, machine._CPU_LIMITS)))
    (tmp_path / ("memory.max", "memory.limit_in_bytes")[memory_file]).write_text(f"{GIB}\n")
    for name, content in cpu_files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert (machine.usable_memory(), machine.usable_cores()) == (GIB, 1)

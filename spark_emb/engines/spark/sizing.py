"""What Spark's settings say that a job can count on: executors, cores, and memory for Python."""

import math
import re
from collections.abc import Callable

from spark_emb.engines.interface import Cluster
from spark_emb.engines.process import a_larger_machine

Setting = Callable[[str], str | None]
_UNBOUNDED_EXECUTORS = 256
_GIB = 1 << 30
_LEAST_OVERHEAD = 384 << 20
_RESERVED_ADDRESSES = 2 * _GIB  # that a worker's libraries and threads reserve, and mostly never use
_SIZE = re.compile(r"\s*(\d+)\s*([bkmgtp]?)b?\s*")


def master_kind(setting: Setting) -> str:
    """Such as local, local-cluster, spark, yarn or k8s."""
    return (setting("spark.master") or "").partition("[")[0].partition(":")[0]


def is_dynamic(setting: Setting) -> bool:
    return (setting("spark.dynamicAllocation.enabled") or "").lower() == "true"


def _bytes(setting: Setting, key: str) -> int | None:
    """Spark takes a memory without a unit for megabytes."""
    found = _SIZE.fullmatch((setting(key) or "").lower())
    return int(found[1]) * 1024 ** "bkmgtp".index(found[2] or "m") if found else None


def _executors(setting: Setting, running: int) -> int:
    if is_dynamic(setting):
        most = int(setting("spark.dynamicAllocation.maxExecutors") or _UNBOUNDED_EXECUTORS)
        return min(most, _UNBOUNDED_EXECUTORS)
    if master_kind(setting) == "spark":  # which ignores spark.executor.instances
        return running
    return max(running, int(setting("spark.executor.instances") or 1))


def _more_overhead(needed: int) -> str:
    return f"Set spark.executor.memoryOverhead={math.ceil(needed / _GIB)}g"


def _overhead_in_place_of_limit(needed: int) -> str:
    return f"{_more_overhead(needed)} in place of spark.executor.pyspark.memory, which limits addresses and not use"


def _python_memory(
    setting: Setting, executors: int, cores: int, machine_memory: Callable[[], int]
) -> tuple[int, Callable[[int], str]]:
    """NumPy's memory lies outside Java's heap, in what the executor has beside it. Also how to get more."""
    master, heap = master_kind(setting), _bytes(setting, "spark.executor.memory") or _GIB
    if addresses := _bytes(setting, "spark.executor.pyspark.memory"):
        return max(0, addresses - cores * _RESERVED_ADDRESSES), _overhead_in_place_of_limit
    if overhead := _bytes(setting, "spark.executor.memoryOverhead"):
        return overhead, _more_overhead
    if master in ("yarn", "k8s"):
        usual_factor = 0.4 if master == "k8s" else 0.1
        factor = float(setting("spark.executor.memoryOverheadFactor") or usual_factor)
        return max(_LEAST_OVERHEAD, int(factor * heap)), _more_overhead
    # A standalone cluster sets no limit, so this takes two thirds of what the executor's machine has left.
    share = machine_memory() // executors if master == "local-cluster" else machine_memory()
    return max(_GIB, (share - heap) * 2 // 3), _more_overhead


def one_machine(cores: int, memory: int, least_cores: int = 1) -> Cluster:
    return Cluster(1, cores, cores, least_cores, memory * 2 // 3, a_larger_machine, is_one_machine=True)


def cluster_of(
    setting: Setting, running: int, slots: int, machine_memory: Callable[[], int], can_claim_cores: bool
) -> Cluster:
    """`running` executors have `slots` for tasks between them."""
    task_cpus = float(setting("spark.task.cpus") or 1)
    least_cores = math.ceil(task_cpus)
    memory_share = min(task_cpus, 1)  # with a fraction of a core each, more tasks than cores share the memory
    if master_kind(setting) == "local":
        return one_machine(slots, int(machine_memory() * memory_share), least_cores)
    executors = _executors(setting, running)
    cores = int(setting("spark.executor.cores") or max(1, slots // running * task_cpus))
    memory, advice = _python_memory(setting, executors, cores, machine_memory)
    most_threads = cores if can_claim_cores else least_cores
    return Cluster(executors, cores, most_threads, least_cores, int(memory * memory_share), advice)

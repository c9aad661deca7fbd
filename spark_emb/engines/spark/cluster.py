"""What a Spark cluster offers a job: executors, cores, and memory for Python."""

import math
from collections.abc import Callable
from typing import Any

from pyspark import SparkContext

from spark_emb.engines.interface import Cluster
from spark_emb.engines.process import a_larger_machine
from spark_emb.machine import usable_memory

_UNBOUNDED_EXECUTORS = 256
_GIB = 1 << 30
_LEAST_OVERHEAD = 384 << 20
_RESERVED_ADDRESSES = 2 * _GIB  # that a worker's libraries and threads reserve, and mostly never use


def _master(context: SparkContext) -> str:
    return str(context.master).partition("[")[0].partition(":")[0]


def is_local(context: SparkContext) -> bool:
    return _master(context) == "local"


def _is_dynamic(context: SparkContext) -> bool:
    return context.getConf().get("spark.dynamicAllocation.enabled", "false").lower() == "true"


def can_claim_cores(context: SparkContext) -> bool:
    """Through a resource profile. Under dynamic allocation that asks for new executors, away from the kept corpus."""
    if is_local(context) or _is_dynamic(context):
        return False
    return _master(context) in ("spark", "local-cluster") or int(context.version.partition(".")[0]) >= 4


def _bytes(context: SparkContext, key: str) -> int | None:
    value = context.getConf().get(key)
    if value is None:
        return None
    jvm: Any = context._jvm
    with_unit = f"{value}m" if value.isdigit() else value
    return int(jvm.org.apache.spark.network.util.JavaUtils.byteStringAsBytes(with_unit))


def _executors(context: SparkContext, task_cpus: float) -> tuple[int, int]:
    """How many the job can count on, and the cores of each."""
    scheduler, conf = context._jsc.sc(), context.getConf()
    if is_local(context):
        return 1, scheduler.schedulerBackend().defaultParallelism()
    running = max(1, scheduler.getExecutorMemoryStatus().size() - 1)
    slots = scheduler.maxNumConcurrentTasks(scheduler.resourceProfileManager().defaultResourceProfile())
    cores = int(conf.get("spark.executor.cores") or max(1, slots // running * task_cpus))
    if _is_dynamic(context):
        most = int(conf.get("spark.dynamicAllocation.maxExecutors") or _UNBOUNDED_EXECUTORS)
        return min(most, _UNBOUNDED_EXECUTORS), cores
    if _master(context) == "spark":  # which ignores spark.executor.instances
        return running, cores
    return max(running, int(conf.get("spark.executor.instances") or 1)), cores


def _more_overhead(needed: int) -> str:
    return f"Set spark.executor.memoryOverhead={math.ceil(needed / _GIB)}g"


def _overhead_in_place_of_limit(needed: int) -> str:
    return f"{_more_overhead(needed)} in place of spark.executor.pyspark.memory, which limits addresses and not use"


def _python_memory(context: SparkContext, executors: int, cores: int) -> tuple[int, Callable[[int], str]]:
    """NumPy's memory lies outside Java's heap, in what the executor has beside it. Also how to get more."""
    master, heap = _master(context), _bytes(context, "spark.executor.memory") or _GIB
    if master == "local":
        return usable_memory() * 2 // 3, a_larger_machine
    if addresses := _bytes(context, "spark.executor.pyspark.memory"):
        return max(0, addresses - cores * _RESERVED_ADDRESSES), _overhead_in_place_of_limit
    if overhead := _bytes(context, "spark.executor.memoryOverhead"):
        return overhead, _more_overhead
    if master in ("yarn", "k8s"):
        usual_factor = 0.4 if master == "k8s" else 0.1
        factor = float(context.getConf().get("spark.executor.memoryOverheadFactor") or usual_factor)
        return max(_LEAST_OVERHEAD, int(factor * heap)), _more_overhead
    # A standalone cluster sets no limit, so this takes two thirds of what the executor's machine has left.
    machine = context.parallelize([0], 1).map(lambda _: usable_memory()).first()
    share = machine // executors if master == "local-cluster" else machine
    return max(_GIB, (share - heap) * 2 // 3), _more_overhead


def survey(context: SparkContext) -> Cluster:
    task_cpus = float(context.getConf().get("spark.task.cpus") or 1)
    executors, cores = _executors(context, task_cpus)
    least_cores = math.ceil(task_cpus)
    most_threads = cores if is_local(context) or can_claim_cores(context) else least_cores
    memory, advice = _python_memory(context, executors, cores)
    # With a fraction of a core for each task, more of them share the memory than there are cores.
    return Cluster(
        executors, cores, most_threads, least_cores, int(memory * min(task_cpus, 1)), advice, is_local(context)
    )

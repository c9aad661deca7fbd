"""Choose partitions and threads from the cluster, and refuse a model that cannot fit in its memory."""

import math
from dataclasses import dataclass
from typing import Any

from pyspark import SparkContext

from spark_emb.errors import SettingError
from spark_emb.machine import usable_memory
from spark_emb.settings import Settings
from spark_emb.training.tables import Table
from spark_emb.training.threads import private_rows

_LEAST_TOKENS_PER_PARTITION = 5_000_000  # fewer train for less time than the weights travel
_LEAST_TOKENS_PER_THREAD = 250_000
_MOST_PARTITIONS = 256
# What the user asks for is granted up to a few, and beyond that only where it has work or cores.
_PARTITIONS_GRANTED, _THREADS_GRANTED, _FEWEST_TOKENS_GRANTED = 64, 16, 20_000
_PYTHON_BYTES = 200 << 20
_GIB = 1 << 30


@dataclass(frozen=True)
class Layout:
    partitions: int
    threads: int
    task_cpus: int | None = None  # asked for through a resource profile


class Cluster:
    def __init__(self, context: SparkContext) -> None:
        self._context, self._conf = context, context.getConf()
        self._master = str(context.master).partition("[")[0].partition(":")[0]
        self._task_cpus = self._number("spark.task.cpus", 1)
        self._dynamic = self._conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true"

    def _number(self, key: str, default: int) -> int:
        return int(self._conf.get(key, str(default)))

    def _bytes(self, key: str, default: float = 0) -> float:
        value, jvm = self._conf.get(key), self._context._jvm
        as_mebibytes: Any = jvm.org.apache.spark.network.util.JavaUtils.byteStringAsMb  # type: ignore[union-attr]
        return default if value is None else int(as_mebibytes(value + "m" * value.isdigit())) << 20

    def _executors(self) -> tuple[int, int]:
        """How many the job can count on, and the cores of each."""
        scheduler = self._context._jsc.sc()
        running = max(1, scheduler.getExecutorMemoryStatus().size() - 1)
        if self._master == "local":
            return 1, scheduler.schedulerBackend().defaultParallelism()
        slots = scheduler.maxNumConcurrentTasks(scheduler.resourceProfileManager().defaultResourceProfile())
        cores = self._number("spark.executor.cores", max(1, slots // running) * self._task_cpus)
        if self._dynamic:
            return self._number("spark.dynamicAllocation.maxExecutors", _MOST_PARTITIONS), cores
        return max(running, self._number("spark.executor.instances", 1) * (self._master != "spark")), cores

    def _supports_profiles(self) -> bool:
        """Under dynamic allocation a profile asks for new executors, away from the cached corpus."""
        newer = int(self._context.version.partition(".")[0]) >= 4
        return not self._dynamic and (self._master in ("spark", "local-cluster") or (newer and self._master != "local"))

    def layout(self, settings: Settings, tokens: int, partitions: int | None) -> Layout:
        """By default, one partition to an executor with all its cores as threads: that moves the least."""
        executors, cores = self._executors()
        may_choose = self._master == "local" or self._supports_profiles()
        most_threads = cores if may_choose else self._task_cpus
        if not partitions:
            slots = executors * max(1, cores // (settings.threads or most_threads)) if self._master != "local" else 1
            partitions = max(1, min(slots, tokens // _LEAST_TOKENS_PER_PARTITION, _MOST_PARTITIONS))
        partitions = min(partitions, max(_PARTITIONS_GRANTED, tokens // _FEWEST_TOKENS_GRANTED))
        side_by_side = math.ceil(partitions / executors)
        useful = tokens // (partitions * _LEAST_TOKENS_PER_THREAD)
        threads = settings.threads or max(1, min(most_threads, cores // side_by_side, useful))
        threads = min(threads, max(_THREADS_GRANTED, cores))
        wants_profile = self._supports_profiles() and min(threads, cores) > self._task_cpus
        return Layout(partitions, threads, min(threads, cores) if wants_profile else None)

    def _check_container(self, role: str, need: float, model: str) -> None:
        """NumPy's memory lies outside Java's heap, in what the container has beside it."""
        limit_key = "spark.executor.pyspark.memory"
        limit = self._bytes(limit_key) if role == "executor" else 0
        if not limit:
            if self._master not in ("yarn", "k8s"):
                return
            factor = float(
                self._conf.get(f"spark.{role}.memoryOverheadFactor", "0.4" if self._master == "k8s" else "0.1")
            )
            limit_key = f"spark.{role}.memoryOverhead"
            limit = self._bytes(limit_key, max(384 << 20, factor * self._bytes(f"spark.{role}.memory", _GIB)))
        if need > limit:
            raise SettingError(
                f"{model} needs {need / _GIB:.1f} GiB for Python on the {role}, which has {limit / _GIB:.1f}. "
                f"Set {limit_key}={math.ceil(need / _GIB)}g, or lower --dim or --max-vocab."
            )

    def check_memory(self, tables: dict[str, Table], layout: Layout, words: int, dim: int) -> None:
        weights = sum(table.bytes for table in tables.values())
        copied = sum(table.bytes * private_rows(table) // table.rows for table in tables.values())
        task = _PYTHON_BYTES + 1.5 * weights + (layout.threads > 1) * (layout.threads + 1) * copied
        executors, cores = self._executors()
        tasks = min(math.ceil(layout.partitions / executors), max(1, cores // (layout.task_cpus or self._task_cpus)))
        driver = _PYTHON_BYTES + 2.5 * weights
        model = f"A model of {words:,} words at dimension {dim}"
        if self._master != "local":
            self._check_container("executor", tasks * (task + weights), model)
        if self._conf.get("spark.submit.deployMode") == "cluster":
            self._check_container("driver", driver, model)
        here, memory = driver + tasks * task * (self._master == "local"), usable_memory()
        if here > memory:
            fitting = max(2, int(words * 0.8 * memory / here))
            raise SettingError(
                f"{model} needs {here / _GIB:.1f} GiB on the driver's machine, which has {memory / _GIB:.1f}. "
                f"Pass --max-vocab {fitting}, or lower --dim."
            )

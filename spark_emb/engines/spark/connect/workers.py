"""Ask the workers of a Connect server what the client cannot see for itself."""

import contextlib
import os
import pickle
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from spark_emb.engines.interface import Cluster
from spark_emb.engines.spark import sizing
from spark_emb.machine import usable_cores, usable_memory
from spark_emb.storage import Place

_MOST_SLOTS = 1 << 14
_SERVERLESS_TASK_BYTES = 1 << 30  # what Databricks gives a Python function


class _Machine(NamedTuple):
    host: str
    parent: int  # the process that started the worker, of which an executor has one
    cores: int
    memory: int


def _describe_machine() -> _Machine:
    return _Machine(socket.gethostname(), os.getppid(), usable_cores(), usable_memory())


def _leave_mark(folder: Place, question: str, answer: str) -> bool:
    with contextlib.suppress(OSError):
        if (folder / question).exists():
            (folder / f"{answer}-{uuid.uuid4().hex}").write_json({})
            return True
    return False


class Workers:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._machines = self._ask(_describe_machine, None)  # Spark runs as many tasks as it has slots

    def _ask[T](self, question: Callable[[], T], tasks: int | None) -> list[T]:
        def answer(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            if sum(map(len, batches)):
                yield pa.record_batch({"answer": pa.array([pickle.dumps(question())])})

        rows = self._spark.range(0, tasks or _MOST_SLOTS, 1, tasks).mapInArrow(answer, "answer binary").collect()
        return [pickle.loads(row[0]) for row in rows]

    def all_find(self, file: Place) -> bool:
        def is_there() -> bool:
            with contextlib.suppress(OSError):
                return file.exists()
            return False

        return all(self._ask(is_there, len(self._machines)))

    def share(self, folder: Place) -> bool:
        """Whether the client and all workers can write in a folder, and see what the others wrote."""
        question, answer = (f"_{uuid.uuid4().hex}" for _ in range(2))
        (folder / question).write_json({})
        try:
            did_write = self._ask(lambda: _leave_mark(folder, question, answer), len(self._machines))
            return all(did_write) and any(name.startswith(answer) for name in folder.names())
        finally:
            for name in folder.names():
                if name.startswith((question, answer)):
                    (folder / name).delete()

    def _setting(self, key: str) -> str | None:
        with contextlib.suppress(PySparkException):  # a serverless platform shows few
            return self._spark.conf.get(key, None)
        return None

    def survey(self) -> Cluster:
        machines, first = self._machines, self._machines[0]
        slots, hosts = len(machines), len({machine.host for machine in machines})
        if self._setting("spark.master"):
            running = len({(machine.host, machine.parent) for machine in machines})
            return sizing.cluster_of(self._setting, running, slots, lambda: first.memory, can_claim_cores=False)
        if hosts == 1 and first.host == socket.gethostname():
            return sizing.one_machine(first.cores, first.memory)
        cores = max(1, slots // hosts)
        return Cluster(hosts, cores, 1, 1, cores * _SERVERLESS_TASK_BYTES, lambda _: "Use a cluster of your own")

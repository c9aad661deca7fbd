"""The engine that needs no Java: tasks are threads of this process, and datasets spill to temporary files."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from spark_emb.engines.interface import Cluster, Dataset, Engine, File, NeedsSparkError, Records, Sql, Task
from spark_emb.engines.parcels import Allowance, Shelf, pack
from spark_emb.machine import usable_cores, usable_memory
from spark_emb.reading.files import InputFile, list_files
from spark_emb.reading.pieces import plan, read_pieces
from spark_emb.reading.records import Request
from spark_emb.storage import Place, Uri, has_scheme, locate

_KEPT_IN_MEMORY = 320 << 20


@dataclass(frozen=True)
class _Shared[T]:
    value: T

    def open(self) -> T:
        return self.value


class _Dataset[T](Dataset[T]):
    def __init__(
        self,
        engine: ProcessEngine,
        partitions: int,
        compute: Callable[[int], Iterable[T]],
        cores: int = 1,
        shelf: Shelf | None = None,
    ) -> None:
        self._engine, self._partitions, self._compute = engine, partitions, compute
        self._cores, self._shelf = cores, shelf

    @property
    def partitions(self) -> int:
        return self._partitions

    def values(self, partition: int) -> Iterator[T]:
        for value in self._compute(partition):
            if self._engine.stopping.is_set():
                raise CancelledError
            yield value

    def _in_every_partition[U](self, use: Callable[[Iterator[T]], U]) -> list[U]:
        self._engine.stopping.clear()
        with ThreadPoolExecutor(max(1, usable_cores() // self._cores)) as pool:
            try:
                tasks = [pool.submit(use, self.values(partition)) for partition in range(self._partitions)]
                wait(tasks, return_when=FIRST_EXCEPTION)
                for task in tasks:
                    if task.done():
                        task.result()
                return [task.result() for task in tasks]
            except BaseException:  # Ctrl-C too
                self._engine.stopping.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _shelved(self: _Dataset[tuple[int, Any]]) -> tuple[Shelf, list[list[tuple[int, int]]]]:
        """For each partition, its values' keys and their numbers on the shelf."""
        shelf = self._engine.new_shelf()
        return shelf, self._in_every_partition(lambda pairs: [(key, shelf.put(pack(value))) for key, value in pairs])

    def _from_shelf(self, shelf: Shelf, numbers: list[list[int]]) -> _Dataset[Any]:
        return _Dataset(self._engine, len(numbers), lambda partition: map(shelf.get, numbers[partition]), shelf=shelf)

    def map[U](self, task: Task[T, U], cores: int = 1) -> _Dataset[U]:
        def compute(partition: int) -> Iterable[U]:
            return task(partition, self.values(partition))

        return _Dataset(self._engine, self._partitions, compute, max(cores, self._cores))

    def exchange[U](self: _Dataset[tuple[int, U]], partitions: int, ordered: bool = True) -> Dataset[U]:
        shelf, sent = self._shelved()
        received: list[list[int]] = [[] for _ in range(partitions)]
        for partition, number in itertools.chain.from_iterable(sent):
            received[partition].append(number)
        return self._from_shelf(shelf, received)

    def fork(self: _Dataset[tuple[int, Any]], branches: int, forget_origin: bool = False) -> list[Dataset[Any]]:
        shelf, made = self._shelved()
        numbers: list[list[list[int]]] = [[[] for _ in made] for _ in range(branches)]
        for partition, pairs in enumerate(made):
            for branch, number in pairs:
                numbers[branch][partition].append(number)
        return [self._from_shelf(shelf, own) for own in numbers]

    def keep(self) -> Dataset[T]:
        return self if self._shelf else self.each(lambda value: (0, value)).fork(1)[0]

    def chain(self, *others: Dataset[Any]) -> Dataset[Any]:
        links: list[Any] = [self, *others]

        def compute(partition: int) -> Iterator[Any]:
            return itertools.chain.from_iterable(link.values(partition) for link in links)

        return _Dataset(self._engine, self._partitions, compute)

    def collect(self) -> list[T]:
        return list(itertools.chain.from_iterable(self._in_every_partition(list)))

    def stream(self, size: int = 0) -> Iterator[T]:
        return itertools.chain.from_iterable(map(self.values, range(self._partitions)))

    def release(self) -> None:
        if self._shelf:
            self._shelf.close()

    def forget(self) -> None:
        self.release()  # here both verbs compute at once, and nothing is retried


def a_larger_machine(needed: int) -> str:
    return f"Use a machine with {math.ceil(1.5 * needed / (1 << 30))} GiB"


class ProcessEngine(Engine):
    def __init__(self, resources: contextlib.ExitStack) -> None:
        super().__init__(resources)
        resources.enter_context(threadpool_limits(1, "blas"))  # as in Spark's workers: the tasks have the cores
        self.stopping = threading.Event()
        self._allowance = Allowance(min(_KEPT_IN_MEMORY, usable_memory() // 8))
        self._bytes_asked, self._bytes_read, self._lock = 0, 0, threading.Lock()

    def new_shelf(self) -> Shelf:
        shelf = Shelf(self._allowance)
        self.resources.callback(shelf.close)
        return shelf

    @property
    def description(self) -> str:
        return "in this process, without Spark"

    def _survey(self) -> Cluster:
        cores, memory = usable_cores(), usable_memory() * 3 // 4
        return Cluster(1, cores, cores, 1, memory, a_larger_machine, is_one_machine=True)

    @property
    def sql(self) -> Sql:
        raise NeedsSparkError("Tables, DataFrames and --where need Spark. Leave out --engine process.")

    def spread[T](self, items: Sequence[T]) -> Dataset[T]:
        return _Dataset(self, len(items), lambda partition: [items[partition]])

    def union[T](self, datasets: Sequence[Dataset[T]]) -> Dataset[T]:
        sources: list[Any] = [(dataset, number) for dataset in datasets for number in range(dataset.partitions)]
        return _Dataset(self, len(sources), lambda partition: _Dataset.values(*sources[partition]))

    def broadcast[T](self, value: T) -> _Shared[T]:
        return _Shared(value)

    def locate(self, uri: Uri) -> Place:
        if has_scheme(uri):
            raise NeedsSparkError("Only local files are used without Spark. Leave out --engine process.")
        return locate(uri)

    def list_files(self, inputs: Sequence[Uri], outputs: Sequence[Place]) -> list[InputFile]:
        for name in inputs:
            self.locate(name)
        return list_files(inputs, outputs=[output.path for output in outputs])

    def _advance(self, size: int) -> None:
        with self._lock:
            self._bytes_read += size

    def read_files(self, files: Sequence[InputFile], request: Request) -> Records:
        self._bytes_asked += sum(file.size for file in files)
        return self.spread(plan(files, request)).flat(lambda pieces: read_pieces(pieces, request, self._advance))

    def share_read(self) -> float:
        return self._bytes_read / max(self._bytes_asked, 1)

    def save(self, values: Dataset[Any], folder: Place, ending: bytes) -> list[Any]:
        return values.map(lambda _, own: write_files(own, folder)).collect()

    def load(self, folder: Place, names: Sequence[Sequence[str]]) -> Dataset[File]:
        return self.spread(names).flat(lambda own: read_files(own, folder))


def write_files(values: Iterable[Any], folder: Place) -> Iterator[Any]:
    """A task's part of `save`, where it can open the folder itself."""
    for value in values:
        if isinstance(value, File):
            with (folder / value.name).writing() as draft:
                draft.write_bytes(value.content)
        else:
            yield value


def read_files(names: Iterable[str], folder: Place) -> Iterator[File]:
    """A task's part of `load`, likewise."""
    for name in names:
        with (folder / name).reading() as local:
            yield File(name, local.read_bytes())

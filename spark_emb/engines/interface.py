"""What a stage may ask of an engine. No stage asks which engine it is on."""

import abc
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from spark_emb.errors import SettingError
from spark_emb.reading.files import InputFile
from spark_emb.reading.records import Request
from spark_emb.storage import Place, Uri

# Given a partition's number and its values, the values of the same partition of the result.
type Task[T, U] = Callable[[int, Iterator[T]], Iterable[U]]


class NeedsSparkError(SettingError):
    """The job asked this process for what only Spark can do."""


@dataclass(frozen=True)
class Cluster:
    """What a job can count on."""

    executors: int
    cores: int  # of each executor
    most_threads: int  # that a task can have to itself
    least_cores: int  # that the scheduler sets aside for any task
    memory: int  # bytes for all the Python processes of an executor
    more_memory: Callable[[int], str]  # how to get that many bytes
    is_one_machine: bool = False

    @property
    def all_cores(self) -> int:
        return self.executors * self.cores

    @property
    def slots(self) -> int:
        return self.executors * max(1, self.cores // self.least_cores)


class Shared[T](Protocol):
    """A broadcast value. Open it inside the task, and leave it unchanged."""

    def open(self) -> T: ...


class File(NamedTuple):
    name: str  # within its folder
    content: Any  # any buffer of bytes


class Dataset[T](abc.ABC):
    """Values in numbered partitions. A task never changes the values that it is given."""

    @property
    @abc.abstractmethod
    def partitions(self) -> int:
        """Of a dataset that comes straight from Spark's readers, ask only once it is kept or exchanged."""

    @abc.abstractmethod
    def map[U](self, task: Task[T, U], cores: int = 1) -> Dataset[U]:
        """Lazily. Each task gets `cores` to itself where the engine can arrange that."""

    @abc.abstractmethod
    def exchange[U](self: Dataset[tuple[int, U]], partitions: int, ordered: bool = True) -> Dataset[U]:
        """Send each value to the partition that it is paired with. If `ordered`, earlier senders' come first."""

    @abc.abstractmethod
    def fork(self: Dataset[tuple[int, Any]], branches: int, forget_origin: bool = False) -> list[Dataset[Any]]:
        """Compute once and keep, as a dataset for each number that the values are paired with.

        With `forget_origin` a lost partition is not computed again: using it raises LostPartitionError.
        """

    @abc.abstractmethod
    def keep(self) -> Dataset[T]:
        """Compute once, however often the result is used."""

    @abc.abstractmethod
    def chain(self, *others: Dataset[Any]) -> Dataset[Any]:
        """Each partition's values, and then those of the same partition of each of the others."""

    @abc.abstractmethod
    def collect(self) -> list[T]:
        """In the order of the partitions."""

    @abc.abstractmethod
    def stream(self, size: int = 0) -> Iterator[T]:
        """As `collect`, but a little at a time. Given their `size` in bytes, the values may come in any order."""

    @abc.abstractmethod
    def release(self) -> None:
        """Free what `exchange`, `keep` or `fork` holds for this dataset, and for the other branches of its fork."""

    def forget(self) -> None:
        """A hint: all that is made from this dataset has been exchanged or forked, so only a retry can need it."""
        return

    def each[U](self, function: Callable[[T], U]) -> Dataset[U]:
        return self.map(lambda _, values: map(function, values))

    def flat[U](self, function: Callable[[T], Iterable[U]]) -> Dataset[U]:
        return self.map(lambda _, values: (result for value in values for result in function(value)))


Records = Dataset[pa.RecordBatch]  # as reading/records.py describes them


class Sql(Protocol):
    """Tables, DataFrames and conditions, which are Spark's."""

    def open_table(self, name: Uri, kind: str) -> Any:
        """A DataFrame. `kind` is "table" for a catalog's, or else the format of the table at that path."""

    def full_name(self, name: Uri, kind: str) -> str:
        """One spelling for each table."""

    def read_frame(self, frame: Any, name: str, request: Request, where: str | None) -> Records: ...

    def read_columnar(self, files: Sequence[InputFile], request: Request, where: str | None) -> list[Records]:
        """Parquet and ORC, with the condition pushed down."""

    def data_files(self, name: Uri, kind: str) -> dict[str, list[int]] | None:
        """A table's current files, with their size and time. None if it is not made of files."""

    def read_data_files(
        self, name: Uri, kind: str, files: Sequence[str], request: Request, where: str | None
    ) -> Records:
        """The table's live rows in some of them."""

    def within_ranges(self, name: Uri, kind: str, column: str, ranges: Sequence[Sequence[str]]) -> str:
        """The condition that a column lies in one of the ranges that a ledger recorded."""

    def columns_in(self, where: str) -> list[str]: ...

    def choose_files(self, files: Sequence[InputFile], where: str) -> list[InputFile]:
        """Those whose key=value folders do not rule them out."""

    def filter(self, records: Records, schema: pa.Schema, numeric: Sequence[str], where: str) -> Records:
        """Every batch has the schema. The `numeric` columns are strings that compare as numbers."""

    def check_publishable(self, table: str) -> None: ...

    def publish(
        self, vectors: Place, version: str, table: str, table_format: str, erase_history: bool = False
    ) -> None: ...


class Engine(abc.ABC):
    """All that it holds for a job is released when `resources` closes."""

    def __init__(self, resources: contextlib.ExitStack) -> None:
        self.resources = resources

    @property
    @abc.abstractmethod
    def description(self) -> str:
        """Where the work runs, as in "in this process"."""

    def releasing(self, release: Callable[[], object]) -> Callable[[], None]:
        """A function that releases once. The job's end calls it, if nothing has by then."""

        def quietly() -> None:
            with contextlib.suppress(Exception):  # Spark may be gone, and the first error is the one to show
                release()

        stack = self.resources.enter_context(contextlib.ExitStack())
        stack.callback(quietly)
        return stack.close

    def explaining(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the engine's own errors become ours. All of a job runs so, but sees them only at its end."""
        return contextlib.nullcontext()

    @functools.cached_property
    def cluster(self) -> Cluster:
        return self._survey()

    @abc.abstractmethod
    def _survey(self) -> Cluster: ...

    @property
    @abc.abstractmethod
    def sql(self) -> Sql: ...

    @abc.abstractmethod
    def spread[T](self, items: Sequence[T]) -> Dataset[T]:
        """A partition for each item."""

    @abc.abstractmethod
    def union[T](self, datasets: Sequence[Dataset[T]]) -> Dataset[T]:
        """The partitions of one after those of another."""

    @abc.abstractmethod
    def broadcast[T](self, value: T) -> Shared[T]: ...

    @abc.abstractmethod
    def locate(self, uri: Uri) -> Place: ...

    @abc.abstractmethod
    def list_files(self, inputs: Sequence[Uri], outputs: Sequence[Place]) -> list[InputFile]:
        """Without the files that lie in `outputs`."""

    @abc.abstractmethod
    def read_files(self, files: Sequence[InputFile], request: Request) -> Records: ...

    @abc.abstractmethod
    def share_read(self) -> float:
        """Of the files that were asked for. Call it from another thread while they are read."""

    @abc.abstractmethod
    def save(self, values: Dataset[Any], folder: Place, ending: bytes) -> list[Any]:
        """Write each File, whose content must have that ending. Returns the other values."""

    @abc.abstractmethod
    def load(self, folder: Place, names: Sequence[Sequence[str]]) -> Dataset[File]:
        """A partition for each list of names. Each file must fit in a task's memory several times."""

"""Moves a job's large values between driver and tasks, and releases all that the job held when it ends."""

import contextlib
import mmap
import pickle
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pyspark import RDD, Broadcast, SparkContext, SparkFiles, StorageLevel

T = TypeVar("T")
_SMALL_BYTES = 1 << 16


@dataclass(frozen=True)
class Parcel(Generic[T]):
    """A pickled value. Its arrays travel in it, in a broadcast, or in a file that both ends can map."""

    shell: bytes
    sizes: tuple[int, ...]
    carrier: "bytes | bytearray | Broadcast[bytearray] | Path"

    def open(self) -> T:
        """Treat the value as read-only: a worker keeps a broadcast for its later tasks."""
        if isinstance(self.carrier, Path):
            with self.carrier.open("rb") as file:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        else:
            data = memoryview(self.carrier.value if isinstance(self.carrier, Broadcast) else self.carrier)
        arrays, start = [], 0
        for size in self.sizes:
            arrays.append(data[start : start + size])
            start += size + -size % 64
        value: T = pickle.loads(self.shell, buffers=arrays)
        return value


@dataclass(frozen=True)
class Packer:
    """With a local master, driver and tasks share a disk, so large arrays need not pass through Java."""

    folder: Path | None

    def pack(self, value: T) -> Parcel[T]:
        buffers: list[pickle.PickleBuffer] = []
        shell = pickle.dumps(value, 5, buffer_callback=buffers.append)
        sizes = tuple(buffer.raw().nbytes for buffer in buffers)
        pieces = [piece for buffer in buffers for piece in (buffer.raw(), bytes(-buffer.raw().nbytes % 64))]
        if self.folder is None or sum(sizes) < _SMALL_BYTES:
            return Parcel(shell, sizes, bytearray().join(pieces))
        path = self.folder / uuid.uuid4().hex
        with path.open("wb") as file:
            file.writelines(pieces)
        return Parcel(shell, sizes, path)


def is_local(context: SparkContext) -> bool:
    return str(context.master).partition("[")[0] == "local"


class Workspace:
    def __init__(self, context: SparkContext, stack: contextlib.ExitStack) -> None:
        self.context, self._stack = context, stack
        folder = None
        if is_local(context) and context.getConf().get("spark.io.encryption.enabled", "false") != "true":
            # Java removes this folder's parent as it exits, even if Python was killed.
            folder = Path(tempfile.mkdtemp(prefix="spark-emb-", dir=SparkFiles.getRootDirectory()))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        self.packer = Packer(folder)

    def _at_exit(self, release: Any) -> None:
        def quietly() -> None:
            with contextlib.suppress(Exception):  # Spark may be gone, and the first error is the one to show
                release()

        self._stack.callback(quietly)

    def broadcast(self, value: T) -> Parcel[T]:
        parcel = self.packer.pack(value)
        if isinstance(parcel.carrier, Path) or sum(parcel.sizes) < _SMALL_BYTES:
            return parcel
        carrier: Any = self.context.broadcast(parcel.carrier)
        self._at_exit(carrier.destroy)
        return Parcel(parcel.shell, parcel.sizes, carrier)

    def kept(self, rdd: "RDD[T]") -> "RDD[T]":
        self._at_exit(rdd.unpersist)
        return rdd.persist(StorageLevel.DISK_ONLY)

    def shuffled(self, pairs: "RDD[tuple[int, T]]", partitions: int) -> "RDD[tuple[int, T]]":
        """Key k goes to partition k modulo `partitions`."""
        result = pairs.partitionBy(partitions, int)
        self._at_exit(result.cleanShuffleDependencies)
        return result


@contextlib.contextmanager
def workspace(context: SparkContext) -> Iterator[Workspace]:
    with contextlib.ExitStack() as stack:
        yield Workspace(context, stack)

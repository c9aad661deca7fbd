"""Hold values in a folder that the client and the workers share. Spark then only runs the tasks."""

import contextlib
import functools
import itertools
import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import fs
from pyspark.sql import DataFrame

from spark_emb.engines.interface import Shared
from spark_emb.engines.parcels import pack, room_for, size_of, unpack
from spark_emb.engines.spark.connect.holding import Holding, Link
from spark_emb.engines.spark.segments import Encode
from spark_emb.engines.spark.wire import SharedParcel
from spark_emb.errors import TrainingError
from spark_emb.machine import in_order
from spark_emb.storage import LocalFiles, Place

_ENTRY = np.dtype([("key", "i4"), ("sender", "i4"), ("start", "i8"), ("size", "i8")])
_REQUESTS_AT_ONCE = 4  # to an object store
_PULSE, _SECONDS_BETWEEN_PULSES, _SECONDS_UNTIL_DEAD = "pulse.json", 60, 900


@dataclass(frozen=True)
class Folder:
    """A place as the tasks use it: for parts of files, and without a draft of each."""

    place: Place

    @property
    def is_local(self) -> bool:
        return isinstance(self.place.files, LocalFiles)

    @contextlib.contextmanager
    def _using(self) -> Iterator[fs.FileSystem]:
        try:
            yield fs.LocalFileSystem() if self.is_local else self.place.files.arrow  # type: ignore[attr-defined]
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else type(error).__name__
            raise TrainingError(
                f"Cannot use the scratch folder {self.place}: {cause}. --scratch names another."
            ) from None

    def write(self, name: str, parcels: Iterable[list[memoryview]]) -> None:
        with self._using() as files:
            if files.type_name not in ("s3", "gcs"):  # which have no real folders
                files.create_dir(self.place.path)
            file = files.open_output_stream(f"{self.place.path}/{name}", compression=None)
        try:
            for pieces in parcels:  # outside `_using`, since a task's own errors arise here
                with self._using():
                    for piece in pieces:
                        file.write(piece)
        finally:
            with self._using():
                file.close()

    def read(self, name: str, start: int, size: int) -> Any:
        parcel, done = room_for(size), 0
        with self._using() as files, files.open_input_file(f"{self.place.path}/{name}") as file:
            file.seek(start)
            while done < size:
                if not (count := file.readinto(parcel[done:])):
                    raise OSError
                done += count
        return unpack(parcel)


@dataclass(frozen=True)
class _RemoteParcel[T]:
    folder: Folder
    name: str
    size: int

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RemoteParcel) and other.name == self.name

    def open(self) -> T:
        value: T = _downloaded(self)
        return value


@functools.lru_cache(4)
def _downloaded(parcel: _RemoteParcel[Any]) -> Any:
    return parcel.folder.read(parcel.name, 0, parcel.size)


def shared_in(place: Place, pieces: list[memoryview]) -> Shared[Any]:
    folder, name = Folder(place), uuid.uuid4().hex
    folder.write(name, [pieces])
    return SharedParcel(f"{place.path}/{name}") if folder.is_local else _RemoteParcel(folder, name, size_of(pieces))


def _encode(folder: Folder, sender: int, pairs: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    """Each attempt writes a file of its own, so a retry cannot spoil another's."""
    name, entries = uuid.uuid4().hex, []

    def parcels() -> Iterator[list[memoryview]]:
        start = 0
        for key, value in pairs:
            pieces = pack(value)
            entries.append((key, sender, start, size_of(pieces)))
            start += size_of(pieces)
            yield pieces

    folder.write(name, parcels())
    index = np.array(entries, _ENTRY).tobytes()
    yield pa.record_batch({"sender": pa.array([sender], pa.int32()), "name": [name], "entries": [index]})


def _read(
    folder: Folder, names: dict[int, str], entries: np.ndarray, field: str, partition: int, _: object
) -> Iterator[Any]:
    def value_at(entry: tuple[int, int, int, int]) -> Any:
        _, sender, start, size = entry
        return folder.read(names[sender], start, size)

    own = entries[entries[field] == partition].tolist()
    return in_order(value_at, own, 1 if folder.is_local else _REQUESTS_AT_ONCE)


class FolderHolding(Holding):
    """A file for each sender. The client knows where each value lies in it."""

    schema = "sender int, name string, entries binary"

    def __init__(self, scratch: Place) -> None:
        self._folder = Folder(scratch / uuid.uuid4().hex)
        self._names: dict[int, str] = {}
        self._entries: dict[int, np.ndarray] = {}

    @property
    def encode(self) -> Encode:
        return functools.partial(_encode, self._folder)

    def add(self, encoded: DataFrame) -> list[int]:
        rows = encoded.collect()
        for sender, name, entries in rows:
            self._names[sender], self._entries[sender] = name, np.frombuffer(entries, _ENTRY)
        return [row[0] for row in rows]

    def _all_entries(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, _ENTRY), *(self._entries[sender] for sender in sorted(self._entries))])

    def _link(self, entries: np.ndarray, field: str, partitions: int) -> Link:
        read = functools.partial(_read, self._folder, self._names, entries, field)
        every_value = lambda: itertools.chain.from_iterable(read(number, ()) for number in range(partitions))  # noqa: E731
        return Link(partitions, read, fetch=every_value)

    def by_key(self, partitions: int) -> Link:
        return self._link(self._all_entries(), "key", partitions)

    def by_sender(self, key: int, partitions: int) -> Link:
        entries = self._all_entries()
        return self._link(entries[entries["key"] == key], "sender", partitions)

    def release(self) -> None:
        self._folder.place.delete()


def _clear_the_dead(folder: Place) -> None:
    """A killed job leaves its scratch, which holds the text that it read."""
    for name in folder.names():
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if time.time() - (folder / name / _PULSE).read_json()["spark-emb"] > _SECONDS_UNTIL_DEAD:
                (folder / name).delete()


@contextlib.contextmanager
def scratch_in(folder: Place, remove_if_empty: bool) -> Iterator[Place]:
    """A folder of this job's own. It shows that the job lives, since others may share `folder`."""
    own, finished = folder / f"spark-emb-{uuid.uuid4().hex}", threading.Event()

    def pulse() -> None:
        (own / _PULSE).write_json({"spark-emb": time.time()})

    def keep_pulsing() -> None:
        while not finished.wait(_SECONDS_BETWEEN_PULSES):
            with contextlib.suppress(OSError):
                pulse()

    pulse()
    _clear_the_dead(folder)
    thread = threading.Thread(target=keep_pulsing, daemon=True)
    thread.start()
    try:
        yield own
    finally:
        finished.set()
        thread.join()
        with contextlib.suppress(OSError):  # the job's own result is the one to show
            own.delete()
            if remove_if_empty:
                folder.delete_if_empty()

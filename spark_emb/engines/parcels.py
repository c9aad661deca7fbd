"""Values as flat bytes, from which their arrays are read back without a copy; and a shelf that holds such bytes."""

import functools
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from spark_emb.errors import TrainingError

ALIGNMENT = 64
_PADDING = memoryview(bytes(ALIGNMENT))
_LENGTH_BYTES = 8


def _padding(size: int) -> memoryview:
    return _PADDING[: -size % ALIGNMENT]


def pack(value: Any) -> list[memoryview]:
    """Pieces to write one after another: the pickle, and then each array at an aligned place."""
    buffers: list[pickle.PickleBuffer] = []
    shell = pickle.dumps(value, 5, buffer_callback=buffers.append)
    arrays = [buffer.raw() for buffer in buffers]
    index = pickle.dumps((shell, [array.nbytes for array in arrays]), 5)
    head = memoryview(len(index).to_bytes(_LENGTH_BYTES, "little") + index)
    return [piece for part in (head, *arrays) for piece in (part, _padding(part.nbytes)) if piece.nbytes]


def unpack(parcel: memoryview) -> Any:
    end = _LENGTH_BYTES + int.from_bytes(parcel[:_LENGTH_BYTES], "little")
    shell, sizes = pickle.loads(parcel[_LENGTH_BYTES:end])
    arrays = []
    for size in sizes:
        start = end + -end % ALIGNMENT
        end = start + size
        arrays.append(parcel[start:end])
    return pickle.loads(shell, buffers=arrays)


def size_of(pieces: list[memoryview]) -> int:
    return sum(piece.nbytes for piece in pieces)


def room_for(size: int) -> memoryview:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].data


def joined(pieces: list[memoryview]) -> memoryview:
    parcel, start = room_for(size_of(pieces)), 0
    for piece in pieces:
        np.copyto(np.asarray(parcel[start : start + piece.nbytes]), np.asarray(piece))  # without the GIL
        start += piece.nbytes
    return parcel


def read_at(descriptor: int, start: int, size: int) -> memoryview:
    parcel, done = room_for(size), 0
    while done < size:
        count = os.preadv(descriptor, [parcel[done:]], start + done)
        if not count:
            raise TrainingError("A temporary file of this job was cut short by another program.")
        done += count
    return parcel


class Allowance:
    """Bytes of memory that some shelves may use between them."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
            return True

    def give_back(self, size: int) -> None:
        with self._lock:
            self._left += size


class _Spilt(NamedTuple):
    start: int
    size: int


class Shelf:
    """Holds parcels in memory while the allowance lasts, and then in a file without a name, which no kill can leave."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance, self._lock = allowance, threading.Lock()
        is_in_worker = "pyspark.worker" in sys.modules
        self._folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None if is_in_worker else None
        self._parcels: list[memoryview | _Spilt] = []
        self._file: IO[bytes] | None = None
        self._file_size = 0

    def _spill(self, pieces: list[memoryview]) -> _Spilt:
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=self._folder)
                spilt = _Spilt(self._file_size, size_of(pieces))
                self._file_size += spilt.size
            position = spilt.start
            for piece in pieces:
                while piece.nbytes:
                    written = os.pwrite(self._file.fileno(), piece, position)
                    piece, position = piece[written:], position + written
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise TrainingError(
                f"Cannot write a temporary file in {folder}: {error.strerror}. "
                "TMPDIR, or under Spark spark.local.dir, names another folder."
            ) from None
        return spilt

    def put(self, pieces: list[memoryview]) -> int:
        """Returns the number to get the value by."""
        parcel = joined(pieces) if self._allowance.take(size_of(pieces)) else self._spill(pieces)
        with self._lock:
            self._parcels.append(parcel)
            return len(self._parcels) - 1

    def get(self, number: int) -> Any:
        parcel = self._parcels[number]
        if isinstance(parcel, _Spilt):
            assert self._file
            parcel = read_at(self._file.fileno(), *parcel)
        return unpack(parcel)

    def hold(self, value: Any, size: int) -> Callable[[], Any]:
        """For a value that nobody will change: it is not copied while the allowance lasts."""
        if self._allowance.take(size):
            return lambda: value
        return functools.partial(self.get, self.put(pack(value)))

    def close(self) -> None:
        parcels, self._parcels = self._parcels, []
        self._allowance.give_back(sum(parcel.nbytes for parcel in parcels if isinstance(parcel, memoryview)))
        if self._file:
            self._file.close()

"""How values cross Java: as runs of small byte arrays, which its heap handles easily and never looks into.

A run starts with a header. The parcel follows in frames, unless a local master lets it pass through a file.
"""

import itertools
import mmap
import os
import struct
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyspark import Broadcast

from spark_emb.engines.parcels import ALIGNMENT, Allowance, Shelf, joined, pack, read_at, room_for, size_of, unpack

FRAME_BYTES = 256 << 10  # under half of the smallest region of Java's collector
SMALL_BYTES = 64 << 10
ROW_BYTES = 4096  # of a frame in a DataFrame, which Spark handles 10,000 rows at a time
_SORTED_IN_MEMORY = 128 << 20
_HEADER = struct.Struct("<qqq?")
Frame = bytes | memoryview


class _Header(NamedTuple):
    exchange: int  # 0 unless the value must be put in order with the others of its exchange
    sender: int
    size: int
    is_in_file: bool


def _write(pieces: list[memoryview], folder: str) -> str:
    os.makedirs(folder, exist_ok=True)
    path = f"{folder}/{uuid.uuid4().hex}"
    with open(path, "wb") as file:
        file.writelines(pieces)
    return path


@dataclass(frozen=True)
class Encoder:
    folder: str | None = None  # that the driver and every task can open
    exchange: int = 0
    frame_bytes: int = FRAME_BYTES

    def frames(self, value: Any, sender: int) -> Iterator[Frame]:
        pieces = pack(value)
        size = size_of(pieces)
        if self.folder and size > SMALL_BYTES:
            yield _HEADER.pack(self.exchange, sender, size, True) + _write(pieces, self.folder).encode()
            return
        header = _HEADER.pack(self.exchange, sender, size, False)
        if size <= min(SMALL_BYTES, self.frame_bytes):
            yield b"".join([header, *pieces])
            return
        yield header
        for piece in pieces:
            for start in range(0, piece.nbytes, self.frame_bytes):
                yield piece[start : start + self.frame_bytes]


def _runs(frames: Iterable[Frame]) -> Iterator[tuple[_Header, memoryview | str]]:
    """Each parcel, or the file that holds it."""
    frames = iter(frames)
    for first in frames:
        header, rest = _Header._make(_HEADER.unpack_from(first)), first[_HEADER.size :]
        if header.is_in_file:
            yield header, bytes(rest).decode()
            continue
        parcel, done = room_for(header.size), len(rest)
        parcel[:done] = rest
        while done < header.size:
            frame = next(frames)
            parcel[done : done + len(frame)] = frame
            done += len(frame)
        yield header, parcel


def _opened(parcel: memoryview | str) -> Any:
    if isinstance(parcel, memoryview):
        return unpack(parcel)
    with open(parcel, "rb") as file:
        return unpack(read_at(file.fileno(), 0, os.path.getsize(parcel)))


def _by_sender(runs: Iterable[tuple[_Header, memoryview | str]]) -> Iterator[Any]:
    """Spark keeps each sender's frames together and in order, but fetches the senders in any."""
    allowance = Allowance(_SORTED_IN_MEMORY)
    shelf = Shelf(Allowance(0))
    held: list[tuple[int, memoryview | str | int]] = []
    try:
        for header, parcel in runs:
            spills = isinstance(parcel, memoryview) and not allowance.take(header.size)
            held.append((header.sender, shelf.put([memoryview(parcel)]) if spills else parcel))  # type: ignore[arg-type]
        held.sort(key=lambda pair: pair[0])
        held.reverse()
        while held:
            _, next_one = held.pop()
            yield shelf.get(next_one) if isinstance(next_one, int) else _opened(next_one)
    finally:
        shelf.close()


def decode(frames: Iterable[Frame]) -> Iterator[Any]:
    for exchange, runs in itertools.groupby(_runs(frames), lambda run: run[0].exchange):
        if exchange:
            yield from _by_sender(runs)
        else:
            yield from (_opened(parcel) for _, parcel in runs)


_MARK = b"spark-emb parcel"
_PICKLE_OPENING = 7  # bytes that pickle writes before those of a bytes object under 4 GB


def marked(pieces: list[memoryview]) -> bytes:
    """To broadcast. In the file that Spark keeps it in, the parcel will lie at an aligned place, after the mark."""
    return b"".join([_MARK.rjust(ALIGNMENT - _PICKLE_OPENING), *pieces])


def _mapped(path: str) -> memoryview:
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


@dataclass(frozen=True)
class SharedParcel[T]:
    """A large one is mapped from a file, so that all the workers of an executor hold one copy between them."""

    carrier: bytes | str | Broadcast[bytes]

    @staticmethod
    def in_file(pieces: list[memoryview], folder: str) -> SharedParcel[Any]:
        return SharedParcel(_write(pieces, folder))

    def _parcel(self) -> memoryview:
        if isinstance(self.carrier, bytes):
            return joined([memoryview(self.carrier)])
        if isinstance(self.carrier, str):
            return _mapped(self.carrier)
        if path := getattr(self.carrier, "_path", None):  # absent if Spark encrypts its files
            mapped = _mapped(path)
            if mapped[ALIGNMENT - len(_MARK) : ALIGNMENT] == _MARK:
                return mapped[ALIGNMENT:]
        return joined([memoryview(self.carrier.value)[ALIGNMENT - _PICKLE_OPENING :]])

    def open(self) -> T:
        value: T = unpack(self._parcel())
        return value

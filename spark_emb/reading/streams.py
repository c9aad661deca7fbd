"""Bytes as they flow from a file to a parser: in blocks, which are copied as seldom as can be."""

import collections
import contextlib
import functools
import io
import queue
import shutil
import tempfile
import threading
from collections.abc import Generator, Iterator
from typing import IO, Any

from spark_emb.compression import BLOCK_BYTES, Readable
from spark_emb.machine import usable_cores

HEAD_BYTES = 1 << 18  # a file's format is told from this much
_BLOCKS_AHEAD = 4
_BYTES_BEFORE_A_THREAD = 4 * BLOCK_BYTES
_readers: set[object] = set()  # in this process. Once they occupy the cores, a second thread only adds waiting.
_cores = functools.cache(usable_cores)


def blocks_of(file: Readable) -> Iterator[bytes]:
    size = HEAD_BYTES
    while block := file.read(size):
        yield block
        size = BLOCK_BYTES


class Stream:
    """A file that can be looked into ahead of reading. It gives fewer bytes than asked only at its end."""

    closed = False

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._source = filter(None, blocks)
        self._waiting: collections.deque[memoryview] = collections.deque()
        self._position = 0

    def peek(self, size: int) -> bytes:
        held = sum(map(len, self._waiting))
        while held < size and (block := next(self._source, None)):
            self._waiting.append(memoryview(block))
            held += len(block)
        parts = []
        for part in self._waiting:
            parts.append(part[:size])
            size -= len(parts[-1])
        return b"".join(parts)

    def _take(self, size: int) -> Iterator[memoryview]:
        while size > 0:
            block = self._waiting.popleft() if self._waiting else memoryview(next(self._source, b""))
            if not block:
                return
            if len(block) > size:
                self._waiting.appendleft(block[size:])
                block = block[:size]
            size -= len(block)
            self._position += len(block)
            yield block

    def read(self, size: int = -1) -> bytes:
        return b"".join(self._take(size) if size >= 0 else self.blocks())

    def readinto(self, buffer: Any) -> int:
        room, filled = memoryview(buffer).cast("B"), 0
        for block in self._take(len(room)):
            room[filled : filled + len(block)] = block
            filled += len(block)
        return filled

    def blocks(self) -> Iterator[bytes]:
        """All the rest."""
        while self._waiting:
            yield bytes(self._waiting.popleft())
        yield from self._source

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return False

    def seek(self, position: int) -> int:
        """Only forward, which is all that a walk through a tar needs."""
        if position < self._position:
            raise io.UnsupportedOperation
        for _ in self._take(position - self._position):
            pass
        return self._position

    def close(self) -> None:
        """For the libraries that close what they are given. The blocks' owner closes their source."""


def read_ahead(blocks: Iterator[bytes]) -> Generator[bytes]:
    """Makes the blocks in a thread of their own, once they prove to be many. Closing this ends that thread."""
    made, reader = 0, object()
    _readers.add(reader)
    try:
        for block in blocks:
            yield block
            made += len(block)
            if made > _BYTES_BEFORE_A_THREAD and 2 * len(_readers) <= _cores():
                yield from _from_thread(blocks)
                return
    finally:
        _readers.discard(reader)


def _from_thread(blocks: Iterator[bytes]) -> Iterator[bytes]:
    ready: queue.Queue[bytes | BaseException | None] = queue.Queue(_BLOCKS_AHEAD)
    unwanted = threading.Event()

    def produce() -> None:
        try:
            for block in blocks:
                ready.put(block)
                if unwanted.is_set():
                    return
            ready.put(None)
        except BaseException as error:  # noqa: BLE001 - raised again in the reader's thread
            ready.put(error)

    producer = threading.Thread(target=produce, name="spark-emb read-ahead", daemon=True)
    producer.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        unwanted.set()
        while not ready.empty():  # makes room for the producer's last block
            ready.get()
        if producer is not threading.current_thread():  # the garbage collector may close this from any thread
            producer.join()


@contextlib.contextmanager
def seekable(stream: Stream, original: IO[bytes] | None) -> Iterator[IO[bytes]]:
    """The file under `stream` if that can seek; else a copy, in a temporary file that has no name."""
    if original is not None:
        original.seek(0)
        yield original
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy, BLOCK_BYTES)
        copy.seek(0)
        yield copy

"""Read a stream in blocks of whole lines, laid out as the scanner needs them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from spark_emb.reading import faults
from spark_emb.reading.json.bits import WIDTH
from spark_emb.reading.json.values import LINE_FEED

BLOCK_BYTES = 1 << 20  # what was just read is still in the CPU's cache when it is scanned
_SPARE = WIDTH + 1  # for a last line end, and for the scanner's last load

ReadInto = Callable[[memoryview], int]


class Block(NamedTuple):
    data: bytearray
    end: int


def block_of(lines: Iterable[bytes | bytearray]) -> Block:
    data = bytearray(b"\n").join([*lines, bytes(_SPARE)])
    return Block(data, len(data) - _SPARE)


def reading_from(chunks: Iterator[bytes]) -> ReadInto:
    rest = memoryview(b"")

    def read_into(target: memoryview) -> int:
        nonlocal rest
        if not rest:
            rest = memoryview(next(filter(None, chunks), b""))
        size = min(len(target), len(rest))
        target[:size], rest = rest[:size], rest[size:]
        return size

    return read_into


def blocks_of_lines(name: str, read_into: ReadInto, expected_bytes: int) -> Iterator[Block]:
    """Each block overwrites the one before. The buffer starts small, since many files are."""
    data, size = bytearray(min(4 * expected_bytes + 1, BLOCK_BYTES) + _SPARE), 0
    while True:
        room = len(data) - _SPARE
        while size < room and (count := read_into(memoryview(data)[size:room])):
            size += count
        if size < room:
            break
        # A return at the very end may be the first half of a line end.
        end = (data.rfind(b"\n", 0, size) + 1) or (data.rfind(b"\r", 0, size - 1) + 1)
        if end and room >= BLOCK_BYTES:
            yield Block(data, end)
            data[: size - end], size = data[end:size], size - end
        elif not end and room > faults.LONGEST_LINE:
            raise faults.line_too_long(name)
        else:
            longest = min(max(4 * room, BLOCK_BYTES), faults.LONGEST_LINE)
            larger = bytearray(longest + len(b"\r\n") + _SPARE)
            larger[:size] = memoryview(data)[:size]
            data = larger
    if size and data[size - 1] != LINE_FEED:
        data[size], size = LINE_FEED, size + 1
    if size:
        yield Block(data, size)

"""Lines of a word and its numbers: word2vec text and fastText .vec with a header, GloVe without."""

import itertools
import re
import statistics
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.embedding.matrices import vector_column
from spark_emb.formats.streams import BLOCK_BYTES, Stream
from spark_emb.machine import in_order, usable_cores
from spark_emb.text.strings import buffers

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(\r\n|\n|\r)")
_VALUES_AT_ONCE = 1 << 20
_FIRST_LINES = 20
_NUMBER = re.compile(rb"(?i)[-+]?(\.?\d[-+\d.e]*|nan|inf)")
_NUMBER_IN_A_NAME = re.compile(rb"\d+(\.\d{1,2})?")
_BOM = b"\xef\xbb\xbf"


def skip_bom(stream: Stream) -> None:
    if stream.file.peek(3).startswith(_BOM):
        stream.file.read(3)


def _last_numbers(line: bytes) -> list[bytes]:
    """The numbers that end a line. Its first field is always a word."""
    return list(itertools.takewhile(_NUMBER.fullmatch, reversed(line.split()[1:])))[::-1]


def _first_lines(start: bytes) -> list[bytes]:
    return re.split(rb"[\r\n]+", start.strip(), maxsplit=_FIRST_LINES)[:_FIRST_LINES]


def numbers_in_first_lines(start: bytes) -> list[int]:
    return [len(_last_numbers(line)) for line in _first_lines(start)]


def numbers_in_first_line(start: bytes) -> int:
    return numbers_in_first_lines(start)[0]


def _decimals(numbers: list[bytes]) -> int:
    return max(len(number.partition(b".")[2]) for number in numbers)


def _has_spare_numbers(line: bytes, dim: int, is_dim_certain: bool) -> bool:
    """Whether the numbers before the last `dim` may be the vector's, unlike those of `Apollo 13` or `Web 2.0`."""
    numbers = _last_numbers(line)
    spare, vector = numbers[:-dim], numbers[-dim:]
    if not spare:
        return False
    if not all(map(_NUMBER_IN_A_NAME.fullmatch, spare)):
        return True
    return not is_dim_certain and _decimals(spare) >= _decimals(vector)


def dimension(start: bytes) -> int:
    """Of a file without a header, whose first word may itself end in a number."""
    counts = numbers_in_first_lines(start)
    commonest = min(statistics.multimode(counts))
    if 0 < commonest < counts[0] and not _has_spare_numbers(_first_lines(start)[0], commonest, is_dim_certain=False):
        return commonest
    return counts[0]


def _blocks(stream: Stream, limit: float) -> Iterator[tuple[int, pa.Array]]:
    """Lines that hold something, and how many came before them."""
    rest, done = b"", 0
    while done < limit and (data := rest + stream.file.read(BLOCK_BYTES)):
        end = len(data) if len(data) == len(rest) else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if end == 0 and len(data) > BLOCK_BYTES:
            raise stream.fault(f"has a line of over {BLOCK_BYTES:,} bytes")
        rest = data[end:]
        lines = [line.rstrip(b" \t") for line in data[:end].splitlines()]
        lines = list(filter(None, lines))[: int(min(limit - done, len(lines)))]
        yield done, pa.array(lines, pa.binary())
        done += len(lines)


def _parse(lines: pa.Array, dim: int, is_dim_certain: bool) -> tuple[list[bytes], np.ndarray]:
    """Split from the right, since a word may hold spaces."""
    fields = pc.split_pattern(lines, " ", max_splits=dim, reverse=True)
    if len(fields.values) != len(lines) * (dim + 1):
        raise pa.ArrowInvalid("too few numbers")
    is_number = np.tile(np.arange(dim + 1) > 0, len(lines))
    numbers = fields.values.filter(is_number).view(pa.string()).cast(pa.float32())
    words = fields.values.filter(~is_number).to_pylist()
    for row, word in enumerate(words):
        if b" " in word and (word.endswith(b" ") or _has_spare_numbers(lines[row].as_py(), dim, is_dim_certain)):
            raise pa.ArrowInvalid("too many numbers")
    return words, numbers.to_numpy().reshape(-1, dim)


def read_lines(stream: Stream, dim: int, limit: float, is_dim_certain: bool) -> tuple[list[bytes], np.ndarray]:
    """The dimension is certain where a header and the first lines agree on it."""

    def parse(block: tuple[int, pa.Array]) -> tuple[list[bytes], np.ndarray]:
        before, lines = block
        try:
            return _parse(lines, dim, is_dim_certain)
        except pa.ArrowInvalid:
            lines = pc.replace_substring_regex(lines, r"[ \t]+", " ")
        try:
            return _parse(lines, dim, is_dim_certain)
        except pa.ArrowInvalid:
            bad = next(i for i in range(len(lines)) if not _parses(lines[i : i + 1], dim, is_dim_certain))
            raise stream.fault(
                f"cannot be read whole: vector {before + bad + 1:,} is not a word and {dim} numbers, "
                "with spaces between them and `.` as the decimal mark. Mend that line, or fetch the file again"
            ) from None

    parts = list(in_order(parse, _blocks(stream, limit), usable_cores()))
    return [word for words, _ in parts for word in words], np.concatenate(
        [np.zeros((0, dim), np.float32), *(rows for _, rows in parts)]
    )


def _parses(lines: pa.Array, dim: int, is_dim_certain: bool) -> bool:
    try:
        _parse(lines, dim, is_dim_certain)
    except pa.ArrowInvalid:
        return False
    return True


def write_lines(file: BinaryIO, words: list[str] | None, vectors: np.ndarray, separator: str = " ") -> None:
    """Each number is the shortest that reads back exactly."""
    step = max(1, _VALUES_AT_ONCE // vectors.shape[1])

    def spell(first: int) -> np.ndarray:
        rows = pc.binary_join(vector_column(vectors[first : first + step]).cast(pa.list_(pa.string())), separator)
        start = [] if words is None else [pa.array(words[first : first + step]), separator]
        data, offsets = buffers(pc.binary_join_element_wise(*start, rows, "\n", ""))
        return data[: offsets[-1]]

    for block in in_order(spell, range(0, len(vectors), step), usable_cores()):
        file.write(block.data)

"""Divide local files among tasks, and read one task's share."""

import dataclasses
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from spark_emb import compression
from spark_emb.errors import InputError
from spark_emb.reading import names
from spark_emb.reading.batches import tiny_ones_joined, with_partition_values
from spark_emb.reading.columnar import read_columnar, row_group_sizes
from spark_emb.reading.contents import columnar_format, file_batches, is_splittable
from spark_emb.reading.faults import unreadable
from spark_emb.reading.files import InputFile
from spark_emb.reading.records import Request
from spark_emb.reading.streams import HEAD_BYTES, Stream

_TASKS = 16
_LEAST_TASK_BYTES, _MOST_TASK_BYTES = 2 << 20, 64 << 20
_COMPRESSED_WEIGHT = 4  # text packs to about a quarter
_OPENING_WEIGHT = 1 << 12  # opening a file takes as long as this many bytes do
_SEARCH_BYTES = 1 << 16


@dataclass(frozen=True)
class Piece:
    """The lines that start from byte `start` up to `end`. With `row_groups`, the two only measure progress."""

    file: InputFile
    start: int
    end: int
    row_groups: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        return self.end - self.start


def _weight(piece: Piece) -> int:
    suffix = names.suffix_of(piece.file.uri)
    if suffix in compression.SUFFIXES or suffix in (".zip", ".parquet", ".orc"):
        return _OPENING_WEIGHT + _COMPRESSED_WEIGHT * piece.size
    return _OPENING_WEIGHT + piece.size


def _by_lines(file: InputFile, count: int) -> list[Piece]:
    bounds = [file.size * i // count for i in range(count + 1)]
    return [Piece(file, start, end) for start, end in itertools.pairwise(bounds)]


def _by_row_groups(file: InputFile, sizes: list[int], count: int) -> list[Piece]:
    pieces: list[Piece] = []
    groups: list[int] = []
    start = end = 0
    for group, size in enumerate(sizes):
        groups.append(group)
        end = min(end + size, file.size)
        if end - start >= file.size / count or group == len(sizes) - 1:
            pieces.append(Piece(file, start, end, tuple(groups)))
            groups, start = [], end
    pieces[-1] = dataclasses.replace(pieces[-1], end=file.size)
    return pieces


def _split(whole: Piece, count: int, request: Request) -> list[Piece]:
    file, name = whole.file, str(whole.file)
    try:
        with open(file.uri, "rb") as opened:
            head = opened.read(HEAD_BYTES)
            if compression.codec_of(head) or names.suffix_of(name) in compression.SUFFIXES:
                return [whole]
            if columnar_format(name, head, request) == "parquet":
                sizes = row_group_sizes(name, opened)
                return _by_row_groups(file, sizes, count) if sizes else [whole]
    except OSError as error:
        raise unreadable(name, error) from None
    return _by_lines(file, count) if is_splittable(name, head, request) else [whole]


def plan(files: Sequence[InputFile], request: Request) -> list[list[Piece]]:
    """The tasks, in file order. They depend on the input alone, so that any engine trains the same vectors."""
    for file in files:
        if file.table_format:
            raise InputError(f"{file} is a {file.table_format.title()} table, which only Spark reads. Pass --master.")
    wholes = [Piece(file, 0, file.size) for file in files]
    target = min(max(sum(map(_weight, wholes)) // _TASKS, _LEAST_TASK_BYTES), _MOST_TASK_BYTES)
    tasks: list[list[Piece]] = []
    load = 0
    for whole in wholes:
        count = round(_weight(whole) / target)
        pieces = _split(whole, count, request) if count > 1 else [whole]
        for piece in pieces:
            weight = _weight(piece)
            is_full = load + weight / 2 > target  # nearer the target without this piece than with it
            if not tasks or is_full or piece.start > 0:
                tasks.append([])
                load = 0
            tasks[-1].append(piece)
            load += weight
    return tasks


class _CountingFile(io.FileIO):
    bytes_read = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(-1 if size is None else size)
        self.bytes_read += len(data)
        return data


def _skip_to_line(file: _CountingFile, piece: Piece) -> bool:
    """Moves to the first line that starts in the piece, if one does."""
    file.seek(piece.start - 1)
    while (left := piece.end - 1 - file.tell()) > 0 and (block := file.read(min(left, _SEARCH_BYTES))):
        if (found := block.find(b"\n")) >= 0:
            file.seek(found + 1 - len(block), io.SEEK_CUR)
            return True
    return False


def _line_blocks(file: _CountingFile, piece: Piece) -> Iterator[bytes]:
    if piece.start and not _skip_to_line(file, piece):
        return
    block = b""
    while (left := piece.end - file.tell()) > 0 and (block := file.read(min(left, compression.BLOCK_BYTES))):
        yield block
    while block and not block.endswith(b"\n"):  # the last line runs on past the piece
        line, line_end, _ = file.read(_SEARCH_BYTES).partition(b"\n")
        block = line + line_end
        yield block


def _piece_batches(file: _CountingFile, piece: Piece, request: Request) -> Iterator[pa.RecordBatch]:
    name, values = str(piece.file), piece.file.partition_values
    if piece.row_groups is not None:
        batches = read_columnar(name, file, "parquet", request, piece.row_groups)
        return (with_partition_values(batch, values, request) for batch in batches)
    if piece.size == piece.file.size:
        return file_batches(name, file, request, values)
    head = None
    if piece.start:
        head = file.read(HEAD_BYTES)
        file.bytes_read = 0
    lines: Any = Stream(_line_blocks(file, piece))
    return file_batches(name, lines, request, values, head)


def _read_piece(piece: Piece, request: Request, advance: Callable[[int], None]) -> Iterator[pa.RecordBatch]:
    reported = 0
    try:
        with _CountingFile(piece.file.uri) as file:
            for batch in _piece_batches(file, piece, request):
                consumed = min(file.bytes_read, piece.size)
                if consumed > reported:
                    advance(consumed - reported)
                    reported = consumed
                yield batch
    except OSError as error:
        raise unreadable(str(piece.file), error) from None
    if reported < piece.size:
        advance(piece.size - reported)


def read_pieces(pieces: Sequence[Piece], request: Request, advance: Callable[[int], None]) -> Iterator[pa.RecordBatch]:
    """`advance` is told, in the caller's thread, of the bytes on disk that have been consumed."""
    return tiny_ones_joined(batch for piece in pieces for batch in _read_piece(piece, request, advance))

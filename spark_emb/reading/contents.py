"""From a file's bytes to records: peel its codecs and archives, and hand what is inside to its reader."""

import codecs
import contextlib
import io
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import IO, Any

import pyarrow as pa

from spark_emb import compression
from spark_emb.errors import InputError
from spark_emb.reading import names
from spark_emb.reading.archives import Expansion, tar_members, zip_members
from spark_emb.reading.batches import bounded, tiny_ones_joined, with_partition_values
from spark_emb.reading.columnar import read_columnar
from spark_emb.reading.delimited import read_delimited
from spark_emb.reading.dialects import sniff
from spark_emb.reading.faults import cut_short, naming_damage
from spark_emb.reading.kinds import archive_kind, columnar_format, text_head, text_kind
from spark_emb.reading.records import Request
from spark_emb.reading.streams import HEAD_BYTES, Stream, blocks_of, read_ahead, seekable
from spark_emb.reading.text import in_utf8, read_text

__all__ = ["HEAD_BYTES", "columnar_format", "first_bytes", "is_splittable", "read_stream"]

PartitionValues = Mapping[str, str | None]
_NO_VALUES: PartitionValues = MappingProxyType({})
_SIGNATURE_BYTES = 512
_STATEFUL_ENCODINGS = ("iso2022", "utf-7", "hz")


def _decompressed(name: str, stream: Stream, codec: str) -> Iterator[bytes]:
    with naming_damage(name, codec, compression.DAMAGE):
        yield from compression.decompressed(stream, codec)


@contextlib.contextmanager
def _peeled(name: str, stream: Stream, layers: int, expansion: Expansion) -> Iterator[tuple[Stream, int]]:
    """The stream without its codecs, and how many layers now lie around it."""
    suffix = names.suffix_of(name)
    with contextlib.ExitStack() as threads:
        while (start := stream.peek(_SIGNATURE_BYTES)) and (codec := compression.codec_of(start, suffix)):
            blocks = _decompressed(name, stream, codec)
            if layers:
                blocks = expansion.unpacked(blocks)
            layers, suffix = layers + 1, ""
            expansion.check_layers(layers)
            stream = Stream(threads.enter_context(contextlib.closing(read_ahead(blocks))))
        if start and suffix in compression.SUFFIXES:
            raise cut_short(name, f"it is not {compression.SUFFIXES[suffix]}, as its name says")
        yield stream, layers


def _read_lines(
    name: str, stream: Stream, head: bytes, request: Request, starts_file: bool
) -> Iterator[pa.RecordBatch]:
    is_cut = len(head) >= HEAD_BYTES
    head = text_head(name, head, request)
    if request.encoding != "utf-8":
        stream = Stream(in_utf8(name, stream.blocks(), request.encoding))
    if starts_file and stream.peek(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
        stream.read(len(codecs.BOM_UTF8))
    kind = text_kind(name, head, request)
    if kind == "text":
        return read_text(name, stream, request)
    if kind == "json":
        from spark_emb.reading.json import read_json  # loads numba

        return read_json(name, stream, head, request, starts_file)
    return read_delimited(name, stream, sniff(name, head, is_cut, kind, request), request)


class _Reading:
    """Of one file, with all that it holds."""

    def __init__(self, name: str, request: Request) -> None:
        self._request, self._expansion = request, Expansion(name)

    def whole(self, name: str, file: Any, values: PartitionValues) -> Iterator[pa.RecordBatch]:
        can_seek = hasattr(file, "seekable") and file.seekable() and file.tell() == 0
        stream = Stream(self._expansion.packed(blocks_of(file)))
        return self._content(name, stream, file if can_seek else None, values, layers=0)

    def _content(
        self, name: str, packed: Stream, file: IO[bytes] | None, values: PartitionValues, layers: int
    ) -> Iterator[pa.RecordBatch]:
        with _peeled(name, packed, layers, self._expansion) as (stream, layers):
            if stream is not packed:
                file = None
            head = stream.peek(HEAD_BYTES)
            if not head:
                return
            if archive := archive_kind(name, head):
                yield from self._archive(name, archive, stream, file, values, layers + 1)
                return
            for batch in self._records(name, stream, file, head):
                yield with_partition_values(batch, values, self._request)

    def _records(self, name: str, stream: Stream, file: IO[bytes] | None, head: bytes) -> Iterator[pa.RecordBatch]:
        if columnar := columnar_format(name, head, self._request):
            with seekable(stream, file) as table:
                yield from read_columnar(name, table, columnar, self._request)
        else:
            for batch in _read_lines(name, stream, head, self._request, starts_file=True):
                yield from bounded(batch)

    def _archive(
        self, name: str, kind: str, stream: Stream, file: IO[bytes] | None, values: PartitionValues, layers: int
    ) -> Iterator[pa.RecordBatch]:
        self._expansion.check_layers(layers)
        is_empty = True
        with contextlib.ExitStack() as stack:
            if kind == "tar":
                members = tar_members(name, stream, self._expansion)
            else:
                if file is not None:  # a zip is read from its end, past the stream that weighs it
                    self._expansion.add_packed(file.seek(0, io.SEEK_END))
                elif layers > 1:
                    stream = Stream(self._expansion.unpacked(stream.blocks()))
                members = zip_members(name, stack.enter_context(seekable(stream, file)), self._expansion)
            for member, blocks in members:
                is_empty = False
                inner_values = {**values, **names.partition_values(member)}
                yield from self._content(f"{name}/{member}", Stream(blocks), None, inner_values, layers)
        if is_empty:
            raise InputError(f"{name} is an archive with no file to read. Leave it out of the input.")


def file_batches(
    name: str, stream: Any, request: Request, values: PartitionValues, head: bytes | None = None
) -> Iterator[pa.RecordBatch]:
    """As `read_stream`, with tiny batches left as they are."""
    if head is None:
        yield from _Reading(name, request).whole(name, stream, values)
        return
    for batch in _read_lines(name, Stream(blocks_of(stream)), head[:HEAD_BYTES], request, starts_file=False):
        yield from bounded(with_partition_values(batch, values, request))


def read_stream(
    name: str, stream: Any, request: Request, partition_values: PartitionValues = _NO_VALUES, head: bytes | None = None
) -> Iterator[pa.RecordBatch]:
    """`stream` needs only `read(size)`. It is a whole file as stored; or, given that file's `first_bytes` as
    `head`, a later run of its whole lines, already decompressed."""
    return tiny_ones_joined(file_batches(name, stream, request, partition_values, head))


def first_bytes(name: str, stream: Any) -> bytes:
    """The decompressed start of a file, from which its format is told."""
    expansion = Expansion(name)
    with _peeled(name, Stream(expansion.packed(blocks_of(stream))), 0, expansion) as (plain, _):
        return plain.peek(HEAD_BYTES)


def is_splittable(name: str, head: bytes, request: Request) -> bool:
    """Whether runs of the file's decompressed lines, cut after line feeds, can be read apart."""
    if archive_kind(name, head) or columnar_format(name, head, request):
        return False
    if "\n".encode(request.encoding) != b"\n" or request.encoding.startswith(_STATEFUL_ENCODINGS):
        return False
    is_cut = len(head) >= HEAD_BYTES
    head = text_head(name, head[:HEAD_BYTES], request)
    kind = text_kind(name, head, request)
    if kind == "text":
        return True
    if kind == "json":
        from spark_emb.reading.json import is_json_lines  # loads numba

        return b"\n" in head.strip() and is_json_lines(head)
    return not sniff(name, head, is_cut, kind, request).quoted

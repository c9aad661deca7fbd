"""Read text, a document to a line."""

import codecs
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from spark_emb.errors import InputError
from spark_emb.reading.arrays import as_strings, cut_at, from_numpy
from spark_emb.reading.batches import BATCH_ROWS, new_batch
from spark_emb.reading.faults import LONGEST_LINE, line_too_long
from spark_emb.reading.records import Request
from spark_emb.reading.streams import Stream

_COLUMN = "text"
_LINE_FEED = ord("\n")


def in_utf8(name: str, blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    try:
        for block in blocks:
            yield decoder.decode(block).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeError:
        raise InputError(
            f"{name} does not start with the byte-order mark of {encoding.upper()}. "
            f"Pass --encoding {encoding}-le or {encoding}-be, or the file's own encoding."
        ) from None


def runs_of_lines(name: str, stream: Stream) -> Iterator[bytes]:
    """Each run but the last ends with a line's end: LF, CR LF or CR."""
    begun: list[bytes | memoryview] = []
    begun_bytes = 0
    for block in stream.blocks():
        # A CR in the last place may be half of a CR LF.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join([*begun, memoryview(block)[:end]])
            begun, begun_bytes = [], 0
        if end < len(block):
            begun.append(block[end:])
            begun_bytes += len(block) - end
        if begun_bytes > LONGEST_LINE:
            raise line_too_long(name)
    if begun:
        yield b"".join(begun)


def _lines(run: bytes) -> pa.Array:
    if b"\r" in run:
        run = run.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not run.endswith(b"\n"):
        run += b"\n"
    ends = np.flatnonzero(np.frombuffer(run, np.uint8) == _LINE_FEED)
    # The run is cut, without a copy, into lines and line feeds by turns. The lines are then taken.
    offsets = np.zeros(2 * len(ends) + 1, np.int32)
    offsets[1::2], offsets[2::2] = ends, ends + 1
    return cut_at(run, offsets).take(from_numpy(np.arange(0, 2 * len(ends), 2)))


def read_text(name: str, stream: Stream, request: Request) -> Iterator[pa.RecordBatch]:
    for run in runs_of_lines(name, stream):
        lines = _lines(run)
        for start in range(0, len(lines), BATCH_ROWS):
            texts = lines.slice(start, BATCH_ROWS)
            further = {wanted: as_strings(texts) for wanted in request.columns if wanted.lower() == _COLUMN}
            yield new_batch(name, texts, None, further, request, [_COLUMN])

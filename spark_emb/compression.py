"""Tell a codec by a file's first bytes, and undo it a block at a time."""

import bz2
import functools
import io
import lzma
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any, Protocol

import cramjam
from isal import igzip, igzip_lib

BLOCK_BYTES = 1 << 20
SUFFIXES = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".tgz": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".deflate": "deflate",
    ".snappy": "snappy",
    ".lz4": "lz4",
}
# What the codecs raise on bad data. Some raise a bare OSError, which has no errno.
DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    lzma.LZMAError,
    zlib.error,
    zstd.ZstdError,
    igzip_lib.IsalError,
    cramjam.DecompressionError,
)

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "deflate": re.compile(rb"x[\x01\x9c]"),
    "lz4 frames": re.compile(rb"\x04\x22\x4d\x18"),
}
_WITHOUT_SIGNATURE = ("deflate", "snappy", "lz4")
_LONGEST_ZSTD_WINDOW_LOG = 31  # as `zstd --long=31` writes, and Reddit's dumps are published
_LARGEST_HADOOP_BLOCK = 1 << 28
_INPUT_BYTES = 1 << 17


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def _is_hadoop_snappy(start: bytes) -> bool:
    """A block states its size, and snappy's own header states it again."""
    if len(start) < 10 or start[0] != 0:
        return False
    size, packed_size = struct.unpack_from(">II", start)
    try:
        return 0 < packed_size < 2 * size + 32 and cramjam.snappy.decompress_raw_len(start[8:16]) == size
    except cramjam.DecompressionError:
        return False


def codec_of(start: bytes, suffix: str = "") -> str | None:
    """The suffix counts only for the codecs that have no sure signature."""
    for codec, signature in _SIGNATURES.items():
        if signature.match(start):
            return codec
    if SUFFIXES.get(suffix) in _WITHOUT_SIGNATURE:
        return SUFFIXES[suffix]
    return "snappy" if _is_hadoop_snappy(start) else None


def _file_blocks(file: Any) -> Iterator[bytes]:
    with file:
        while block := file.read(BLOCK_BYTES):
            yield block


def _joined_streams(file: Readable, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Python's own file classes take a damaged later stream for trailing garbage, and drop it silently."""
    data = file.read(_INPUT_BYTES)
    while data:
        if not (data := data.lstrip(b"\0")):  # padding
            data = file.read(_INPUT_BYTES)
            continue
        decompressor = new_decompressor()
        yield decompressor.decompress(data, BLOCK_BYTES)
        while not decompressor.eof:
            data = b""
            if decompressor.needs_input and not (data := file.read(_INPUT_BYTES)):
                raise EOFError
            yield decompressor.decompress(data, BLOCK_BYTES)
        data = decompressor.unused_data or file.read(_INPUT_BYTES)


def _exactly(file: Readable, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _hadoop_size(field: bytes) -> int:
    size = int.from_bytes(field, "big")
    if len(field) < 4 or size > _LARGEST_HADOOP_BLOCK:
        raise EOFError
    return size


def _snappy_chunk(packed: bytes, most: int) -> bytes:
    if cramjam.snappy.decompress_raw_len(packed) > most:
        raise EOFError
    return bytes(cramjam.snappy.decompress_raw(packed))


def _lz4_chunk(packed: bytes, most: int) -> bytes:
    room = bytearray(most)
    size = cramjam.lz4.decompress_block_into(packed, room, output_len=most)
    return bytes(memoryview(room)[:size])


def _hadoop_blocks(file: Readable, unpack: Callable[[bytes, int], bytes]) -> Iterator[bytes]:
    """Each block is its plain size, and then chunks that each start with their packed size."""
    while field := file.read(4):
        left = _hadoop_size(field)
        while left:
            chunk = unpack(_exactly(file, _hadoop_size(file.read(4))), left)
            left -= len(chunk)
            yield chunk


def decompressed(file: Readable, codec: str) -> Iterator[bytes]:
    """Blocks, some perhaps empty. `file` must give fewer bytes than asked only at its end. Raises DAMAGE."""
    if codec == "gzip":
        return _file_blocks(igzip.IGzipFile(fileobj=file, mode="rb"))
    if codec == "lz4 frames":
        import pyarrow as pa

        return _file_blocks(pa.CompressedInputStream(pa.PythonFile(file, "r"), "lz4"))
    if codec in ("snappy", "lz4"):
        return _hadoop_blocks(file, _snappy_chunk if codec == "snappy" else _lz4_chunk)
    long_window: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW_LOG}
    decompressors: dict[str, Callable[[], Any]] = {
        "bz2": bz2.BZ2Decompressor,
        "xz": lzma.LZMADecompressor,
        "zstd": functools.partial(zstd.ZstdDecompressor, options=long_window),
        "deflate": functools.partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_ZLIB),
    }
    return _joined_streams(file, decompressors[codec])


class DecompressedFile(io.RawIOBase):
    """The same bytes, for code that wants a file."""

    def __init__(self, file: Readable, codec: str) -> None:
        self._blocks = filter(None, decompressed(file, codec))
        self._block = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._block or memoryview(next(self._blocks, b""))
        size = min(len(block), len(buffer))
        buffer[:size], self._block = block[:size], block[size:]
        return size

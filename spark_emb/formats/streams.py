"""Read a file's bytes as they are needed, so that no header can make us allocate more than the file holds."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np

from spark_emb.errors import InputError
from spark_emb.storage import CODECS, Place

MAX_DIM = 65_536
BLOCK_BYTES = 1 << 23
_LONGEST_WORD = 1 << 14


def codec_of(place: Place) -> str | None:
    return CODECS.get(Path(place.path).suffix.lower())


class Stream:
    def __init__(self, file: Any, name: str) -> None:
        self.file, self.name = io.BufferedReader(file, 1 << 20), name

    def fault(self, what: str) -> InputError:
        return InputError(f"{self.name} {what}.")

    def check_shape(self, rows: int, dim: int) -> None:
        if rows < 1 or not 1 <= dim <= MAX_DIM:
            raise self.fault(f"claims {rows:,} vectors of dimension {dim:,}; a dimension is from 1 to {MAX_DIM:,}")

    def exactly(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := self.file.read(min(size - len(data), BLOCK_BYTES))):
                raise self.fault("is cut short: it ends before all that its header promises")
            data += more
        return data

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.exactly(struct.calcsize(layout)))

    def floats(self, rows: int, dim: int) -> np.ndarray:
        return np.frombuffer(self.exactly(4 * rows * dim), "<f4").reshape(rows, dim)

    def until(self, end: bytes) -> bytes:
        word = bytearray()
        while (byte := self.file.read(1)) != end:
            word += byte
            if not byte or len(word) > _LONGEST_WORD:
                raise self.fault("is cut short or damaged: a word does not end")
        return bytes(word)

"""word2vec's binary rows: a word, a space, raw floats, and from some writers a line feed."""

import re

import numpy as np

from spark_emb.errors import InputError
from spark_emb.formats.streams import BLOCK_BYTES, Stream

_SMALLEST, _LARGEST = 1e-15, 1e6  # of a trained number. Text or shifted bytes, read as floats, soon fall outside.
_REST_OF_A_WORD = re.compile(rb"[^\x00-\x1f]*( |\Z)")


def _space_in_word(stream: Stream, row: int) -> InputError:
    return stream.fault(
        f"loses its alignment at vector {row + 1:,}: that word holds a space, which ends a word in word2vec's "
        "binary format, or the file is damaged there. Save the vectors as text, and import that"
    )


def _check_alignment(stream: Stream, vectors: np.ndarray) -> None:
    """After a space in a word, the rest of the word is taken for numbers, and the next space hides the slip."""
    step = max(1, BLOCK_BYTES // (4 * vectors.shape[1]))
    for first in range(0, len(vectors), step):
        sizes = np.abs(vectors[first : first + step])
        plausible = (sizes == 0) | ((sizes > _SMALLEST) & (sizes < _LARGEST))
        for row in first + np.flatnonzero(~plausible.all(axis=1)):
            if _REST_OF_A_WORD.match(vectors[row].tobytes()):
                raise _space_in_word(stream, int(row))


def read_rows(stream: Stream, count: int, dim: int) -> tuple[list[bytes], np.ndarray]:
    words, data, has_line_feeds = [], bytearray(), False
    try:
        for row in range(count):
            word = stream.until(b" ")
            if has_line_feeds and not word.startswith(b"\n"):
                raise _space_in_word(stream, row - 1)
            if row == 1:
                has_line_feeds = word.startswith(b"\n")
            words.append(word.lstrip(b"\n"))
            data += stream.exactly(4 * dim)
    finally:  # a slip is also the real cause of any error after it
        vectors = np.frombuffer(data, "<f4").reshape(-1, dim)
        _check_alignment(stream, vectors)
    return words, vectors

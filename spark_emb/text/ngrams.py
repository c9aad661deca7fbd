"""fastText's character n-grams, and its hash of them."""

import numpy as np
import pyarrow as pa

from spark_emb.jit import jit
from spark_emb.text.strings import buffers

_FNV_START, _FNV_PRIME = 2166136261, 16777619


@jit
def _hash_ngrams(
    data: np.ndarray, offsets: np.ndarray, shortest: int, longest: int, buckets: int, hashes: np.ndarray
) -> np.ndarray:
    starts = np.zeros(len(offsets), np.int64)
    count = 0
    for word in range(len(offsets) - 1):
        before, end = offsets[word] - 1, offsets[word + 1] + 1  # the places of "<" and ">"
        for first in range(before, end):
            if before < first < end - 1 and data[first] & 0xC0 == 0x80:
                continue
            state, length = _FNV_START, 0
            for i in range(first, end):
                byte = 60 if i == before else 62 if i == end - 1 else data[i]
                state = ((state ^ int(np.int8(byte))) * _FNV_PRIME) & 0xFFFFFFFF  # fastText sign-extends
                if i + 1 < end - 1 and data[i + 1] & 0xC0 == 0x80:
                    continue
                length += 1
                if length >= shortest and not (length == 1 and (i == before or i == end - 1)):
                    hashes[count] = state % buckets
                    count += 1
                if length == longest:
                    break
        starts[word + 1] = count
    return starts


def ngram_buckets(words: pa.Array, sizes: tuple[int, int], buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """Word w's buckets are `hashes[starts[w] : starts[w + 1]]`. Returns starts and hashes."""
    data, offsets = buffers(words)
    hashes = np.empty((offsets[-1] - offsets[0] + 2 * len(words)) * (sizes[1] - sizes[0] + 1), np.int32)
    starts = _hash_ngrams(data, offsets, *sizes, buckets, hashes)
    return starts, hashes[: starts[-1]]

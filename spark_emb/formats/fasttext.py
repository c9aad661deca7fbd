"""fastText's .bin, version 12: arguments, dictionary, input matrix (words, then buckets), output matrix."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from spark_emb.embedding.model import Embedding
from spark_emb.embedding.subwords import NgramVectors
from spark_emb.formats.streams import BLOCK_BYTES, Stream

MAGIC = struct.pack("<i", 793712314)
_VERSION, _NEGATIVE_SAMPLING, _SKIPGRAM = 12, 2, 2
_ARGUMENTS, _DICTIONARY, _ENTRY, _MATRIX = "<13id", "<3i2q", "<qb", "<?2q"
_END_OF_LINE = "</s>"  # the one word without n-grams


class Model(NamedTuple):
    words: list[bytes]
    counts: np.ndarray
    own_rows: np.ndarray
    ngrams: NgramVectors | None


def read(stream: Stream, limit: float) -> Model:
    stream.exactly(len(MAGIC))
    version, dim, *_, bucket_count, shortest, longest, _, _ = stream.unpack(_ARGUMENTS)
    entries, word_count, _, _, pruned = stream.unpack(_DICTIONARY)
    stream.check_shape(word_count, dim)
    if version != _VERSION or entries < word_count or bucket_count < 0 or not 0 <= shortest <= 64 >= longest >= 0:
        raise stream.fault(f"is damaged, or not of fastText's format version {_VERSION}")
    dictionary = [(stream.until(b"\0"), stream.unpack(_ENTRY)[0]) for _ in range(entries)][
        : int(min(word_count, limit))
    ]
    quantized, rows, columns = stream.unpack(_MATRIX)
    if quantized or pruned >= 0:
        raise stream.fault("is quantized (.ftz). Import the .bin or .vec that it was made from")
    if (rows, columns) != (word_count + bucket_count, dim):
        raise stream.fault("is damaged: its matrix does not match its dictionary")
    own_rows, ngrams = stream.floats(len(dictionary), dim), None
    if bucket_count and max(shortest, 1) <= longest:
        stream.floats(word_count - len(dictionary), dim)
        vectors = stream.floats(bucket_count, dim)
        in_use = vectors.any(axis=1)
        kept = vectors if in_use.all() else vectors[in_use]
        ngrams = NgramVectors((max(shortest, 1), longest), bucket_count, np.flatnonzero(in_use), kept)
    return Model([word for word, _ in dictionary], np.array([count for _, count in dictionary]), own_rows, ngrams)


def _ngram_sums(words: pa.Array, ngrams: NgramVectors) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each word's n-gram rows, and the rows in its mean with its own."""
    sums, sizes, _ = ngrams.sums(words)
    plain = np.array([word == _END_OF_LINE for word in words.to_pylist()])
    sums[plain], sizes[plain] = 0, 0
    return sums, (sizes[:, None] + 1).astype(np.float32)


def word_vectors(words: pa.Array, own_rows: np.ndarray, ngrams: NgramVectors) -> np.ndarray:
    sums, sizes = _ngram_sums(words, ngrams)
    return (sums + own_rows) / sizes


def _write_matrix_header(file: BinaryIO, rows: int, dim: int) -> None:
    file.write(struct.pack(_MATRIX, False, rows, dim))


def write(file: BinaryIO, embedding: Embedding, words: list[str]) -> None:
    """For looking words up: the output matrix is zeros."""
    ngrams, dim, counts = embedding.ngrams, embedding.dim, np.maximum(embedding.vocabulary.counts, 1)
    bucket_count, sizes = (ngrams.bucket_count, ngrams.sizes) if ngrams else (0, (0, 0))
    training = (5, 5, 1, 5, 1, _NEGATIVE_SAMPLING, _SKIPGRAM)  # window, epochs, minimum count, negatives, word n-grams
    file.write(MAGIC + struct.pack(_ARGUMENTS, _VERSION, dim, *training, bucket_count, *sizes, 100, 1e-4))
    file.write(struct.pack(_DICTIONARY, len(words), len(words), 0, int(counts.sum()), -1))
    file.write(
        b"".join(word.encode() + b"\0" + struct.pack(_ENTRY, n, 0) for word, n in zip(words, counts, strict=True))
    )
    own_rows = embedding.vectors
    if ngrams:  # the rows that give our vectors back when fastText takes its means
        sums, parts = _ngram_sums(pa.array(words), ngrams)
        own_rows = own_rows * parts - sums
    _write_matrix_header(file, len(words) + bucket_count, dim)
    file.write(own_rows.data)
    step = BLOCK_BYTES // (4 * dim)
    for first in range(0, bucket_count, step):
        assert ngrams
        block = np.zeros((min(step, bucket_count - first), dim), np.float32)
        rows = slice(*np.searchsorted(ngrams.buckets, [first, first + step]))
        block[ngrams.buckets[rows] - first] = ngrams.vectors[rows]
        file.write(block.data)
    _write_matrix_header(file, len(words), dim)
    file.write(bytes(own_rows.nbytes))

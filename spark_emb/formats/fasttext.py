"""fastText's .bin: arguments, dictionary, input matrix (words, then buckets), output matrix."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from spark_emb.embedding.model import Embedding
from spark_emb.embedding.subwords import NgramVectors
from spark_emb.formats.streams import BLOCK_BYTES, Stream

MAGIC = struct.pack("<i", 793712314)
_VERSION, _NEGATIVE_SAMPLING, _SKIPGRAM, _SUPERVISED = 12, 2, 2, 3
_READ_VERSIONS = (11, 12)
_ARGUMENTS, _DICTIONARY, _ENTRY, _MATRIX = "<13id", "<3i2q", "<qb", "<?2q"
_FIRST_HEADER = "<12id3iq"  # before version 11 there was no magic number, version, pruning or quantization
_END_OF_LINE = b"</s>"  # the one word without n-grams
_LONGEST_NGRAM = 64
_QUANTIZED = "is quantized (.ftz). Import the .bin or .vec that it was made from"


class _Header(NamedTuple):
    dim: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngrams: int
    loss: int
    model: int
    bucket_count: int
    shortest: int
    longest: int
    update_rate: int
    sample: float
    entries: int
    word_count: int
    labels: int
    tokens: int

    @property
    def is_sound(self) -> bool:
        known_kind = 1 <= self.loss <= 4 and 1 <= self.model <= _SUPERVISED
        sound_ngrams = self.bucket_count >= 0 and all(0 <= n <= _LONGEST_NGRAM for n in (self.shortest, self.longest))
        return known_kind and sound_ngrams and self.labels >= 0 and self.entries == self.word_count + self.labels


class Model(NamedTuple):
    words: list[bytes]
    counts: np.ndarray
    own_rows: np.ndarray
    ngrams: NgramVectors | None
    plain_word: bytes | None = _END_OF_LINE


def is_model(start: bytes) -> bool:
    """The first format is told by a header that agrees with itself, with zero bytes that no text has."""
    if start.startswith(MAGIC):
        return True
    return len(start) >= struct.calcsize(_FIRST_HEADER) and _Header(*struct.unpack_from(_FIRST_HEADER, start)).is_sound


def _read_header(stream: Stream) -> tuple[int, _Header]:
    """The version is 0 for the first format."""
    if not stream.file.peek(len(MAGIC)).startswith(MAGIC):
        return 0, _Header(*stream.unpack(_FIRST_HEADER))
    stream.exactly(len(MAGIC))
    version, *arguments = stream.unpack(_ARGUMENTS)
    if version not in _READ_VERSIONS:
        raise stream.fault(f"is of fastText's format version {version}, and {_VERSION} is the last known. Use its .vec")
    *sizes, pruned = stream.unpack(_DICTIONARY)
    if pruned >= 0:
        raise stream.fault(_QUANTIZED)
    return version, _Header(*arguments, *sizes)


def read(stream: Stream, limit: float) -> Model:
    version, header = _read_header(stream)
    dim, word_count, bucket_count = header.dim, header.word_count, header.bucket_count
    stream.check_shape(word_count, dim)
    if not header.is_sound:
        raise stream.fault("is damaged: its fastText header contradicts itself")
    shortest, longest = header.shortest, header.longest
    if version < _VERSION and header.model == _SUPERVISED:  # these name n-gram sizes that they did not use
        longest = 0
    entries = [(stream.until(b"\0"), stream.unpack(_ENTRY)[0]) for _ in range(header.entries)]
    dictionary = entries[: int(min(word_count, limit))]
    if version and stream.unpack("?")[0]:
        raise stream.fault(_QUANTIZED)
    if stream.unpack("<2q") != (word_count + bucket_count, dim):
        raise stream.fault("is damaged: its matrix does not match its dictionary")
    own_rows, ngrams = stream.floats(len(dictionary), dim), None
    if bucket_count and max(shortest, 1) <= longest:
        stream.floats(word_count - len(dictionary), dim)
        vectors = stream.floats(bucket_count, dim)
        in_use = vectors.any(axis=1)
        kept = vectors if in_use.all() else vectors[in_use]
        ngrams = NgramVectors((max(shortest, 1), longest), bucket_count, np.flatnonzero(in_use), kept)
    words, counts = zip(*dictionary, strict=True)
    plain_word = _END_OF_LINE if version else None  # the first format made no exception
    return Model(list(words), np.array(counts), own_rows, ngrams, plain_word)


def _ngram_sums(words: list[bytes], ngrams: NgramVectors, plain_word: bytes | None) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each word's n-gram rows, and the rows in its mean with its own."""
    sums, sizes, _ = ngrams.sums(pa.array(words, pa.large_binary()).view(pa.large_string()))
    plain = np.array([word == plain_word for word in words])
    sums[plain], sizes[plain] = 0, 0
    return sums, (sizes[:, None] + 1).astype(np.float32)


def word_vectors(model: Model) -> np.ndarray:
    """From the words' bytes as fastText hashed them, whatever their encoding."""
    if not model.ngrams:
        return model.own_rows
    sums, sizes = _ngram_sums(model.words, model.ngrams, model.plain_word)
    return (sums + model.own_rows) / sizes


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
        sums, parts = _ngram_sums([word.encode() for word in words], ngrams, _END_OF_LINE)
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

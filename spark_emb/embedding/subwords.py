"""Vectors for words outside the vocabulary, from their character n-grams."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class NgramVectors:
    sizes: tuple[int, int]
    bucket_count: int
    buckets: np.ndarray  # those in use, ascending
    vectors: np.ndarray

    def sums(self, words: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each word: the sum of its n-grams' rows, its n-grams, and how many of them are in use."""
        from spark_emb.kernels.pooling import weighted_sums  # numba is slow to import
        from spark_emb.text.ngrams import ngram_buckets

        starts, hashes = ngram_buckets(words, self.sizes, self.bucket_count)
        rows = np.searchsorted(self.buckets, hashes)
        rows[np.append(self.buckets, -1)[rows] != hashes] = -1
        sums, in_use = weighted_sums(self.vectors, rows, starts)
        return sums, np.diff(starts), in_use

    def compose(self, words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Each word's mean of n-grams, an unused bucket counting as zeros; and whether any was in use."""
        sums, sizes, in_use = self.sums(words)
        sums /= np.maximum(sizes, 1)[:, None]
        return sums, in_use > 0

"""The input table of a model with n-grams: a row for each word, and one for each bucket in use."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_emb.text.ngrams import ngram_buckets
from spark_emb.training.tables import Partner


@dataclass(frozen=True)
class Subwords:
    starts: np.ndarray  # word w is the mean of the rows parts[starts[w] : starts[w + 1]], its own row first
    parts: np.ndarray
    share: np.ndarray  # of each row: the summed shares of the words that hold it
    buckets: np.ndarray  # in use, ascending
    bucket_rows: np.ndarray

    @staticmethod
    def of(words: pa.Array, word_share: np.ndarray, sizes: tuple[int, int], bucket_count: int) -> "Subwords":
        ngram_starts, hashes = ngram_buckets(words, sizes, bucket_count)
        buckets, in_use = np.unique(hashes, return_inverse=True)
        parts = np.insert(len(words) + in_use, ngram_starts[:-1], np.arange(len(words)))
        starts = ngram_starts + np.arange(len(words) + 1)
        share = np.bincount(parts, np.repeat(word_share, np.diff(starts)))
        by_use = np.argsort(-share, kind="stable")
        rows = np.argsort(by_use).astype(np.int32)
        return Subwords(starts, rows[parts], share[by_use], buckets, rows[len(words) :])

    @property
    def word_rows(self) -> np.ndarray:
        return self.parts[self.starts[:-1]]

    def spelt_out(self, words: Partner) -> Partner:
        """The same sample of words, as means of their rows."""
        rows = [self.parts[self.starts[word] : self.starts[word + 1]] for word in words.rows]
        return Partner(words.table, np.concatenate(rows), np.cumsum([0, *map(len, rows)]), words.weights)

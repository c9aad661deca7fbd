"""The input table of a model with n-grams: rows for the words, and for the buckets in use.

Buckets and words that occur in just the same words would always get the same updates. Such twins share
one row, which halves the table.

With 3-grams, `<cat>` and `<cats>` both hold `<ca` and `cat`, so those two are twins and share row 0. The word
`cat` and its `at>` share row 1, and `cats` with `ats` and `ts>` row 2. So `cat` is the mean of the parts
[1, 0 | 0, 1] and `cats` of [2, 0 | 0, 2, 2], where the bar marks `twin_starts`.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_emb.text.ngrams import ngram_buckets
from spark_emb.training.documents import distinct, positions_of, take_lists
from spark_emb.training.tables import Partner, Route


@dataclass(frozen=True)
class Subwords:
    starts: np.ndarray  # word w is the mean of the rows parts[starts[w] : starts[w + 1]]
    parts: np.ndarray
    twin_starts: np.ndarray  # its twins come last
    share: np.ndarray  # of each row: the summed shares of the words that hold it
    word_rows: np.ndarray
    buckets: np.ndarray  # in use, ascending
    bucket_rows: np.ndarray

    @staticmethod
    def of(words: pa.Array, word_share: np.ndarray, sizes: tuple[int, int], bucket_count: int) -> Subwords:
        ngram_starts, hashes = ngram_buckets(words, sizes, bucket_count)
        count, (buckets, in_use) = len(words), np.unique(hashes, return_inverse=True)
        items = np.insert(count + in_use, ngram_starts[:-1], np.arange(count))
        starts = ngram_starts + np.arange(count + 1)
        owners = np.repeat(np.arange(count), np.diff(starts))
        signatures = np.zeros(count + len(buckets), np.uint64)  # the sum of a random number for each holder
        np.add.at(signatures, items, np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)[owners])
        _, firsts, classes = np.unique(signatures, return_index=True, return_inverse=True)
        share = np.bincount(items, word_share[owners])[firsts]
        by_use = np.argsort(-share, kind="stable")
        rows = np.argsort(by_use).astype(np.int32)[classes]
        is_twin = firsts[classes[items]] != items
        parts = rows[items[np.argsort(2 * owners + is_twin, kind="stable")]]
        twin_starts = starts[1:] - np.bincount(owners[is_twin], minlength=count)
        return Subwords(starts, parts, twin_starts, share[by_use], rows[:count], buckets, rows[count:])

    def rows_of(self, words: np.ndarray) -> np.ndarray:
        return distinct(take_lists(self.parts, self.starts, words)[0], len(self.share))

    def narrowed(self, words: np.ndarray, word_share: np.ndarray) -> Subwords:
        """Enough to train some words, on their own rows numbered from 0."""
        parts, starts = take_lists(self.parts, self.starts, words)
        parts = positions_of(self.rows_of(words), len(self.share))[parts]
        twin_starts, sizes = starts[:-1] + (self.twin_starts[words] - self.starts[words]), np.diff(starts)
        is_first = np.arange(len(parts)) < np.repeat(twin_starts, sizes)
        share = np.bincount(parts[is_first], np.repeat(word_share, sizes)[is_first])
        return dataclasses.replace(self, starts=starts, parts=parts, twin_starts=twin_starts, share=share)

    def means(self, words: np.ndarray) -> Route:
        """From the input table to the vectors of some words."""
        parts, starts = take_lists(self.parts, self.starts, words)
        sizes = np.diff(starts)
        return Route.of("input", parts, np.repeat(np.arange(len(words)), sizes), np.repeat(1 / sizes, sizes))

    def spelt_out(self, words: Partner) -> Partner:
        """The same sample of words, as means of their rows."""
        rows = [self.parts[self.starts[word] : self.starts[word + 1]] for word in words.rows]
        return Partner(words.table, np.concatenate(rows), np.cumsum([0, *map(len, rows)]), words.weights)

"""The words that a model knows, most frequent first."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def by_rank(counted: pa.Table, limit: int | None) -> pa.Table:
    """Ties go by spelling, so that ids never depend on chance."""
    return counted.take(pc.sort_indices(counted, [("count", "descending"), ("word", "ascending")])[:limit])


@dataclass(frozen=True)
class Vocabulary:
    words: pa.Array
    counts: np.ndarray
    document_counts: np.ndarray  # documents that hold each word
    documents: int

    def __len__(self) -> int:
        return len(self.words)

    @staticmethod
    def ranked(counted: pa.Table, documents: int, limit: int | None = None) -> Vocabulary:
        """From columns word, count and documents."""
        table = by_rank(counted, limit)
        words = table["word"].combine_chunks().cast(pa.large_string())
        return Vocabulary(words, table["count"].to_numpy(), table["documents"].to_numpy(), documents)

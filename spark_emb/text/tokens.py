"""Tokenized documents, with a dictionary of their own."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_emb.jit import kernel


@kernel
def _count(ids: np.ndarray, offsets: np.ndarray, tallies: np.ndarray) -> None:
    for document in range(len(offsets) - 1):
        for position in range(offsets[document], offsets[document + 1]):
            tally = tallies[np.uintp(ids[np.uintp(position)])]
            tally[0] += 1
            tally[1] += tally[2] != document + 1
            tally[2] = document + 1


@dataclass(frozen=True)
class Tokens:
    """Document i is the words numbered `ids[offsets[i] : offsets[i + 1]]`."""

    words: pa.Array
    ids: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """For each word, its occurrences and the documents that hold it."""
        tallies = np.zeros((len(self.words), 3), np.int64)
        _count(self.ids, self.offsets, tallies)
        return tallies[:, 0], tallies[:, 1]

    def keeping(self, kept: np.ndarray) -> Tokens:
        """Only the tokens that a mask marks."""
        dropped = np.flatnonzero(~kept)
        return Tokens(self.words, self.ids[kept], self.offsets - np.searchsorted(dropped, self.offsets))

    def only(self, documents: np.ndarray) -> Tokens:
        """The documents that a mask marks."""
        lengths = np.diff(self.offsets)
        return Tokens(self.words, self.ids[np.repeat(documents, lengths)], np.append(0, np.cumsum(lengths[documents])))

    def without(self, unwanted_words: np.ndarray) -> Tokens:
        return self.keeping(~unwanted_words[self.ids]) if unwanted_words.any() else self

    def to_arrow(self, null: pa.Array | None = None) -> pa.Array:
        words = self.words.cast(pa.string()).take(self.ids)
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), words, mask=null)

"""A partition trains a small model of its own: only the rows of the words in its text, numbered from 0."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spark_emb.training.documents import Documents, positions_of
from spark_emb.training.tables import Objective

# The most frequent words, so that a short text has negatives unlike its own. Fitted to 256 partitions of Wikipedia.
_ALWAYS_PRESENT = 4096


@dataclass(frozen=True)
class Presence:
    """The words that some documents hold."""

    words: np.ndarray  # ascending
    share: float  # of the corpus, that the documents make up


class PresenceCounter:
    def __init__(self, objective: Objective, corpus_tokens: int) -> None:
        self._objective, self._corpus_tokens = objective, corpus_tokens
        self._present, self._tokens = np.zeros(len(objective.counts), np.bool_), 0

    def add(self, documents: Documents) -> None:
        self._tokens += documents.tokens
        if documents.tokens:
            for words in self._objective.words_in(documents):
                self._present[words] = True

    def result(self) -> Presence:
        if self._tokens:
            self._present[:_ALWAYS_PRESENT] = True
        return Presence(np.flatnonzero(self._present).astype(np.int32), self._tokens / self._corpus_tokens)


def presence_in(parts: Iterable[Documents], objective: Objective, corpus_tokens: int) -> Presence:
    counter = PresenceCounter(objective, corpus_tokens)
    for part in parts:
        counter.add(part)
    return counter.result()


def chances_of(counts: np.ndarray, share: float) -> np.ndarray:
    """That words with these counts occur in a share of the corpus."""
    return -np.expm1(-counts * share)


class Narrowing:
    """Without any words to go by, or for a full softmax, it keeps every word."""

    def __init__(self, whole: Objective, presence: Presence | None) -> None:
        keeps_all = whole.softmax_tokens or presence is None or len(presence.words) == 0
        self._whole, self._presence = whole, None if keeps_all else presence

    @functools.cached_property
    def rows(self) -> dict[str, np.ndarray]:
        if self._presence is None:
            return {name: np.arange(table.rows, dtype=np.int32) for name, table in self._whole.tables.items()}
        return self._whole.rows_of(self._presence.words)

    @functools.cached_property
    def objective(self) -> Objective:
        if self._presence is None:
            return self._whole
        words = self._presence.words
        chances = chances_of(self._whole.occurrences[words], self._presence.share)
        chances[:_ALWAYS_PRESENT] = 1
        return self._whole.narrowed(words, chances)

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        assert self._presence
        return positions_of(self._presence.words, len(self._whole.counts))

    def renumbered(self, documents: Documents) -> Documents:
        if self._presence is None or not documents.tokens:
            return documents
        return self._whole.renumbered(documents, self._numbers)

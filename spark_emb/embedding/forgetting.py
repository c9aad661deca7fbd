"""A model without some words."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.embedding.model import Embedding
from spark_emb.errors import ModelError
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.text.vocabulary import Vocabulary

_TABLES_BY_WORD = ("output", "input", "faded")
_MOST_WORDS_IN_A_PHRASE = 16  # as four passes can join


def _digest(word: str) -> str:
    return hashlib.blake2b(word.encode(errors="replace"), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Forgotten:
    """Words by their digests, so that the list can be kept where the words must not be."""

    digests: frozenset[str] = frozenset()

    @staticmethod
    def of(words: Iterable[str], tokenizer: Tokenizer) -> Forgotten:
        """Each as given, and as the tokenizer would spell it."""
        from spark_emb.text.patterns import PLACEHOLDERS  # loads numba

        words = list(words)
        splits = Tokenizer(tokenizer.name)(words)
        spelt = ["_".join(tokens) for tokens in splits if tokens and not set(tokens) & set(PLACEHOLDERS)]
        return Forgotten(frozenset(map(_digest, words + spelt)))

    def _holds(self, word: str, has_phrases: bool) -> bool:
        if not has_phrases or "_" not in word:
            return _digest(word) in self.digests
        parts = word.split("_")
        spans = itertools.combinations(range(min(len(parts), 2 * _MOST_WORDS_IN_A_PHRASE) + 1), 2)
        return any(_digest(run) in self.digests for run in (word, *("_".join(parts[a:b]) for a, b in spans)))

    def among(self, words: pa.Array | pa.ChunkedArray, has_phrases: bool) -> np.ndarray:
        """Which words are forgotten, or are phrases that hold one."""
        if not self.digests:
            return np.zeros(len(words), np.bool_)
        return np.fromiter((self._holds(word, has_phrases) for word in words.to_pylist()), np.bool_, len(words))

    def cleaned(self, tokenizer: Tokenizer) -> Tokenizer:
        """The same object if it holds none of the words."""
        stop_words = tuple(word for word in tokenizer.stop_words if not self._holds(word, False))
        phrases = []
        for table in tokenizer.phrases:
            joined = pc.binary_join_element_wise(*(table[side].cast(pa.string()) for side in ("left", "right")), "_")
            phrases.append(table.filter(~self.among(joined, has_phrases=True)))
        if stop_words == tokenizer.stop_words and list(map(len, phrases)) == list(map(len, tokenizer.phrases)):
            return tokenizer
        return dataclasses.replace(tokenizer, stop_words=stop_words, phrases=tuple(phrases))


def _rows_of(table: pa.Table, stays: np.ndarray) -> pa.Table:
    """The tree's nodes are one fewer than the words, and are of no use once the tree has changed."""
    table = table.filter(stays[: len(table)])
    if "id" not in table.column_names:
        return table
    return table.set_column(table.column_names.index("id"), "id", pa.array(np.arange(len(table), dtype=np.int32)))


def without(embedding: Embedding, forgotten: Forgotten) -> Embedding:
    """The same object if it holds none of the words."""
    old, tokenizer = embedding.vocabulary, forgotten.cleaned(embedding.tokenizer)
    stays = ~forgotten.among(old.words, bool(embedding.tokenizer.phrases))
    if stays.all() and tokenizer is embedding.tokenizer:
        return embedding
    if stays.sum() < 2:
        raise ModelError("The model would have fewer than two words left. Delete it instead.")
    vocabulary = Vocabulary(old.words.filter(stays), old.counts[stays], old.document_counts[stays], old.documents)
    tables = {
        name: _rows_of(embedding.tables[name], stays) if name in _TABLES_BY_WORD else embedding.tables[name]
        for name in embedding.tables
        if name not in ("vectors", "frequencies") and not name.startswith("phrases-")
    }
    return Embedding(vocabulary, embedding.vectors[stays], tokenizer, tables, embedding.info)

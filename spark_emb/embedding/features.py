"""Document features, over Arrow batches. Every interface comes through here."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from spark_emb.embedding.matrices import matrix, vector_column
from spark_emb.embedding.parts import Part
from spark_emb.errors import SettingError
from spark_emb.kernels.pooling import bags, first_known, weighted_sums
from spark_emb.settings import EmbedSettings
from spark_emb.text.index import WordIndex
from spark_emb.text.tokens import Tokens

if TYPE_CHECKING:
    from spark_emb.embedding.model import Embedding

SPARSE = ("one-hot", "tfidf")
BY_ID = (*SPARSE, "ids")
_VALUES_AT_ONCE = 1 << 22
_DOCUMENTS_AT_ONCE, _INFERRED_AT_ONCE = 10_000, 1000


class Featurizer:
    """Holds only what its features need, since it is sent to the executors."""

    def __init__(self, embedding: Embedding, settings: EmbedSettings) -> None:
        self.kind = settings.as_ or ("document" if embedding.model == "doc2vec" else "mean")
        self.length, self.dim = settings.length, embedding.dim
        if self.kind == "words":
            raise SettingError("--as words needs a transformer or ELMo. For this model, pass --as sequence.")
        if settings.layer is not None:
            raise SettingError("--layer needs a transformer or ELMo. This model has one vector for each word.")
        if settings.weight != "none" and self.kind == "document":
            raise SettingError("--weight goes with --as mean, not --as document.")
        self._paragraphs = embedding.paragraphs if self.kind == "document" else None
        self._tokenizer = dataclasses.replace(embedding.tokenizer, name=settings.tokenizer or embedding.tokenizer.name)
        vocabulary, of_vectors = embedding.vocabulary, self.kind not in (*BY_ID, "document")
        self._words = vocabulary.words
        self._vectors = embedding.vectors if of_vectors else np.zeros(0)
        self._ngrams = embedding.ngrams if of_vectors else None
        self.size = min(settings.top or len(embedding), len(embedding))
        if self.kind in SPARSE and self.size < len(embedding) and not embedding.is_ranked:
            raise SettingError("A model from MLlib does not record which words are frequent. Leave out --top.")
        self._idf = None
        if self.kind == "tfidf" or (self.kind == "mean" and settings.weight == "tfidf"):
            if not vocabulary.documents:
                raise SettingError("TF-IDF needs document frequencies, and an imported model has none.")
            # scikit-learn's smoothed form. The last entry is for a word never seen.
            idf = np.log((1 + vocabulary.documents) / (1 + np.append(vocabulary.document_counts, 0))) + 1
            self._idf = idf.astype(np.float32)
        if self.width > _VALUES_AT_ONCE:
            raise SettingError(
                f"A row would hold {self.width:,} numbers; the limit is {_VALUES_AT_ONCE:,}. Lower --length."
            )

    @property
    def width(self) -> int:
        """Numbers in a dense row."""
        per_word = 1 if self.kind == "ids" else self.dim
        return per_word * (self.length if self.kind in ("sequence", "concat", "ids") else 1)

    @property
    def type(self) -> pa.DataType:
        return self._part(pa.array([], pa.string()), nulls=False).column.type

    @property
    def is_slow(self) -> bool:
        return self._paragraphs is not None

    @functools.cached_property
    def _index(self) -> WordIndex:
        return WordIndex(self._words)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_index"}

    def _word_vectors(self, tokens: Tokens, ids: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        """A matrix, the word id of each of its rows, and each token's row in it or -1."""
        if not self._ngrams:
            return self._vectors, slice(None), ids[tokens.ids]
        vectors, found, unknown = self._vectors[ids], ids >= 0, np.flatnonzero(ids < 0)
        vectors[unknown], found[unknown] = self._ngrams.compose(tokens.words.take(unknown))
        return vectors, ids, np.where(found, np.arange(len(ids), dtype=np.int32), -1)[tokens.ids]

    def _firsts(self, rows: np.ndarray, tokens: Tokens) -> np.ndarray:
        firsts = np.full((len(tokens), self.length), -1, np.int32)
        first_known(rows, tokens.offsets, firsts)
        return firsts

    def _dense(self, tokens: Tokens, ids: np.ndarray) -> np.ndarray:
        if self._paragraphs:
            return self._paragraphs(tokens, ids)
        if self.kind == "ids":
            return self._firsts(ids[tokens.ids], tokens) + 1
        vectors, words, rows = self._word_vectors(tokens, ids)
        if self.kind != "mean":
            firsts = self._firsts(rows, tokens).ravel()  # each is a group of one row, so that -1 gives zeros
            return weighted_sums(vectors, firsts, np.arange(len(firsts) + 1))[0].reshape(len(tokens), self.width)
        sums, weights = weighted_sums(vectors, rows, tokens.offsets, None if self._idf is None else self._idf[words])
        sums /= np.maximum(weights, 1, dtype=np.float32)[:, None]
        return sums

    def _sparse(self, tokens: Tokens, ids: np.ndarray, null: np.ndarray) -> pa.Array:
        indices, counts, starts = bags(np.where(ids < self.size, ids, -1)[tokens.ids], tokens.offsets)
        values = np.ones_like(counts)
        if self._idf is not None:
            values = counts * self._idf[indices]
            squares, _ = weighted_sums(np.square(values)[:, None], np.arange(len(values)), starts)
            values /= np.repeat(np.sqrt(squares[:, 0]), np.diff(starts))
        lists = [pa.ListArray.from_arrays(starts.astype(np.int32), array) for array in (indices, values)]
        sizes = np.full(len(tokens), self.size, np.int32)
        return pa.StructArray.from_arrays([sizes, *lists], ["size", "indices", "values"], mask=pa.array(null))

    def _part(self, batch: pa.Array, nulls: bool) -> Part:
        tokens, damaged = self._tokenizer.split(batch)
        ids, null = self._index.find(tokens.words), batch.is_null().to_numpy(zero_copy_only=False) & nulls
        if self.kind in SPARSE:
            column = self._sparse(tokens, ids, null)
        elif self.kind == "sequence":
            words = vector_column(self._dense(tokens, ids).reshape(-1, self.dim))
            offsets = np.arange(len(tokens) + 1, dtype=np.int32) * self.length
            column = pa.ListArray.from_arrays(offsets, words, mask=pa.array(null))
        else:
            column = vector_column(self._dense(tokens, ids), null)
        return Part(column, np.diff(tokens.offsets), damaged, int(np.count_nonzero((ids < 0)[tokens.ids])))

    def in_parts(
        self, batch: pa.Array, nulls: bool = True, each: Callable[..., Iterator[Part]] = map
    ) -> Iterator[Part]:
        """Without `nulls`, a null text is an empty one. `each` may be a pool's map."""
        step = min(_INFERRED_AT_ONCE if self._paragraphs else _DOCUMENTS_AT_ONCE, _VALUES_AT_ONCE // self.width)
        return each(lambda first: self._part(batch[first : first + step], nulls), range(0, len(batch), step))


def to_numpy(featurizer: Featurizer, columns: list[pa.Array]) -> Any:
    column = pa.chunked_array(columns, featurizer.type)
    if featurizer.kind in SPARSE:
        from scipy.sparse import csr_array

        _, indices, values = (field.combine_chunks() for field in column.flatten())
        arrays = (
            array.to_numpy(zero_copy_only=False, writable=True)
            for array in (values.values, indices.values, indices.offsets)
        )
        return csr_array(tuple(arrays), (len(column), featurizer.size))
    if featurizer.kind == "sequence":
        words = pa.chunked_array([chunk.flatten() for chunk in column.chunks], column.type.value_type)
        return np.require(matrix(words, featurizer.dim), requirements="W").reshape(
            -1, featurizer.length, featurizer.dim
        )
    return np.require(matrix(column, featurizer.width), requirements="W")

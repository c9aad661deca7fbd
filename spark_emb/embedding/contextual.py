"""Features from a pretrained network: a vector for each document, or for each word in its context."""

import functools
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.embedding.matrices import matrix, vector_column
from spark_emb.embedding.networks import Network, Split
from spark_emb.embedding.parts import Part
from spark_emb.embedding.pretrained import Pretrained
from spark_emb.errors import SettingError
from spark_emb.settings import EmbedSettings
from spark_emb.text.tokenizer import as_batch

_VECTOR = pa.list_(pa.float32())
_WORD = pa.struct({"word": pa.string(), "vector": _VECTOR})
_TYPES = {"document": _VECTOR, "words": pa.list_(_WORD)}
_TEXTS_SORTED = {"document": 2048, "words": 256}
_POOL = {
    "mean": lambda states: states.mean(axis=0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}
_ONE_AT_A_TIME = threading.Lock()  # a network uses every core itself


@functools.lru_cache(1)  # Spark reuses its Python workers, so each loads the model once
def _network(model: Pretrained) -> Network:
    if model.elmo:
        from spark_emb.embedding.elmo import Elmo

        return Elmo(model.elmo, model.tokenizer)
    from spark_emb.embedding.transformer import Transformer

    return Transformer(model)


@dataclass(frozen=True)
class ContextualFeatures:
    """Small enough to send to the executors, which load the network themselves."""

    model: Pretrained
    kind: str
    layer: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in _TYPES:
            raise SettingError(f"A pretrained network gives --as document or --as words, not --as {self.kind}.")

    @property
    def type(self) -> pa.DataType:
        return _TYPES[self.kind]

    @property
    def is_slow(self) -> bool:
        return True

    def _states(self, network: Network, sequences: list[Split]) -> Iterator[tuple[list[int], np.ndarray]]:
        """The states of each distinct sequence that is not empty, and the numbers of its copies."""
        if self.layer is not None and self.layer > network.top_layer:
            raise SettingError(f"--layer must be from 0 to {network.top_layer} for {self.model.source}.")
        copies: dict[tuple[Any, ...], list[int]] = {}
        for number, sequence in enumerate(sequences):
            if sequence.tokens:
                copies.setdefault(tuple(sequence.tokens), []).append(number)
        longest_first = sorted(copies, key=len, reverse=True)
        for tokens, states in zip(longest_first, network.states(longest_first, self.layer), strict=True):
            yield copies[tokens], states

    def _documents(self, network: Network, sequences: list[Split], null: np.ndarray) -> pa.Array:
        vectors = np.zeros((len(sequences), network.dim), np.float32)
        for numbers, states in self._states(network, sequences):
            vectors[numbers] = _POOL[self.model.pooling](states)
        if self.model.normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vector_column(vectors, null)

    def _words(self, network: Network, sequences: list[Split], null: np.ndarray) -> pa.Array:
        words: list[list[str]] = [[] for _ in sequences]
        nothing = np.zeros((0, network.dim), np.float32)
        vectors = [nothing] * len(sequences)
        for numbers, states in self._states(network, sequences):
            for number in numbers:
                words[number], vectors[number] = sequences[number].words(states)
        all_words = pa.array([word for some in words for word in some], pa.string())
        pairs = pa.StructArray.from_arrays([all_words, vector_column(np.concatenate(vectors))], fields=list(_WORD))
        offsets = np.cumsum([0, *map(len, words)], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, pairs, mask=pa.array(null))

    def _part(self, batch: pa.Array, nulls: bool) -> Part:
        network, is_null = _network(self.model), batch.is_null().to_numpy(zero_copy_only=False)
        sequences = network.split(batch, self.model.prompt if self.kind == "document" else "")
        for number in np.flatnonzero(is_null):
            sequences[number] = sequences[number]._replace(tokens=[])
        as_column = self._documents if self.kind == "document" else self._words
        return Part(
            as_column(network, sequences, is_null & nulls),
            np.array([sequence.length for sequence in sequences]),
            np.array([sequence.is_damaged for sequence in sequences]),
            sum(sequence.unknown for sequence in sequences),
            sum(sequence.is_cut for sequence in sequences),
        )

    def in_parts(self, batch: pa.Array, nulls: bool = True) -> Iterator[Part]:
        for first in range(0, len(batch), _TEXTS_SORTED[self.kind]):
            with _ONE_AT_A_TIME:
                part = self._part(batch[first : first + _TEXTS_SORTED[self.kind]], nulls)
            yield part


class PretrainedModel:
    """A transformer or ELMo in this process. `cut_texts` counts the texts that were longer than it can take."""

    def __init__(self, model: Pretrained) -> None:
        self._model, self.cut_texts = model, 0
        self.dim, self.max_tokens = _network(model).dim, _network(model).max_tokens

    def embed(self, documents: Iterable[Any], as_: str = "document", layer: int | None = None) -> Any:
        """A matrix; or with `words`, a list of (word, vector) for each text."""
        features = ContextualFeatures(self._model, as_, EmbedSettings.of(layer=layer).layer)
        parts = list(features.in_parts(as_batch(documents), nulls=False))
        self.cut_texts += sum(part.cut for part in parts)
        if as_ == "document":
            column = pa.chunked_array([part.column for part in parts], _VECTOR)
            return np.require(matrix(column, self.dim), requirements="W")
        return [pairs for part in parts for pairs in self._as_pairs(part.column)]

    def _as_pairs(self, column: pa.Array) -> Iterator[list[tuple[str, np.ndarray]]]:
        words, vectors = column.flatten().flatten()
        rows = np.array(vectors.flatten()).reshape(-1, self.dim)
        pairs = list(zip(words.to_pylist(), rows, strict=True))
        return (pairs[start:stop] for start, stop in itertools.pairwise(column.offsets.to_pylist()))

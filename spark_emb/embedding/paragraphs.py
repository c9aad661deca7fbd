"""Infer documents' vectors from a stored doc2vec model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from spark_emb.embedding.matrices import matrix
from spark_emb.errors import SettingError
from spark_emb.settings import Settings
from spark_emb.text.tokens import Tokens
from spark_emb.training.doc2vec import Doc2Vec

if TYPE_CHECKING:
    from spark_emb.embedding.model import Embedding


class ParagraphVectors:
    def __init__(self, embedding: Embedding) -> None:
        if embedding.model != "doc2vec":
            raise SettingError("--as document needs a doc2vec model or a transformer. For this model, pass --as mean.")
        self._objective = Doc2Vec(embedding.vocabulary, Settings(**embedding.info["settings"]))
        self._weights = {name: table.zeros() for name, table in self._objective.tables.items()}
        for name, rows in self._weights.items():
            is_vectors = name == self._objective.word_table
            rows[:, : embedding.dim] = embedding.vectors if is_vectors else matrix(embedding.tables[name]["vector"])

    def __call__(self, tokens: Tokens, ids: np.ndarray) -> np.ndarray:
        """`ids` holds the model's id, or -1, for each word of the tokens' own dictionary."""
        known = tokens.without(ids < 0)
        return self._objective.infer(self._weights, ids[known.ids].astype(np.int32, copy=False), known.offsets)

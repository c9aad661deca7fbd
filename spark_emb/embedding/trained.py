"""Turn trained weights into what a model stores, and a stored model back into weights."""

import numpy as np
import pyarrow as pa

from spark_emb.embedding.matrices import chunked_vectors
from spark_emb.kernels.pooling import weighted_sums
from spark_emb.training.tables import Weights
from spark_emb.training.word2vec import Word2Vec


def row_table(rows: np.ndarray, key: str = "id", keys: np.ndarray | None = None) -> pa.Table:
    numbers = np.arange(len(rows)) if keys is None else keys
    return pa.table({key: numbers.astype(np.int32), "vector": chunked_vectors(np.ascontiguousarray(rows))})


def stored_form(objective: Word2Vec, weights: Weights, words: int) -> tuple[np.ndarray, dict[str, pa.Table]]:
    """The final vectors and the other tables. Empties `weights` as it goes, to hold one copy of each."""
    dim, subwords = objective.tables["input"].dim, objective.subwords
    tables = {"output": row_table(weights.pop("output")[:words, :dim])}
    inputs = weights.pop("input")
    if subwords is None:
        return np.ascontiguousarray(inputs[:, :dim]), tables
    tables["input"] = row_table(inputs[subwords.word_rows, :dim])
    tables["ngrams"] = row_table(inputs[subwords.bucket_rows, :dim], "bucket", subwords.buckets)
    sums, parts = weighted_sums(inputs, subwords.parts, subwords.starts)
    return sums[:, :dim] / parts[:, None].astype(np.float32), tables

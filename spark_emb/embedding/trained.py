"""Turn a stored model back into weights to train on."""

import numpy as np

from spark_emb.embedding.matrices import matrix
from spark_emb.embedding.model import Embedding
from spark_emb.kernels.pooling import weighted_sums
from spark_emb.training.tables import Weights
from spark_emb.training.word2vec import Word2Vec


def take_over(earlier: Embedding, earlier_ids: np.ndarray, objective: Word2Vec, weights: Weights) -> None:
    """Copy in the rows that an earlier model has. `earlier_ids` gives each word's id there, or -1."""
    dim, subwords, words = earlier.dim, objective.subwords, np.flatnonzero(earlier_ids >= 0)
    if "output" in earlier.tables:
        weights["output"][words, :dim] = matrix(earlier.tables["output"]["vector"], dim)[earlier_ids[words]]
    if subwords is None or earlier.ngrams is None:
        weights["input"][words, :dim] = earlier.vectors[earlier_ids[words]]
        return
    _, ours, theirs = np.intersect1d(subwords.buckets, earlier.ngrams.buckets, assume_unique=True, return_indices=True)
    own = matrix(earlier.tables["input"]["vector"], dim)[earlier_ids[words]]
    rows = np.concatenate([subwords.word_rows[words], subwords.bucket_rows[ours]])
    order = np.argsort(rows)  # twins share a row, and their mean leaves each word's vector as it was
    taken, starts = np.unique(rows[order], return_index=True)
    sums, _ = weighted_sums(np.concatenate([own, earlier.ngrams.vectors[theirs]]), order, np.append(starts, len(rows)))
    twins = np.bincount(np.concatenate([subwords.word_rows, subwords.bucket_rows]))
    weights["input"][taken, :dim] = sums / twins[taken, None]

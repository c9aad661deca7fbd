"""How far one embedding has moved from another."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from spark_emb.embedding import search
from spark_emb.embedding.model import Embedding
from spark_emb.errors import ModelError

COMPARED_WORDS = 10_000
_OVERLAP_WORDS, _NEIGHBORS = 1000, 10


@dataclass(frozen=True)
class Comparison:
    """Cosines are medians over the most frequent shared words; `cosine` is without alignment.

    A model whose order is not its rank names no commonest words.
    """

    cosine: float
    aligned_cosine: float
    neighbor_overlap: float
    new_words: int
    lost_words: int
    commonest_new: list[str]
    commonest_lost: list[str]
    moved: list[tuple[str, float]]


def ids_in(other: Embedding, embedding: Embedding) -> np.ndarray:
    """For each word of `embedding`, its id in `other`, or -1."""
    return np.asarray(pc.index_in(embedding.vocabulary.words, other.vocabulary.words).fill_null(-1))


def rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that turns the rows of `source` closest to those of `target`."""
    left, _, right = np.linalg.svd(search.unit(source).T.astype(np.float64) @ search.unit(target))
    return (left @ right).astype(np.float32)


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", search.unit(first), search.unit(second))


def _overlap(before: np.ndarray, after: np.ndarray) -> float:
    queries = np.arange(min(len(before), _OVERLAP_WORDS))
    old, new = (
        search.nearest(search.Rows(rows, search.inverse_norms(rows)), rows[queries], _NEIGHBORS, queries[:, None])[0]
        for rows in (before, after)
    )
    return float((old[:, :, None] == new[:, None, :]).any(axis=2).mean())


def _compared_ids(old: Embedding, new: Embedding, old_ids: np.ndarray) -> np.ndarray:
    """Ids in `new` of the shared words: the most frequent by a model that knows, or else a fixed random sample."""
    shared = np.flatnonzero(old_ids >= 0)
    if new.is_ranked:
        return shared[:COMPARED_WORDS]
    if old.is_ranked:
        return shared[np.argsort(old_ids[shared])][:COMPARED_WORDS]
    by_spelling = shared[np.asarray(pc.sort_indices(new.vocabulary.words.take(shared)))]
    return np.random.default_rng(0).permutation(by_spelling)[:COMPARED_WORDS]


def _commonest(embedding: Embedding, ids: np.ndarray, k: int) -> list[str]:
    return [embedding.words[i] for i in ids[:k]] if embedding.is_ranked else []


def compare(old: Embedding, new: Embedding, k: int = 10) -> Comparison:
    if old.dim != new.dim:
        raise ModelError(f"The models have dimensions {old.dim} and {new.dim}, so they cannot be aligned.")
    old_ids = ids_in(old, new)
    added, lost = np.flatnonzero(old_ids < 0), np.flatnonzero(ids_in(new, old) < 0)
    shared = _compared_ids(old, new, old_ids)
    if len(shared) == 0:
        raise ModelError("The models have no word in common.")
    before, after = old.vectors[old_ids[shared]], new.vectors[shared]
    aligned = cosines(before, after @ rotation(after, before))
    return Comparison(
        cosine=float(np.median(cosines(before, after))),
        aligned_cosine=float(np.median(aligned)),
        neighbor_overlap=_overlap(before, after),
        new_words=len(added),
        lost_words=len(lost),
        commonest_new=_commonest(new, added, k),
        commonest_lost=_commonest(old, lost, k),
        moved=[(new.words[shared[i]], float(aligned[i])) for i in np.argsort(aligned)[:k]],
    )

"""Exact nearest neighbours by cosine, for any number of queries in bounded memory."""

import numpy as np

_QUERIES_AT_ONCE = 1024
_SCORES_AT_ONCE = 1 << 21


def inverse_norms(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    inverse: np.ndarray = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return inverse


def unit(vectors: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = vectors * inverse_norms(vectors)[:, None]
    return scaled


def _search(vectors: np.ndarray, scale: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Once the first block has set a floor for each query, few scores of later blocks pass it."""
    count = len(queries)
    best_ids, best = np.zeros((count, 0), np.int64), np.zeros((count, 0), np.float32)
    step = max(k, _SCORES_AT_ONCE // count)
    for first in range(0, len(vectors), step):
        block, factors = vectors[first : first + step], scale[first : first + step]
        scores = queries @ (block * factors[:, None]).T if count > block.shape[1] else (queries @ block.T) * factors
        passing = scores > best[:, -1:] if first else scores >= np.partition(scores, -k)[:, -k, None]
        found = np.flatnonzero(passing)
        owners = np.concatenate([np.repeat(np.arange(count), best.shape[1]), found // len(block)])
        ids = np.concatenate([best_ids.ravel(), first + found % len(block)])
        cosines = np.concatenate([best.ravel(), scores.ravel()[found]])
        # One stable sort by query and then by falling cosine; ties keep the more frequent word.
        order = np.argsort(4.0 * owners - cosines, kind="stable")
        kept = order[np.searchsorted(owners[order], np.arange(count))[:, None] + np.arange(k)]
        best_ids, best = ids[kept], cosines[kept]
    return best_ids, best


def nearest(
    vectors: np.ndarray, scale: np.ndarray, queries: np.ndarray, k: int, excluded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Ids and cosines of each query's k best rows, leaving out its row of `excluded`. Missing places hold -1."""
    wanted = min(k + excluded.shape[1], len(vectors))
    ids, cosines = np.empty((len(queries), wanted), np.int64), np.empty((len(queries), wanted), np.float32)
    step = max(1, min(_QUERIES_AT_ONCE, _SCORES_AT_ONCE // wanted))
    for first in range(0, len(queries), step):
        rows = slice(first, first + step)
        ids[rows], cosines[rows] = _search(vectors, scale, unit(queries[rows].astype(np.float32)), wanted)
    ids[(ids[:, :, None] == excluded[:, None, :]).any(axis=2)] = -1
    order = np.argsort(ids < 0, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(cosines, order, axis=1)

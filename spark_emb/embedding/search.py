"""Exact nearest neighbours in NumPy, for any number of queries in bounded memory."""

from typing import NamedTuple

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


class Rows(NamedTuple):
    """What is searched. A row's score is its product with the query, times its scale or else plus its bias."""

    vectors: np.ndarray
    scales: np.ndarray | None = None
    biases: np.ndarray | None = None

    def only(self, ids: np.ndarray) -> Rows:
        return Rows(*(None if array is None else array[ids] for array in self))  # type: ignore[arg-type]

    def scores(self, queries: np.ndarray, some: slice) -> np.ndarray:
        block = self.vectors[some]
        if self.scales is None:
            return queries @ block.T if self.biases is None else queries @ block.T + self.biases[some]
        if len(queries) > block.shape[1]:  # then the rows are fewer numbers to scale than the scores
            return queries @ (block * self.scales[some, None]).T
        return (queries @ block.T) * self.scales[some]


def _search(rows: Rows, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Once the first block has set a floor for each query, few scores of later blocks pass it."""
    count = len(queries)
    best_ids, best = np.zeros((count, 0), np.int64), np.zeros((count, 0), np.float32)
    step = max(k, _SCORES_AT_ONCE // count)
    for first in range(0, len(rows.vectors), step):
        scores = rows.scores(queries, slice(first, first + step))
        passing = scores > best[:, -1:] if first else scores >= np.partition(scores, -k)[:, -k, None]
        found, width = np.flatnonzero(passing), scores.shape[1]
        owners = np.concatenate([np.repeat(np.arange(count), best.shape[1]), found // width])
        ids = np.concatenate([best_ids.ravel(), first + found % width])
        offered = np.concatenate([best.ravel(), scores.ravel()[found]])
        # One stable sort by query and then by falling score; ties keep the more frequent word.
        order = np.argsort((2.0 * np.abs(offered).max() + 1) * owners - offered, kind="stable")
        kept = order[np.searchsorted(owners[order], np.arange(count))[:, None] + np.arange(k)]
        best_ids, best = ids[kept], offered[kept]
    return best_ids, best


def nearest(rows: Rows, queries: np.ndarray, k: int, excluded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ids and scores of each query's k best rows, leaving out its row of `excluded`. Missing places hold -1."""
    wanted = min(k + excluded.shape[1], len(rows.vectors))
    ids, scores = np.empty((len(queries), wanted), np.int64), np.empty((len(queries), wanted), np.float32)
    step = max(1, min(_QUERIES_AT_ONCE, _SCORES_AT_ONCE // wanted))
    for first in range(0, len(queries), step):
        some = slice(first, first + step)
        ids[some], scores[some] = _search(rows, queries[some].astype(np.float32), wanted)
    ids[(ids[:, :, None] == excluded[:, None, :]).any(axis=2)] = -1
    order = np.argsort(ids < 0, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(scores, order, axis=1)

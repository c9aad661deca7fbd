"""The best candidates for very many queries: among all, or among the cells of a faiss index that look best.

`search.py` answers a few queries sooner, since it need not load numba.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from spark_emb.kernels.layout import aligned_zeros
from spark_emb.kernels.nearest import NO_ID, QUERIES_AT_ONCE, Best, Candidates, room_rows, scan
from spark_emb.kernels.vector_math import PANEL

_CACHED_BYTES = 384 << 10  # of candidates that all the queries meet before the next
_AIMED_RECALL = 0.965  # on a sample, so that the whole reaches 0.95
_TRAINING_ROWS_PER_CELL = 48
_PROBES_AT_ONCE = 1 << 22


def best_of(parts: Sequence[Best]) -> Best:
    """Of the same queries, among different candidates."""
    if len(parts) == 1:
        return parts[0]
    ids, scores = np.hstack([part.ids for part in parts]), np.hstack([part.scores for part in parts])
    order = np.lexsort((ids, -scores))[:, : parts[0].ids.shape[1]]
    return Best(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))


def hits(found: Best, exact: Best) -> tuple[int, int]:
    """How many of the exact neighbours were found, and how many there are."""
    owners = np.arange(len(exact.ids), dtype=np.int64)[:, None] << 32
    wanted = (owners + exact.ids)[exact.ids != NO_ID]
    return int(np.isin(wanted, owners + found.ids).sum()), len(wanted)


class ExactSearch:
    def __init__(self, parts: Sequence[Candidates], dim: int, k: int) -> None:
        spare = Candidates(np.zeros((PANEL, dim), np.float32), np.zeros(PANEL, np.float32), np.zeros(PANEL, np.int32))
        self.candidates = Candidates(*map(np.concatenate, zip(*parts, spare, strict=True)))
        self.count, self.dim, self.k = len(self.candidates.ids) - PANEL, dim, k

    def __call__(self, queries: np.ndarray, own_ids: np.ndarray) -> Best:
        best, room = Best.none_yet(len(queries), self.k), aligned_zeros(room_rows(self.dim), QUERIES_AT_ONCE)
        everyone, step = np.arange(len(queries)), PANEL * max(32, _CACHED_BYTES // (4 * self.dim * PANEL))
        for start in range(0, self.count, step):
            scan(queries, own_ids, everyone, self.candidates, start, min(start + step, self.count), best, room)
        return best


def _with_ones(queries: np.ndarray) -> np.ndarray:
    """So that a candidate's bias is one more of its columns."""
    return np.hstack([queries, np.ones((len(queries), 1), np.float32)])


class CellSearch:
    """An inverted file. faiss clusters the candidates and picks each query's cells, which are then scanned exactly.

    It takes as many cells as the sample of queries needs. `exact` keeps working, on the reordered candidates.
    """

    def __init__(self, exact: ExactSearch, sample: np.ndarray, sample_ids: np.ndarray, threads: int) -> None:
        import faiss

        faiss.omp_set_num_threads(threads)
        self._exact, self._cells = exact, max(1, min(2 * math.isqrt(exact.count), exact.count // 256))
        cell_of = self._clustered(sample)
        order = np.append(np.argsort(cell_of, kind="stable"), np.arange(exact.count, exact.count + PANEL))
        exact.candidates = Candidates(*(array[order] for array in exact.candidates))
        self._starts = np.searchsorted(cell_of[order[: exact.count]], np.arange(self._cells + 1))
        self._centres = faiss.IndexFlatIP(exact.dim + 1)
        self._centres.add(np.stack([self._centre(*span) for span in itertools.pairwise(self._starts)]))
        self._probes = self._probes_needed(sample, sample_ids, cell_of[order[: exact.count]])

    def _rows(self, some: slice) -> np.ndarray:
        vectors, biases, _ = self._exact.candidates
        return np.column_stack([vectors[some], biases[some]])

    def _clustered(self, sample: np.ndarray) -> np.ndarray:
        """Each candidate's cell. Two count as near if the sample's queries score them alike, up to a constant."""
        import faiss

        queries, count = _with_ones(sample).astype(np.float64), self._exact.count
        spreads, axes = np.linalg.eigh(queries.T @ queries / max(len(queries), 1))
        metric = (axes * np.maximum(spreads, 0) ** 0.25).astype(np.float32)
        training = self._rows(slice(0, count, max(1, count // (_TRAINING_ROWS_PER_CELL * self._cells))))
        mean = training.mean(axis=0)
        clusters = faiss.Kmeans(len(metric), self._cells, niter=10, seed=1, min_points_per_centroid=1)
        clusters.train((training - mean) @ metric)
        parts = (slice(first, min(first + (1 << 16), count)) for first in range(0, count, 1 << 16))
        return np.concatenate([clusters.assign((self._rows(some) - mean) @ metric)[1] for some in parts])

    def _centre(self, start: int, stop: int) -> np.ndarray:
        centre = np.zeros(self._exact.dim + 1, np.float32)
        centre[-1] = -1e30  # so that an empty cell comes last
        return self._rows(slice(start, stop)).mean(axis=0) if start < stop else centre

    def _probes_needed(self, sample: np.ndarray, sample_ids: np.ndarray, cell_of: np.ndarray) -> int:
        """By where the cells of the sample's true neighbours stand in their queries' order of cells."""
        ids = self._exact.candidates.ids[: self._exact.count]
        true_ids, by_id = self._exact(sample, sample_ids).ids, np.argsort(ids)
        true_cells = cell_of[by_id[np.searchsorted(ids[by_id], true_ids)]]
        standings = np.argsort(self._centres.search(_with_ones(sample), self._cells)[1], axis=1)
        needed = np.take_along_axis(standings, true_cells, 1)[true_ids != NO_ID] + 1
        return math.ceil(np.quantile(needed, _AIMED_RECALL)) if len(needed) else self._cells

    def _search(self, queries: np.ndarray, own_ids: np.ndarray) -> Best:
        exact = self._exact
        best, room = Best.none_yet(len(queries), exact.k), aligned_zeros(room_rows(exact.dim), QUERIES_AT_ONCE)
        probed = self._centres.search(_with_ones(queries), self._probes)[1].astype(np.uint16)
        for cells in (probed[:, :1], probed[:, 1:]):  # the best cell first, which sets a high floor
            order = np.argsort(cells.ravel(), kind="stable")
            ends = np.cumsum(np.bincount(cells.ravel(), minlength=self._cells))
            for cell, chosen in enumerate(np.split(order // max(cells.shape[1], 1), ends[:-1])):
                scan(queries, own_ids, chosen, exact.candidates, self._starts[cell], self._starts[cell + 1], best, room)
        return best

    def __call__(self, queries: np.ndarray, own_ids: np.ndarray) -> Best:
        import faiss

        faiss.omp_set_num_threads(1)  # for this thread, since the others have queries of their own
        step = max(1, _PROBES_AT_ONCE // self._probes)
        parts = [self._search(queries[at : at + step], own_ids[at : at + step]) for at in range(0, len(queries), step)]
        return Best(*map(np.concatenate, zip(*parts, strict=True)))

"""Each query's best candidates by inner product plus a bias, without ever storing the products.

The queries lie across the lanes of two vectors, and meet six candidates at a time. Nearly always all of those
products are below what the queries have already, which one comparison shows.
"""

from typing import NamedTuple

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.simd import LANES, VECTOR_BYTES, broadcast, largest, load, maximum, scale_pair, store
from spark_emb.kernels.vector_math import PANEL, Vector, panel_at

QUERIES_AT_ONCE = 2 * LANES
NO_ID = -1


class Candidates(NamedTuple):
    """Each array ends in PANEL spare rows, which are read and never chosen."""

    vectors: np.ndarray
    biases: np.ndarray
    ids: np.ndarray


class Best(NamedTuple):
    """A row for each query, in falling order of score."""

    ids: np.ndarray
    scores: np.ndarray

    @staticmethod
    def none_yet(queries: int, k: int) -> Best:
        return Best(np.full((queries, k), NO_ID, np.int32), np.full((queries, k), -np.inf, np.float32))


@inlined
def _highest(block: tuple[Vector, ...]) -> Vector:
    return maximum(maximum(maximum(block[0], block[1]), maximum(block[2], block[3])), maximum(block[4], block[5]))


@inlined
def _insert(best: Best, query: int, candidate: int, score: float) -> None:
    place = best.ids.shape[1] - 1
    while place > 0 and best.scores[query, place - 1] < score:
        best.ids[query, place], best.scores[query, place] = best.ids[query, place - 1], best.scores[query, place - 1]
        place -= 1
    best.ids[query, place], best.scores[query, place] = candidate, score


@inlined
def _admit(
    tile: np.ndarray, floors: np.ndarray, chosen: np.ndarray, own_ids: np.ndarray, ids: np.ndarray, best: Best
) -> None:
    """`tile` has a row of scores for each of the candidates `ids`, and in its last row the highest of each column."""
    for lane in range(len(chosen)):
        if tile[PANEL, lane] > floors[lane]:
            query = chosen[lane]
            for row in range(len(ids)):
                if tile[row, lane] > floors[lane] and ids[row] != own_ids[query]:
                    _insert(best, query, ids[row], tile[row, lane])
                    floors[lane] = best.scores[query, -1]


@inlined
def _scan_cell(
    room: np.ndarray, chosen: np.ndarray, own_ids: np.ndarray, candidates: Candidates, start: int, stop: int, best: Best
) -> None:
    dim = candidates.vectors.shape[1]
    tile, floors = room[dim : dim + PANEL + 1], room[dim + PANEL + 1]
    columns, tile_rows = np.intp(room.ctypes.data), panel_at(np.intp(tile.ctypes.data), room.strides[0])
    for first in range(start, stop, PANEL):
        rows = panel_at(np.intp(candidates.vectors.ctypes.data) + first * 4 * dim, 4 * dim)
        low = high = broadcast(panel_at(np.intp(candidates.biases.ctypes.data) + 4 * first, 4), 0)
        for column in range(dim):
            pair = load(columns + column * 2 * VECTOR_BYTES, (0, VECTOR_BYTES))
            low, high = scale_pair(pair, rows, 4 * column, (low, high))
        highest, floor = (_highest(low), _highest(high)), load(np.intp(floors.ctypes.data), (0, VECTOR_BYTES))
        if largest(maximum(highest[0] - floor[0], highest[1] - floor[1])) > 0:
            store(tile_rows, 0, low)
            store(tile_rows, VECTOR_BYTES, high)
            store(np.intp(tile[PANEL].ctypes.data), (0, VECTOR_BYTES), highest)
            _admit(tile, floors, chosen, own_ids, candidates.ids[first : min(first + PANEL, stop)], best)


def room_rows(dim: int) -> int:
    """Of QUERIES_AT_ONCE floats each: the queries' columns, a tile of scores, and the queries' floors."""
    return dim + PANEL + 2


@kernel
def scan(
    queries: np.ndarray,
    own_ids: np.ndarray,
    chosen: np.ndarray,
    candidates: Candidates,
    start: int,
    stop: int,
    best: Best,
    room: np.ndarray,
) -> None:
    """Offer the candidates from `start` up to `stop` to the chosen queries. None gets its own id."""
    dim = queries.shape[1]
    floors = room[dim + PANEL + 1]
    for first in range(0, len(chosen), QUERIES_AT_ONCE):
        some = chosen[first : first + QUERIES_AT_ONCE]
        floors[:] = np.inf
        for lane in range(len(some)):
            query = queries[some[lane]]
            floors[lane] = best.scores[some[lane], -1]
            for column in range(dim):
                room[column, lane] = query[column]
        _scan_cell(room, some, own_ids, candidates, start, stop, best)

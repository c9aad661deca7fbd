"""Sums of rows, for documents made of words and words made of n-grams."""

import numpy as np

from spark_emb.jit import kernel


@kernel
def _add_rows(
    vectors: np.ndarray, weights: np.ndarray, rows: np.ndarray, starts: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    for group in range(len(sums)):
        total = sums[group]
        for row in rows[starts[group] : starts[group + 1]]:
            if row >= 0:
                vector, weight = vectors[row], weights[row] if len(weights) else np.float32(1)
                totals[group] += weight
                for column in range(len(total)):
                    total[column] += weight * vector[column]


def weighted_sums(
    vectors: np.ndarray, rows: np.ndarray, starts: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each group `rows[starts[g] : starts[g + 1]]`, skipping -1. Returns the sums and their total weights."""
    sums, totals = np.zeros((len(starts) - 1, vectors.shape[1]), np.float32), np.zeros(len(starts) - 1)
    weights = np.zeros(0, np.float32) if weights is None else weights.astype(np.float32, copy=False)
    _add_rows(vectors, weights, rows.astype(np.int32, copy=False), starts, sums, totals)
    return sums, totals


@kernel
def add_scaled_rows(
    sums: np.ndarray, targets: np.ndarray, vectors: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> None:
    for entry in range(len(targets)):
        total, vector, weight = sums[targets[entry]], vectors[sources[entry]], weights[entry]
        for column in range(len(total)):
            total[column] += weight * vector[column]


@kernel
def first_known(rows: np.ndarray, starts: np.ndarray, firsts: np.ndarray) -> None:
    """Fill each line of `firsts` from its group's rows, skipping -1."""
    for group in range(len(firsts)):
        count = 0
        for row in rows[starts[group] : starts[group + 1]]:
            if count == firsts.shape[1]:
                break
            if row >= 0:
                firsts[group, count] = row
                count += 1


@kernel
def _transpose(rows: np.ndarray, starts: np.ndarray, places: np.ndarray, groups: np.ndarray) -> None:
    for group in range(len(starts) - 1):
        for row in rows[starts[group] : starts[group + 1]]:
            if row >= 0:
                groups[places[row]] = group
                places[row] += 1


@kernel
def _tally(groups: np.ndarray, ends: np.ndarray, places: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> None:
    start = 0
    for row in range(len(ends)):
        for i in range(start, ends[row]):
            group = groups[i]
            places[group] += i == start or group != groups[i - 1]
            rows[places[group] - 1] = row
            counts[places[group] - 1] += 1
        start = ends[row]


def bags(rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's distinct rows in ascending order, and their counts, by two counting sorts. Also the new starts."""
    sizes = np.bincount(rows + 1)[1:]
    ends, groups = np.cumsum(sizes) - sizes, np.empty(len(rows), np.int32)
    _transpose(rows, starts, ends, groups)
    places, distinct, counts = starts[:-1].copy(), np.empty_like(rows), np.zeros(len(rows), np.float32)
    _tally(groups, ends, places, distinct, counts)
    used = counts > 0
    return distinct[used], counts[used], np.concatenate([[0], np.cumsum(places - starts[:-1])])

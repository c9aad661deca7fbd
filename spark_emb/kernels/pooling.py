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

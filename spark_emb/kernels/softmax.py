"""One SGD step of a softmax for a batch of hidden vectors, as three matrix products.

With p = softmax(U h + priors), and n target words that the vector y counts,

    loss = -y . log(p)        error = y - n p        h += U' error        U += rate * error h'

A step is `predict`, then `reward` for each target, then `learn`.
"""

from typing import NamedTuple

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.layout import aligned_zeros
from spark_emb.kernels.simd import VECTOR_BYTES, load, maximum, splat, store
from spark_emb.kernels.vector_math import PANEL, add_product, exp

BATCH = 48  # a multiple of the panel and of the widest vector
_TILE = 16 * PANEL  # output rows that stay in the first-level cache through two products


class Softmax(NamedTuple):
    """Working memory, with a column for each hidden vector."""

    odds: np.ndarray  # of each word, up to a factor
    sums: np.ndarray
    scales: np.ndarray  # from odds to errors
    transposed: np.ndarray
    scaled: np.ndarray  # the hidden vectors, in rows, times the rate


def softmax_memory(output_rows: int, width: int) -> Softmax:
    sums, scales = aligned_zeros(2, BATCH)
    odds, transposed = aligned_zeros(output_rows, BATCH), aligned_zeros(width, BATCH)
    return Softmax(odds, sums, scales, transposed, aligned_zeros(BATCH, width))


def whole_panels(rows: int) -> int:
    return rows + -rows % PANEL


@inlined
def transpose(rows: np.ndarray, columns: np.ndarray) -> None:
    for i in range(BATCH):
        for j in range(len(columns)):
            columns[j, i] = rows[i, j]


@kernel
def predict(memory: Softmax, hidden: np.ndarray, outputs: np.ndarray, priors: np.ndarray) -> None:
    """There is a prior for each word. `outputs` may have more rows, to fill its last panel."""
    odds = memory.odds[: len(outputs)]
    transpose(hidden, memory.transposed)
    for word in range(len(priors)):
        for i in range(BATCH):
            odds[word, i] = priors[word]
    add_product(odds, outputs, memory.transposed)
    for i in range(BATCH):
        memory.scales[i] = 0
        for unused in range(len(priors), len(odds)):
            odds[unused, i] = 0
    for offset in range(0, 4 * BATCH, VECTOR_BYTES):
        column, step = np.intp(odds.ctypes.data) + offset, odds.strides[0]
        peak, running = load(column, 0), splat(0.0)
        for word in range(len(priors)):
            peak = maximum(peak, load(column, word * step))
        for word in range(len(priors)):
            weight = exp(load(column, word * step) - peak)
            store(column, word * step, weight)
            running = running + weight
        store(np.intp(memory.sums.ctypes.data), offset, running)


@inlined
def reward(memory: Softmax, column: int, targets: np.ndarray) -> float:
    """Set the words that one hidden vector should have predicted. Returns their summed loss."""
    loss, total = 0.0, memory.sums[column]
    for word in targets:
        loss -= np.log(memory.odds[word, column] / total)
    for word in targets:
        memory.odds[word, column] -= total / len(targets)
    memory.scales[column] = -len(targets) / total
    return loss


@kernel
def learn(memory: Softmax, hidden: np.ndarray, outputs: np.ndarray, rate: float) -> None:
    for i in range(BATCH):
        for j in range(hidden.shape[1]):
            memory.scaled[i, j] = np.float32(rate) * hidden[i, j]
    for start in range(0, len(outputs), _TILE):
        tile = outputs[start : start + _TILE]
        errors = memory.odds[start : start + len(tile)]
        for word in range(len(errors)):
            for i in range(BATCH):
                errors[word, i] *= memory.scales[i]
        add_product(hidden, errors.T, tile)
        add_product(tile, errors, memory.scaled)

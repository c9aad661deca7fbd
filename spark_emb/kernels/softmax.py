"""One SGD step of the full softmax for a batch of hidden vectors, as three matrix products.

With p = softmax(U h), and n target words that the vector y counts,

    loss = -y . log(p)        error = y - n p        h += rate * U' error        U += rate * error h'
"""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.layout import Plan, Scratch
from spark_emb.kernels.simd import VECTOR_BYTES, lane, load, maximum, splat, store
from spark_emb.kernels.vector_math import PANEL, add_product, exp

BATCH = 48  # a multiple of the panel and of the widest vector
_TILE = 16 * PANEL  # output rows that stay in the first-level cache through two products


@inlined
def _normalise(logits: np.ndarray, words: int, peaks: np.ndarray, sums: np.ndarray) -> None:
    """Turn each column into exp(logit - peak), and note its peak and sum."""
    for offset in range(0, 4 * BATCH, VECTOR_BYTES):
        column, step = np.intp(logits.ctypes.data) + offset, logits.strides[0]
        peak, running = load(column, 0), splat(0.0)
        for word in range(words):
            peak = maximum(peak, load(column, word * step))
        for word in range(words):
            weight = exp(load(column, word * step) - peak)
            store(column, word * step, weight)
            running = running + weight
        for i in range(VECTOR_BYTES // 4):
            peaks[offset // 4 + i], sums[offset // 4 + i] = lane(peak, i), lane(running, i)


@kernel
def softmax_step(
    scratch: Scratch, plan: Plan, first: int, count: int, cbow: bool, outputs: np.ndarray, words: int, rate: float
) -> tuple[float, float]:
    """Train the hidden rows of `count` focuses: to predict the focus (CBOW), or else its window."""
    hidden, original, logits = scratch.hidden[:BATCH], scratch.hidden[BATCH:], scratch.logits
    peaks, sums, scales = scratch.errors[0], scratch.errors[1], scratch.errors[2]
    for i in range(BATCH):
        for j in range(hidden.shape[1]):
            scratch.transposed[j, i] = original[i, j]
    for word in range(len(logits)):
        for i in range(BATCH):
            logits[word, i] = 0
    add_product(logits, outputs, scratch.transposed)
    _normalise(logits, words, peaks, sums)

    loss, examples = 0.0, 0
    for i in range(BATCH):
        scales[i] = 0
    for i in range(count):
        focus = first + i
        start, stop = (focus, focus + 1) if cbow else (plan.starts[focus], plan.stops[focus])
        targets = 1 if cbow else stop - start - 1
        for position in range(start, stop):
            if cbow or position != focus:
                loss -= np.log(logits[plan.words[position], i] / sums[i])
        for position in range(start, stop):
            if cbow or position != focus:
                logits[plan.words[position], i] -= sums[i] / targets
        scales[i] = -rate * targets / sums[i]
        examples += targets
    for word in range(words):
        for i in range(BATCH):
            logits[word, i] *= scales[i]

    for start in range(0, len(outputs), _TILE):
        errors, tile = logits[start : start + _TILE], outputs[start : start + _TILE]
        add_product(hidden, errors.T, tile)
        add_product(tile, errors, original)
    return loss, float(examples)  # the second derivatives of one softmax sum to nearly 1

"""GloVe's AdaGrad. A row is a vector w, then its bias b, then its squared gradients so far, G.

For a pair that occurs x times, with f = min(1, (x / x_max) ** 0.75),

    miss = w.w' + b + b' - log(x)        loss = f miss^2 / 2        step = rate * f * miss / sqrt(1 + STRIDE * G)
    w -= step * w'        b -= step        G += GROWTH * (f miss)^2 * mean(w'^2)

and the same for the context's row. One G for a row, not for each number, halves the memory that a step touches.
"""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.layout import Rows, address
from spark_emb.kernels.simd import VECTOR_BYTES, broadcast, fma, lane, load, splat, store, store_one, store_sums
from spark_emb.kernels.vector_math import prefetch_row

# Stanford's tool sums squared steps at its rate of 0.05. G is kept smaller by STRIDE, to stay in the range of weights.
STRIDE = 256
GROWTH = 0.05**2 / STRIDE
_AHEAD = 4


@inlined
def _number(row: int, column: int) -> float:
    return lane(broadcast(row, 4 * column), 0)


@inlined
def _step_size(row: int, dim: int, gradient: float, rate: float) -> float:
    return np.float32(rate) * gradient / np.sqrt(np.float32(1) + np.float32(STRIDE) * _number(row, dim + 1))


@inlined
def _update_tail(row: int, dim: int, step: float, growth: float) -> None:
    store_one(row + 4 * dim, _number(row, dim) - step)
    store_one(row + 4 * dim + 4, _number(row, dim + 1) + growth)


@inlined
def _step(word: int, context: int, scratch: np.ndarray, dim: int, target: float, weight: float, rate: float) -> float:
    """Returns the miss. `scratch` has a row of `dim` ones, which masks the bias and G, and a row to sum in."""
    mask, sums = np.intp(scratch.ctypes.data), scratch[1]
    product = word_square = context_square = splat(0.0)
    for offset in range(0, 4 * dim, VECTOR_BYTES):
        left, right = load(word, offset) * load(mask, offset), load(context, offset) * load(mask, offset)
        product = fma(left, right, product)
        word_square, context_square = fma(left, left, word_square), fma(right, right, context_square)
    store_sums(np.intp(sums.ctypes.data), ((product, word_square, context_square),))
    miss = sums[0] + _number(word, dim) + _number(context, dim) - target
    if rate:
        gradient = weight * miss
        steps = _step_size(word, dim, gradient, rate), _step_size(context, dim, gradient, rate)
        for offset in range(0, 4 * dim, VECTOR_BYTES):
            left, right, used = load(word, offset), load(context, offset), load(mask, offset)
            store(word, offset, fma(splat(-steps[0]), right * used, left))
            store(context, offset, fma(splat(-steps[1]), left * used, right))
        growth = np.float32(GROWTH / dim) * gradient * gradient
        _update_tail(word, dim, steps[0], growth * sums[2])
        _update_tail(context, dim, steps[1], growth * sums[1])
    return miss


@kernel
def train_pairs(
    pairs: np.ndarray,
    inputs: Rows,
    outputs: Rows,
    scratch: np.ndarray,
    dim: int,
    x_max: float,
    first_rate: float,
    last_rate: float,
) -> tuple[float, float, int]:
    """Train each pair in both directions. Returns the summed loss, its summed second derivative, and the examples."""
    loss = curvature = 0.0
    examples, slope = 0, (last_rate - first_rate) / max(len(pairs), 1)
    for index in range(len(pairs)):
        pair, soon = pairs[index], pairs[min(index + _AHEAD, len(pairs) - 1)]
        ratio = min(pair.count / np.float32(x_max), np.float32(1))
        target, weight, rate = np.log(pair.count), np.sqrt(ratio * np.sqrt(ratio)), first_rate + slope * index
        word, context, next_word, next_context = pair.word, pair.context, soon.word, soon.context
        for _ in range(1 + (word != context)):
            prefetch_row(inputs.row_bytes, address(inputs, next_word))
            prefetch_row(inputs.row_bytes, address(outputs, next_context))
            miss = _step(address(inputs, word), address(outputs, context), scratch, dim, target, weight, rate)
            loss, curvature, examples = loss + weight * miss * miss / 2, curvature + weight, examples + 1
            word, context, next_word, next_context = context, word, next_context, next_word
    return loss, curvature, examples

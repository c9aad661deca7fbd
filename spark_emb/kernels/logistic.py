"""One SGD step of logistic loss between input rows and blocks of six target rows.

A target has a sign s: +1 to attract, -1 to repel, 0 for an unused place. For input x and target u,

    loss = log(1 + exp(-s x.u))        error = s / (1 + exp(s x.u))
    x += rate * error * u              u += rate * error * x

Negative sampling and the tree loss differ only in which targets they choose.
"""

import numpy as np

from spark_emb.jit import inlined
from spark_emb.kernels.layout import Plan
from spark_emb.kernels.simd import (
    CACHE_LINE,
    LANES,
    VECTOR_BYTES,
    add_to,
    broadcast,
    exchange,
    fma,
    load,
    load_eight,
    maximum,
    minimum,
    multiply_pair,
    prefetch,
    splat,
    store,
    store_sums,
    zeros_like,
)
from spark_emb.kernels.vector_math import Strip, Vector, exp, prefetch_strip, stripwise, surprise

BLOCK = 6  # targets in a step: with two inputs, twelve accumulators
MOST_INPUTS = 10  # in a step: their updates to a target add up, and many more would overshoot
SLOTS = 8  # floats kept for a block's signs, and for each input's errors
_SLOT_BYTES = 4 * SLOTS
_ONES_THEN_ZEROS = np.repeat(np.array([1, 0], np.float32), 16)


@inlined
def _block(targets: np.ndarray, index: int) -> tuple[int, ...]:
    row = targets[np.uintp(index)]
    return row[0], row[1], row[2], row[3], row[4], row[5]


@inlined
def _score(inputs: np.ndarray, count: int, block: tuple[int, ...], scores: int, row_bytes: int) -> None:
    for i in range(0, count - 1, 2):
        sums = zeros_like(block), zeros_like(block)
        for offset in range(0, row_bytes, VECTOR_BYTES):
            sums = multiply_pair(load((inputs[i], inputs[i + 1]), offset), block, offset, sums)
        store_sums(scores + i * _SLOT_BYTES, sums)
    if count % 2:
        last = zeros_like(block)
        for offset in range(0, row_bytes, VECTOR_BYTES):
            last = fma(load(inputs[count - 1], offset), load(block, offset), last)
        store_sums(scores + (count - 1) * _SLOT_BYTES, (last,))


@inlined
def _scores_to_errors(scores: int, count: int, signs: int, shared: bool, rate: float) -> tuple[Vector, Vector]:
    """Of `count` slots, with signs of their own or the first one's. Returns the loss and its curvature."""
    loss = curvature = zero = splat(0.0)
    one = splat(1.0)
    for done in range(0, count * SLOTS, LANES):
        in_use = load(np.intp(_ONES_THEN_ZEROS.ctypes.data), 4 * (16 - min(count * SLOTS - done, 16)))
        sign = (load_eight(signs) if shared else load(signs, 4 * done)) * in_use
        margin = load(scores, 4 * done) * sign
        wrong = one / (one + exp(margin))
        store(scores, 4 * done, wrong * (sign * splat(rate)))
        unlikelier = minimum(wrong, one - wrong) * (sign * sign)
        loss = loss + maximum(zero - margin, zero) + surprise(unlikelier)
        curvature = fma(unlikelier, one - unlikelier, curvature)
    return loss, curvature


@inlined
def _update(
    inputs: np.ndarray, count: int, block: tuple[int, ...], errors: int, row_bytes: int, upcoming: tuple[int, ...]
) -> None:
    for offset in range(0, row_bytes, VECTOR_BYTES):
        if offset % CACHE_LINE == 0:
            prefetch(upcoming, offset)
        before = load(block, offset)
        change = zeros_like(block)
        for i in range(count):
            moved, change = exchange(errors + i * _SLOT_BYTES, load(inputs[i], offset), before, change)
            store(inputs[i], offset, moved)
        add_to(block, offset, change)


@inlined
def window_step(
    inputs: np.ndarray, plan: Plan, index: int, errors: int, rate: float, row_bytes: int
) -> tuple[Vector, Vector]:
    """Train several input rows against one block."""
    block = _block(plan.targets, index)
    _score(inputs, len(inputs), block, errors, row_bytes)
    sums = _scores_to_errors(errors, len(inputs), np.intp(plan.signs.ctypes.data) + index * _SLOT_BYTES, True, rate)
    _update(inputs, len(inputs), block, errors, row_bytes, _block(plan.targets, index + 2))
    return sums


@stripwise
def _update_one(
    strip: Strip, offset: int, row: int, plan: Plan, start: int, stop: int, errors: int, ahead: int, rate: float
) -> None:
    moved = load(row + offset, strip)
    x = fma(moved, splat(rate), zeros_like(strip))
    for index in range(np.uintp(start), np.uintp(stop)):
        for place in range(BLOCK):
            target, error = plan.targets[index, place] + offset, broadcast(errors, 4 * place)
            prefetch_strip(strip, offset, plan.targets[index + np.uintp(ahead), place])
            before = load(target, strip)
            moved = fma(error, before, moved)
            if rate:
                store(target, strip, fma(error, x, before))
        errors += _SLOT_BYTES
    store(row + offset, strip, moved)


@inlined
def batch_step(
    inputs: np.ndarray, plan: Plan, first: int, errors: int, rate: float, row_bytes: int
) -> tuple[Vector, Vector]:
    """Train one input row for each focus from `first` on, against that focus's blocks.

    The targets learn at `rate` and the inputs at 1, so that the caller may pass their change on at any rate.
    One row is too little to keep the CPU busy through the sigmoid, so each phase runs for the whole batch.
    """
    start, stop = plan.first_blocks[first], plan.first_blocks[first + len(inputs)]
    for i in range(len(inputs)):
        for index in range(plan.first_blocks[first + i], plan.first_blocks[first + i + 1]):
            _score(inputs[i:], 1, _block(plan.targets, index), errors + (index - start) * _SLOT_BYTES, row_bytes)
    sums = _scores_to_errors(errors, stop - start, np.intp(plan.signs.ctypes.data) + start * _SLOT_BYTES, False, 1.0)
    for i in range(len(inputs)):
        own = plan.first_blocks[first + i], plan.first_blocks[first + i + 1]
        _update_one(row_bytes, inputs[i], plan, *own, errors + (own[0] - start) * _SLOT_BYTES, stop - start, rate)
    return sums

"""The word2vec training loop: an input side and a loss side, combined over planned spans of text."""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.layout import (
    MAX_DOCUMENT,
    NEGATIVE_SAMPLING,
    SOFTMAX,
    SPAN,
    TREE,
    Plan,
    Recipe,
    Rows,
    Scratch,
    address,
    aligned_zeros,
)
from spark_emb.kernels.logistic import BLOCK, MOST_INPUTS, SLOTS, batch_step, window_step
from spark_emb.kernels.planning import plan_negatives, plan_paths, plan_windows
from spark_emb.kernels.simd import CACHE_LINE, LANES, prefetch, splat
from spark_emb.kernels.softmax import BATCH, softmax_step
from spark_emb.kernels.vector_math import Vector, gather_mean, prefetch_row, scatter_change, total

_MEANS_BATCH = 4  # focuses that CBOW trains at once


def workspace(recipe: Recipe, width: int, output_rows: int) -> tuple[Plan, Scratch]:
    words = SPAN + MAX_DOCUMENT + 1
    targets = max(recipe.negatives + 1, np.diff(recipe.path_starts).max(initial=0))
    per_word = -(-targets // BLOCK)
    blocks = (words + 2 * _MEANS_BATCH) * per_word  # prefetching looks past the last
    window, parts = 2 * recipe.window + 1, np.diff(recipe.part_starts).max(initial=0)
    batch = BATCH if recipe.loss == SOFTMAX else _MEANS_BATCH if recipe.cbow else 1
    hidden = aligned_zeros(2 * batch, width)
    plan = Plan(
        words=np.zeros(words, np.int64),
        starts=np.zeros(words, np.int64),
        stops=np.zeros(words, np.int64),
        first_blocks=np.zeros(words + 1, np.int64),
        targets=np.zeros((blocks, BLOCK), np.int64),
        signs=np.zeros((blocks, SLOTS), np.float32),
    )
    return plan, Scratch(
        vectors=np.zeros(words, np.int64),
        addresses=np.zeros(max(window, parts), np.int64),
        upcoming=np.zeros(parts, np.int64),
        ring=aligned_zeros(2 * (window + batch), width),
        hidden=hidden,
        means=hidden.ctypes.data + np.arange(batch) * hidden.strides[0],
        errors=aligned_zeros(max(MOST_INPUTS, _MEANS_BATCH * per_word), BATCH),
        spare=aligned_zeros(1, width),
        logits=aligned_zeros(output_rows if recipe.loss == SOFTMAX else 0, BATCH),
        transposed=aligned_zeros(width, BATCH),
    )


@inlined
def _pair(rows: np.ndarray, index: int) -> tuple[np.intp, np.intp]:
    first = np.intp(rows.ctypes.data) + index * rows.strides[0]
    return first, first + len(rows) // 2 * rows.strides[0]


@inlined
def _list_parts(addresses: np.ndarray, recipe: Recipe, inputs: Rows, word: int) -> int:
    start, stop = recipe.part_starts[word], recipe.part_starts[word + 1]
    for i in range(stop - start):
        addresses[i] = address(inputs, recipe.parts[np.uintp(start + i)])
    return stop - start


@inlined
def _enter(scratch: Scratch, plan: Plan, recipe: Recipe, inputs: Rows, position: int, count: int) -> None:
    """Form a word's mean of n-grams once, as it comes within reach of the focus."""
    mean, original = _pair(scratch.ring, position % (len(scratch.ring) // 2))
    parts = _list_parts(scratch.addresses, recipe, inputs, plan.words[position])
    coming = _list_parts(scratch.upcoming, recipe, inputs, plan.words[min(position + 2, count - 1)])
    gather_mean(scratch.addresses, parts, mean, original, inputs.row_bytes, scratch.upcoming[:coming])
    scratch.vectors[position] = mean
    # Three lookups lead to a row, so each is started a little before the next needs it.
    soon, later = plan.words[min(position + 4, count - 1)], plan.words[min(position + 8, count - 1)]
    prefetch(np.intp(recipe.part_starts.ctypes.data), 8 * later)
    prefetch_row(np.intp(recipe.parts.ctypes.data) + 4 * recipe.part_starts[soon], 3 * CACHE_LINE)


@inlined
def _leave(scratch: Scratch, plan: Plan, recipe: Recipe, inputs: Rows, position: int) -> None:
    """Hand all that the mean has learnt to each of its n-grams, undivided as in fastText."""
    mean, original = _pair(scratch.ring, position % (len(scratch.ring) // 2))
    parts = _list_parts(scratch.addresses, recipe, inputs, plan.words[position])
    scatter_change(scratch.addresses, parts, mean, original, 1.0, inputs.row_bytes)


@inlined
def _list_context(scratch: Scratch, plan: Plan, focus: int) -> int:
    start, count = plan.starts[focus], plan.stops[focus] - plan.starts[focus] - 1
    for i in range(count):
        scratch.addresses[i] = scratch.vectors[np.uintp(start + i + (start + i >= focus))]
    return count


@inlined
def _train_window(scratch: Scratch, plan: Plan, focus: int, rate: float, row_bytes: int) -> tuple[Vector, Vector]:
    """Skip-gram: each context word against the targets of the focus."""
    count, errors = _list_context(scratch, plan, focus), np.intp(scratch.errors.ctypes.data)
    loss = curvature = splat(0.0)
    for block in range(plan.first_blocks[focus], plan.first_blocks[focus + 1]):
        for done in range(0, count, MOST_INPUTS):
            sums = window_step(
                scratch.addresses[done : min(count, done + MOST_INPUTS)], plan, block, errors, rate, row_bytes
            )
            loss, curvature = loss + sums[0], curvature + sums[1]
    return loss, curvature


@inlined
def _list_inputs(scratch: Scratch, plan: Plan, cbow: bool, focus: int) -> int:
    # With a softmax, skip-gram runs from the focus to its context, so that a window needs only one.
    scratch.addresses[0] = scratch.vectors[focus]
    return _list_context(scratch, plan, focus) if cbow else 1


@inlined
def _train_means(
    scratch: Scratch, plan: Plan, recipe: Recipe, first: int, stop: int, softmax_rows: np.ndarray, rate: float
) -> tuple[Vector, Vector]:
    """CBOW, and any softmax: train one hidden row for each focus, and divide its change among its inputs."""
    row_bytes = scratch.hidden.strides[0]
    for focus in range(first, stop):
        count = _list_inputs(scratch, plan, recipe.cbow, focus)
        mean, original = _pair(scratch.hidden, focus - first)
        soon = min(focus + recipe.window + 2 * _MEANS_BATCH, len(scratch.vectors) - 1)
        gather_mean(scratch.addresses, count, mean, original, row_bytes, scratch.vectors[soon : soon + 1])
    if recipe.loss == SOFTMAX:
        totals = softmax_step(scratch, plan, first, stop - first, recipe.cbow, softmax_rows, len(recipe.keep), rate)
        sums = splat(totals[0] / LANES), splat(totals[1] / LANES)
    else:
        errors = np.intp(scratch.errors.ctypes.data)
        sums = batch_step(scratch.means[: stop - first], plan, first, errors, rate, row_bytes)
    for focus in range(first, stop):
        count = _list_inputs(scratch, plan, recipe.cbow, focus)
        mean, original = _pair(scratch.hidden, focus - first)
        scatter_change(scratch.addresses, count, mean, original, 1.0 / count, row_bytes)
    return sums


@kernel
def _train_span(
    scratch: Scratch,
    plan: Plan,
    recipe: Recipe,
    count: int,
    inputs: Rows,
    softmax_rows: np.ndarray,
    rate: float,
    due: tuple[int, float, float],
) -> tuple[float, float, float]:
    """Train the planned words. Returns the loss, its second derivative, and the rate reached.

    `due` is the word at which the rate is next updated, the exact rate at word 0, and its fall per word.
    """
    next_update, exact_rate, fall = due
    composed = len(recipe.parts) > 0
    batch = len(scratch.means)
    if not composed:
        for position in range(count):
            scratch.vectors[position] = address(inputs, plan.words[position])
    entered = left = 0
    loss = curvature = splat(0.0)
    for first in range(0, count, batch):
        stop = min(first + batch, count)
        while composed and entered < min(stop + recipe.window, count):
            _enter(scratch, plan, recipe, inputs, entered, count)
            entered += 1
        if batch > 1:
            sums = _train_means(scratch, plan, recipe, first, stop, softmax_rows, rate)
        else:
            prefetch_row(scratch.vectors[min(first + recipe.window + 2, count - 1)], inputs.row_bytes)
            sums = _train_window(scratch, plan, first, rate, inputs.row_bytes)
        loss, curvature = loss + sums[0], curvature + sums[1]
        while composed and left < (stop - recipe.window if stop < count else count):
            _leave(scratch, plan, recipe, inputs, left)
            left += 1
        while next_update <= stop:
            rate, next_update = exact_rate - fall * next_update, next_update + recipe.update_rate
    return total(loss), total(curvature), rate


@kernel
def train_documents(
    scratch: Scratch,
    plan: Plan,
    recipe: Recipe,
    ids: np.ndarray,
    offsets: np.ndarray,
    inputs: Rows,
    outputs: Rows,
    softmax_rows: np.ndarray,
    first_rate: float,
    last_rate: float,
    seed: int,
) -> tuple[float, float, int]:
    """One pass over documents. Returns the summed loss, its summed second derivative, and the examples."""
    loss = curvature = 0.0
    examples = document = trained = 0
    spare = np.intp(scratch.spare.ctypes.data)
    slope = (first_rate - last_rate) / max(offsets[-1] - offsets[0], 1)
    rate = first_rate
    while document < len(offsets) - 1:
        start = offsets[document]
        count, document = plan_windows(plan, recipe, ids, offsets, document, seed)
        if count == 0:
            break
        if recipe.loss == NEGATIVE_SAMPLING:
            plan_negatives(plan, recipe, count, outputs, spare, seed + (1 << 40) + trained * (recipe.negatives + BLOCK))
        elif recipe.loss == TREE:
            plan_paths(plan, recipe, count, outputs, spare)
        for focus in range(count):
            examples += 1 if recipe.cbow else plan.stops[focus] - plan.starts[focus] - 1
        due = (
            recipe.update_rate - trained % recipe.update_rate,
            first_rate - slope * (start - offsets[0]),
            slope * (offsets[document] - start) / count,
        )
        span_loss, span_curvature, rate = _train_span(scratch, plan, recipe, count, inputs, softmax_rows, rate, due)
        loss, curvature, trained = loss + span_loss, curvature + span_curvature, trained + count
    return loss, curvature, examples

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
    pair_at,
    prefetch_list,
)
from spark_emb.kernels.logistic import BLOCK, MOST_INPUTS, SLOTS, batch_step, window_step
from spark_emb.kernels.planning import plan_negatives, plan_paths, plan_windows
from spark_emb.kernels.simd import LANES, prefetch, splat
from spark_emb.kernels.softmax import BATCH, learn, predict, reward, softmax_memory
from spark_emb.kernels.vector_math import Vector, gather_mean, prefetch_row, scatter_change, total

_MEANS_BATCH = 4  # focuses that CBOW trains at once


def thread_memory(recipe: Recipe, width: int, output_rows: int) -> tuple[Plan, Scratch]:
    words = SPAN + MAX_DOCUMENT + 1
    targets = max(recipe.negatives + 1, np.diff(recipe.path_starts).max(initial=0))
    per_word = -(-targets // BLOCK)
    blocks = (words + 2 * _MEANS_BATCH) * per_word  # prefetching looks past the last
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
        ring=aligned_zeros(2 << (2 * recipe.window + batch).bit_length(), width),
        hidden=hidden,
        means=hidden.ctypes.data + np.arange(batch) * hidden.strides[0],
        errors=aligned_zeros(max(MOST_INPUTS, _MEANS_BATCH * per_word), 2 * SLOTS),
        spare=aligned_zeros(1, width),
        piece=np.zeros(2, np.int64),
        priors=np.zeros(recipe.words if recipe.loss == SOFTMAX else 0, np.float32),
        softmax=softmax_memory(output_rows if recipe.loss == SOFTMAX else 0, width),
    )


@inlined
def _enter(scratch: Scratch, plan: Plan, recipe: Recipe, inputs: Rows, position: int, count: int) -> None:
    """Form a word's mean of n-grams once, as it comes within reach of the focus."""
    pair = pair_at(scratch.ring, position & (len(scratch.ring) // 2 - 1))
    word, soon, starts = plan.words[position], plan.words[min(position + 2, count - 1)], recipe.part_starts
    upcoming = recipe.parts[starts[soon] : recipe.twin_starts[soon]]
    gather_mean(inputs.row_bytes, inputs, recipe.parts[starts[word] : starts[word + 1]], pair, upcoming)
    scratch.vectors[position] = pair[0]
    prefetch_list(starts, recipe.parts, plan.words, position, count)
    prefetch(np.intp(recipe.twin_starts.ctypes.data), 8 * plan.words[min(position + 8, count - 1)])


@inlined
def _leave(scratch: Scratch, plan: Plan, recipe: Recipe, inputs: Rows, position: int) -> None:
    """Hand all that the mean has learnt to each of its n-grams, undivided as in fastText."""
    pair, word = pair_at(scratch.ring, position & (len(scratch.ring) // 2 - 1)), plan.words[position]
    parts = recipe.parts[recipe.part_starts[word] : recipe.twin_starts[word]]
    scatter_change(inputs.row_bytes, inputs, parts, pair, 1.0)


@inlined
def _swap_focus(scratch: Scratch, plan: Plan, focus: int) -> tuple[np.uintp, np.uintp]:
    """Move the focus to the front of its window, or back again. Returns where the context then lies."""
    vectors, start, own = scratch.vectors, np.uintp(plan.starts[np.uintp(focus)]), np.uintp(focus)
    vectors[start], vectors[own] = vectors[own], vectors[start]
    return start + np.uintp(1), np.uintp(plan.stops[own])


@inlined
def _train_window(scratch: Scratch, plan: Plan, focus: int, rate: float, row_bytes: int) -> tuple[Vector, Vector]:
    """Skip-gram: each context word against the targets of the focus."""
    start, stop = _swap_focus(scratch, plan, focus)
    context, errors = scratch.vectors[start:stop], np.intp(scratch.errors.ctypes.data)
    loss = curvature = splat(0.0)
    for block in range(plan.first_blocks[focus], plan.first_blocks[focus + 1]):
        for done in range(0, len(context), MOST_INPUTS):
            sums = window_step(context[done : done + MOST_INPUTS], plan, block, errors, rate, row_bytes)
            loss, curvature = loss + sums[0], curvature + sums[1]
    _swap_focus(scratch, plan, focus)
    return loss, curvature


@inlined
def _inputs_of(context: tuple[np.uintp, np.uintp], cbow: bool) -> slice:
    # With a softmax, skip-gram runs from the focus to its context, so that a window needs only one.
    return slice(context[0], context[1]) if cbow else slice(context[0] - np.uintp(1), context[0])


@kernel
def _softmax_step(
    scratch: Scratch, plan: Plan, first: int, stop: int, cbow: bool, outputs: np.ndarray, rate: float
) -> tuple[float, float]:
    """Each hidden row predicts its focus (CBOW), or else its context."""
    predict(scratch.softmax, scratch.hidden[:BATCH], outputs, scratch.priors)
    loss, examples, words = 0.0, 0, plan.words
    for focus in range(first, stop):
        start = plan.starts[focus]
        words[start], words[focus] = words[focus], words[start]
        targets = words[start : start + 1] if cbow else words[start + 1 : plan.stops[focus]]
        loss, examples = loss + reward(scratch.softmax, focus - first, targets), examples + len(targets)
        words[start], words[focus] = words[focus], words[start]
    learn(scratch.softmax, scratch.hidden[:BATCH], outputs, rate)
    return loss, float(examples)  # the second derivatives of one softmax sum to nearly 1


@inlined
def _train_means(
    scratch: Scratch, plan: Plan, recipe: Recipe, first: int, stop: int, softmax_rows: np.ndarray, rate: float
) -> tuple[Vector, Vector]:
    """CBOW, and any softmax: train one hidden row for each focus, and divide its change among its inputs."""
    row_bytes, by_address = scratch.hidden.strides[0], Rows(0, 0, 0, 1)
    for focus in range(first, stop):
        rows = scratch.vectors[_inputs_of(_swap_focus(scratch, plan, focus), recipe.cbow)]
        soon = min(focus + recipe.window + 2 * _MEANS_BATCH, len(scratch.vectors) - 1)
        prefetch_row(row_bytes, scratch.vectors[soon])
        gather_mean(row_bytes, by_address, rows, pair_at(scratch.hidden, focus - first), rows[:0])
        _swap_focus(scratch, plan, focus)
    if recipe.loss == SOFTMAX:
        totals = _softmax_step(scratch, plan, first, stop, recipe.cbow, softmax_rows, rate * recipe.target_gain)
        sums = splat(totals[0] / LANES), splat(totals[1] / LANES)
    else:
        errors = np.intp(scratch.errors.ctypes.data)
        sums = batch_step(scratch.means[: stop - first], plan, first, errors, rate * recipe.target_gain, row_bytes)
    for focus in range(first, stop):
        rows = scratch.vectors[_inputs_of(_swap_focus(scratch, plan, focus), recipe.cbow)]
        share = np.float32(rate) / np.float32(recipe.usual_context or len(rows))
        scatter_change(row_bytes, by_address, rows, pair_at(scratch.hidden, focus - first), share)
        _swap_focus(scratch, plan, focus)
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
            prefetch_row(inputs.row_bytes, scratch.vectors[min(first + recipe.window + 2, count - 1)])
            sums = _train_window(scratch, plan, first, rate, 4 * recipe.dim)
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

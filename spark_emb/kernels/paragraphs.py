"""Paragraph vectors: CBOW in which the document's own vector joins each context. With no window, it is alone.

No vector is kept for any document. Training infers it afresh on each visit, as `embed` does later.
"""

from typing import NamedTuple

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.layout import MAX_DOCUMENT, Plan, Recipe, Rows, Scratch, address, pair_at
from spark_emb.kernels.logistic import batch_step
from spark_emb.kernels.planning import plan_negatives, plan_windows
from spark_emb.kernels.sampling import below, random_bits
from spark_emb.kernels.simd import splat
from spark_emb.kernels.vector_math import gather_mean, prefetch_row, scatter_change, total

FEW_WORDS = 30  # a mean of fewer says little, so it counts for less; fitted to IMDB


class Visit(NamedTuple):
    """How each document is fitted."""

    opening: float  # its vector starts as this times the mean of its words' output rows, which nearly saves a pass
    own_rates: np.ndarray  # of its vector, in each pass
    first_rate: float  # of the tables
    last_rate: float
    seed: int
    alike: bool  # every document gets the same draws, so that its vector depends on nothing but its words


@inlined
def _pass(
    scratch: Scratch, plan: Plan, count: int, vector: int, own_rate: float, rate: float, with_words: bool
) -> tuple[float, float]:
    """The document's vector learns at `own_rate`, and the tables at `rate`."""
    row_bytes, by_address, vectors = scratch.hidden.strides[0], Rows(0, 0, 0, 1), scratch.vectors
    loss = curvature = splat(0.0)
    for first in range(0, count, len(scratch.means)):
        stop = min(first + len(scratch.means), count)
        for focus in range(first, stop):
            if with_words:
                prefetch_row(row_bytes, vectors[min(focus + 12, count - 1)])
            word, vectors[focus] = vectors[focus], vector
            window = vectors[plan.starts[focus] : plan.stops[focus]]
            gather_mean(row_bytes, by_address, window, pair_at(scratch.hidden, focus - first), window[:0])
            vectors[focus] = word
        sums = batch_step(
            scratch.means[: stop - first], plan, first, np.intp(scratch.errors.ctypes.data), rate, row_bytes
        )
        loss, curvature = loss + sums[0], curvature + sums[1]
        for focus in range(first, stop):
            word, vectors[focus] = vectors[focus], vector
            window, pair = vectors[plan.starts[focus] : plan.stops[focus]], pair_at(scratch.hidden, focus - first)
            shared = rate if with_words else 0.0
            if shared:
                scatter_change(row_bytes, by_address, window, pair, shared / len(window))
            scatter_change(row_bytes, by_address, vectors[focus : focus + 1], pair, (own_rate - shared) / len(window))
            vectors[focus] = word
    return total(loss), total(curvature)


@kernel
def fit_documents(
    scratch: Scratch,
    plan: Plan,
    recipe: Recipe,
    ids: np.ndarray,
    offsets: np.ndarray,
    inputs: Rows,
    outputs: Rows,
    results: np.ndarray,
    visit: Visit,
) -> tuple[float, float, int]:
    """Infer each document's vector into the rows of `results`, round and round, while the tables learn.

    Returns the loss, its second derivative, and the examples.
    """
    opening, own_rates, first_rate, last_rate, seed, alike = visit
    loss = curvature = 0.0
    examples = 0
    for document in range(len(offsets) - 1):
        words, vector = ids[offsets[document] : offsets[document + 1]], results[document % len(results)]
        rate = first_rate + (last_rate - first_rate) * (offsets[document] - offsets[0]) / (offsets[-1] - offsets[0] + 1)
        state, own = seed + (0 if alike else offsets[document]), np.intp(vector.ctypes.data)
        vector[:] = 0
        for number, own_rate in enumerate(own_rates):
            for start in range(0, len(words), MAX_DOCUMENT):
                state = int(below(random_bits(state), 1 << 31)) << 31
                scratch.piece[0], scratch.piece[1] = start, min(start + MAX_DOCUMENT, len(words))
                count, _ = plan_windows(plan, recipe, words, scratch.piece, 0, state)
                plan_negatives(plan, recipe, count, outputs, np.intp(scratch.spare.ctypes.data), state + (1 << 40))
                if opening and count and number == start == 0:
                    gather_mean(outputs.row_bytes, outputs, plan.words[:count], (own, own), plan.words[:0])
                    for column in range(len(vector)):
                        vector[column] *= np.float32(opening * count / (count + FEW_WORDS))
                for position in range(count):
                    scratch.vectors[position] = address(inputs, plan.words[position])
                sums = _pass(scratch, plan, count, own, own_rate, rate, recipe.window > 0)
                loss, curvature, examples = loss + sums[0], curvature + sums[1], examples + count
    return loss, curvature, examples

"""Choose the words, windows and targets of a span of documents."""

import numpy as np

from spark_emb.jit import kernel
from spark_emb.kernels.layout import SPAN, Plan, Recipe, Rows, address, prefetch_list
from spark_emb.kernels.logistic import BLOCK
from spark_emb.kernels.sampling import below, draw, passes, prefetch_draw, random_bits

_REUSE_GAP, _USES = 16, 4  # fitted to Wikipedia
_DRAWS_AHEAD = 32


@kernel
def plan_windows(
    plan: Plan, recipe: Recipe, ids: np.ndarray, offsets: np.ndarray, document: int, seed: int
) -> tuple[int, int]:
    """Subsample documents from `document` on. Returns the words planned and the next document."""
    count, reaches = 0, seed + (2 << 40) + offsets[document]
    while document < len(offsets) - 1 and count < SPAN:
        first = count
        for position in range(offsets[document], offsets[document + 1]):
            word = ids[np.uintp(position)]
            plan.words[np.uintp(count)] = word
            count += passes(random_bits(seed + position), recipe.keep[np.uintp(min(word, len(recipe.keep) - 1))])
        if count < first + recipe.fewest_words:
            count = first
        for focus in range(first, count):
            reach = recipe.window - below(random_bits(reaches + focus), recipe.window)
            plan.starts[focus] = max(first, focus - reach)
            plan.stops[focus] = min(count, focus + reach + 1)
        document += 1
    return count, document


@kernel
def plan_negatives(plan: Plan, recipe: Recipe, count: int, outputs: Rows, spare: int, seed: int) -> None:
    """Each focus is the positive target of its window, and the whole window shares its negatives.

    Fetching a negative's row costs more than training it, so a draw serves several windows while it is
    in the cache. They lie `_REUSE_GAP` words apart, so that no context word meets the same draw twice.
    """
    blocks = recipe.negatives // BLOCK + 1
    for focus in range(count):
        own = address(outputs, plan.words[focus])
        fresh = focus % (_REUSE_GAP * _USES) < _REUSE_GAP
        for block in range(focus * blocks, (focus + 1) * blocks):
            targets, signs = plan.targets[np.uintp(block)], plan.signs[np.uintp(block)]
            earlier = plan.targets[np.uintp(block if fresh else block - _REUSE_GAP * blocks)]
            used = recipe.negatives + 1 - (block - focus * blocks) * BLOCK
            positives = 1 if block == focus * blocks else 0
            if fresh:
                for place in range(positives, BLOCK):
                    seed += 1
                    prefetch_draw(recipe.noise, random_bits(seed + _DRAWS_AHEAD))
                    targets[place] = address(outputs, draw(recipe.noise, random_bits(seed))) if place < used else spare
            for place in range(BLOCK):
                targets[place] = earlier[place]
                signs[place] = -1 if place < used and earlier[place] != own else 0
            if positives:
                targets[0], signs[0] = own, 1
        plan.first_blocks[focus + 1] = (focus + 1) * blocks


@kernel
def plan_paths(plan: Plan, recipe: Recipe, count: int, outputs: Rows, spare: int) -> None:
    """The targets of a focus are the tree nodes above it, signed by the branch that leads to it."""
    block = 0
    for focus in range(count):
        prefetch_list(recipe.path_starts, recipe.paths, plan.words, focus, count)
        start, stop = recipe.path_starts[plan.words[focus]], recipe.path_starts[plan.words[focus] + 1]
        for first in range(start, stop, BLOCK):
            for place in range(BLOCK):
                used = first + place < stop
                turn = recipe.paths[np.uintp(min(first + place, stop - 1))]
                plan.targets[block, place] = spare + (address(outputs, turn >> 1) - spare) * used
                plan.signs[block, place] = (1 - 2 * (turn & 1)) * used
            block += 1
        plan.first_blocks[focus + 1] = block

"""The estimate in docs/cluster.md, from the costs that benchmarks/executors.py measures."""

import numpy as np

from benchmarks.harness import heading, row
from spark_emb.training.narrowing import chances_of
from spark_emb.training.schedule import schedule, usual_rounds

TOKENS_PER_CORE_SECOND = 6.7e6
SECONDS_PER_LENT_MEGABYTE = 0.022  # of an executor's CPU, for lending, training's copies, changes and averaging
DRIVER_SECONDS_PER_EXECUTOR = 0.065  # in each round
NETWORK_MEGABYTES_PER_SECOND = 1250
CORES, EPOCHS, DIM = 8, 5, 100


def estimate(tokens, words, executors):
    counts = tokens / np.arange(1, words + 1) / np.sum(1 / np.arange(1, words + 1))
    steps = schedule(EPOCHS, 1, executors, tokens, None, usual_rounds(executors, tokens, EPOCHS))[1:]
    rows = sum(2 * chances_of(counts, (step.stop - step.start) / executors).sum() for step in steps)
    lent = rows * (DIM + 4) / 1e6
    training = tokens * EPOCHS / (executors * CORES * TOKENS_PER_CORE_SECOND)
    moving, network = lent * SECONDS_PER_LENT_MEGABYTE, 2 * lent / NETWORK_MEGABYTES_PER_SECOND
    driver = len(steps) * executors * DRIVER_SECONDS_PER_EXECUTOR
    total = training + moving + network + driver
    seconds = (f"{value:,.0f}" for value in (training, moving, driver, total))
    row(f"{tokens / 1e9:.0f} billion", executors, len(steps), *seconds, f"{network / total:.1%}")


if __name__ == "__main__":
    heading(
        "Tokens", "Executors", "Rounds", "Training, s", "Moving rows, s", "Driver, s", "In all, s", "Network's share"
    )
    for corpus_tokens in (2e9, 27e9):
        for count in (8, 64, 256):
            estimate(corpus_tokens, 1_000_000, count)

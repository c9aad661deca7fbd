"""Whole commands on small and on wide inputs, in this process, beside gensim at equal settings."""

import argparse
import sys
import tempfile

from benchmarks import harness, scale
from benchmarks.everything import GENSIM_MODEL, INPUTS, MODEL, gensim_means, gensim_training, python, tokenized
from benchmarks.harness import WORK, heading, row

_TRIES = 3


def fastest(run, tries):
    return min((run() for _ in range(tries)), key=lambda each: each.seconds)


def show(task, ours, theirs):
    row(task, ours.seconds, ours.peak, theirs.seconds, theirs.peak, theirs.seconds / ours.seconds)


def beside_gensim(name, corpus, tries):
    ours = fastest(lambda: harness.train(corpus), tries + 1)
    tokens = tokenized(name, corpus)
    show(f"`train`, {name}", ours, fastest(lambda: python(gensim_training(tokens)), tries))
    ours = fastest(
        lambda: harness.command("embed", MODEL, corpus, "--output", WORK / "table", "--overwrite"), tries + 1
    )
    show(f"`embed`, {name}", ours, fastest(lambda: python(GENSIM_MODEL + gensim_means(tokens)), tries))


def tweets():
    beside_gensim("tweets", INPUTS["tweets"](), _TRIES)


def wide():
    beside_gensim("million-words", scale.wide_corpus(), 1)


def first_run():
    with tempfile.TemporaryDirectory() as cache:
        command = sys.executable, "-m", "spark_emb", "train", harness.data("tasks/sonnets.txt"), "--output", MODEL
        for label in ("first run", "second run"):
            run = harness.timed(*command, "--overwrite", NUMBA_CACHE_DIR=cache)
            row(f"`train`, sonnets, {label}", run.seconds, run.peak, "", "", "")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (tweets, wide, first_run)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    heading("Command", "Seconds", "Peak GB", "gensim, s", "gensim, GB", "Times gensim")
    for chosen in parser.parse_args().tables:
        tables[chosen]()

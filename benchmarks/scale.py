"""Time and memory as the corpus, the cluster and the vocabulary grow."""

import argparse
import shutil

import numpy as np

from benchmarks import harness, tweet_dump, zipf
from benchmarks.harness import WORK, heading, row

_STAGES = {"count": "Reading", "encode": "Encoding", "train": "Training", "write": "Writing"}


def ten_copies():
    for copy in range(10):
        harness.cached(f"ten/{copy}.txt", lambda file: shutil.copyfileobj(harness.wikipedia().open("rb"), file))
    return WORK / "ten"


def show(label, run):
    training = run.result["training"]
    in_turns = run.result["settings"]["partitions"] > 2  # then partitions also wait for a core
    moving = "" if in_turns else f"{1 - training['task_seconds'] / run.result['timings']['train']:.0%}"
    row(
        label,
        run.seconds,
        run.result["timings"]["train"],
        moving,
        training["rounds"],
        run.peak,
        run.python_peak,
        run.driver_peak,
    )


def table(title):
    heading(
        title,
        "Whole run, s",
        "Training, s",
        "Moving and averaging",
        "Rounds",
        "Peak GB",
        "Largest Python, GB",
        "Driver's Python, GB",
    )


def copies(options):
    table("In this process")
    show("Wikipedia", harness.train(harness.wikipedia()))
    show("Ten copies, `--min-count 50`", retraining := harness.train(ten_copies(), min_count=50))
    shutil.rmtree(store := WORK / "store", ignore_errors=True)
    harness.command("refresh", init_from=WORK / "model", run_id="start", store=store)
    heading("Refreshing that model, whole command", "Seconds", "Share of retraining")
    run = harness.command("refresh", harness.first_lines(harness.wikipedia(), 0.3), run_id="night", store=store)
    row("3% of the ten", run.seconds, run.seconds / retraining.seconds)


def driver(options):
    table("`local-cluster`, Wikipedia, 1 epoch of 1 round")
    for count in (2, 32):
        master = "local-cluster[2,1,1024]"
        show(
            f"{count} partitions",
            harness.train(harness.wikipedia(), partitions=count, master=master, epochs=1, rounds=1),
        )


def wide_corpus():
    def write(file):
        for lines in np.split(np.random.default_rng(1).permutation(6_000_000) % 1_200_000, 60_000):
            file.write(f"w{' w'.join(map(str, lines))}\n".encode())

    return harness.cached("wide.txt", write)


def vocabulary(options):
    table("1.2 million generated words, dimension 300, 1 epoch")
    corpus, master = wide_corpus(), "local-cluster[2,1,1024]"
    show("In this process", harness.train(corpus, dim=300, epochs=1, tokenizer="whitespace"))
    settings = {"partitions": 2, "rounds": 1, "master": master, "conf": "spark.driver.memory=1g"}
    show("Two executors", harness.train(corpus, dim=300, epochs=1, tokenizer="whitespace", **settings))
    row("Load and query", harness.command("neighbors", WORK / "model", "w1").seconds)


def items(options):
    """Each item occurs at least once, so the model has 10 GB of weights."""
    table("10 million generated items, dimension 128, 1 epoch")
    corpus = zipf.corpus(40_000_000, 10_000_000, least_count=1)
    cluster = {"master": "local-cluster[2,1,1024]", "conf": "spark.executor.memoryOverhead=3g"}
    run = harness.train(corpus, dim=128, epochs=1, min_count=1, tokenizer="whitespace", **cluster)
    show(f"Two executors with 3 GB; {run.result['settings']['partitions']} partitions", run)
    query = harness.command("neighbors", WORK / "model", "w1")
    row("Load and query", query.seconds, "", "", "", query.peak)


def dump(options):
    folder = WORK / f"dump-{options.gigabytes}"
    if not folder.exists():
        tweet_dump.write_dump(folder, options.gigabytes * 1000)
    run = harness.train(folder)
    sizes = f"{run.result['records']['read']:,} records, {run.result['tokens']:,} tokens, {run.result['words']:,} words"
    heading(f"{options.gigabytes} GB of generated gzip tweets: {sizes}", "Seconds", "Peak GB")
    for stage, announcement in _STAGES.items():
        row(stage, run.result["timings"][stage], run.peaks.get(announcement, ""))
    row("whole command", run.seconds, run.peak)


if __name__ == "__main__":
    tables = {function.__name__: function for function in (copies, driver, vocabulary, items, dump)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--gigabytes", type=float, default=5)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments)

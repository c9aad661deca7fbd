"""The critical path of training as executors are added, and the chart of it.

The executors share this machine's cores, so the clock says nothing. The critical path is the CPU time of the
driver plus that of the busiest executor, from the end of the first epoch to the end of the last.
"""

import argparse
import contextlib
import json
import subprocess
import sys

import psutil

from benchmarks import harness, zipf
from benchmarks.harness import WORK, heading, row

TOKENS, WORDS = 160_000_000, 400_000


def _cpu_seconds(processes):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _cpu_by_role(job):
    """For the driver and each executor, the seconds of its Java and of its Python."""
    driver_java = job.children()[0]
    used = {"driver": (_cpu_seconds([driver_java]), _cpu_seconds([job]))}
    for executor in driver_java.children():
        used[executor.pid] = _cpu_seconds([executor]), _cpu_seconds(executor.children(recursive=True))
    return used


def critical_path(corpus, executors, epochs, checkout=None):
    """Seconds of the driver's Java and Python, then of the busiest executor's; and the job's result."""
    settings = {"master": f"local-cluster[{executors},1,1024]", "epochs": epochs, "partitions": executors}
    command = [sys.executable, "-m", "spark_emb", "train", corpus, "--output", WORK / "model", "--overwrite", "--json"]
    command += harness.flags(settings | {"tokenizer": "whitespace"})
    job = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=checkout)
    lines, ends = [], {}
    for line in job.stderr:
        lines.append(line)
        for epoch in (1, epochs):
            if line.startswith(f"{epoch / epochs:4.0%}  epoch {epoch}/"):
                ends[epoch] = _cpu_by_role(job)
    if job.wait():
        sys.exit("".join(lines[-20:]))
    spent = {role: [b - a for a, b in zip(ends[1][role], ends[epochs][role], strict=True)] for role in ends[1]}
    return [*spent.pop("driver"), *max(spent.values(), key=sum)], json.loads(job.stdout.read())


def chart(paths, file):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    counts, first = list(paths), next(iter(paths.values()))
    axes.plot(counts, list(paths.values()), "o-", color="#1565c0", label="measured")
    axes.plot(counts, [first / count for count in counts], ":", color="#9e9e9e", label="if nothing had to travel")
    axes.set(xscale="log", xlabel="Executors of one core", ylabel="Critical path, CPU seconds", ylim=(0, None))
    axes.set_title("160 million generated tokens of 400,000 words")
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(file, dpi=130)


def main(options):
    corpus, paths = zipf.corpus(TOKENS, WORDS, options.arrays), {}
    parts = "Driver's Java", "Driver's Python", "Executor's Java", "Executor's Python"
    heading("Executors", "Rounds", *parts, "Critical path, s", "Times shorter")
    for count in options.counts:
        seconds, result = critical_path(corpus, count, options.epochs, options.checkout)
        paths[count] = sum(seconds)
        row(count, result["training"]["rounds"], *seconds, paths[count], paths[options.counts[0]] / paths[count])
    if options.chart:
        chart(paths, options.chart)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--arrays", action="store_true", help="Read the corpus as Parquet arrays.")
    parser.add_argument("--checkout", help="Measure the spark_emb in this folder, such as an earlier release.")
    parser.add_argument("--chart", help="File to draw.")
    main(parser.parse_args())

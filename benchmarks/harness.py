"""What the benchmarks share: the data, timed processes, scores and Markdown rows."""

import bz2
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from spark_emb.analysis.evaluation import evaluate

WORK = Path(os.environ.get("SPARK_EMB_WORK", ".cache/bench")).resolve()
TESTS = {"analogy": "questions-words.txt", "MEN": "men.txt", "WordSim": "wordsim353.tsv", "RW": "rare-words.txt"}


def data(name):
    path = Path(os.environ.get("SPARK_EMB_DATA", "../shared/data"), name).resolve()
    if not path.exists():
        sys.exit(f"{path} is missing. Set SPARK_EMB_DATA to the data folder that docs/benchmarks.md describes.")
    return path


def cached(name, write):
    """A file under WORK, made by `write(file)` the first time."""
    path = WORK / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{path}.part", "wb") as file:
            write(file)
        os.rename(f"{path}.part", path)
    return path


def wikipedia():
    def unpack(file):
        for part in sorted(data("wikipedia").glob("part-*.bz2")):
            shutil.copyfileobj(bz2.open(part), file)

    return cached("wikipedia.txt", unpack)


def first_lines(corpus, share):
    if share == 1:
        return corpus
    count = int(share * sum(1 for _ in corpus.open("rb")))
    return cached(
        f"{corpus.stem}-{share}.txt", lambda file: file.writelines(itertools.islice(corpus.open("rb"), count))
    )


def labelled(name, label, text):
    """Two columns of a headerless TSV file of the data folder."""
    with (bz2.open if name.endswith(".bz2") else open)(data(name), "rt", encoding="utf-8", newline="\n") as file:
        rows = [line.rstrip("\n").split("\t") for line in file]
    return [row[label] for row in rows], [row[text] for row in rows]


@dataclass
class Run:
    seconds: float
    output: str
    peaks: dict  # GB in all processes, by the first word of the latest line on standard error
    driver_peak: float
    python_peak: float  # the highest resident size that any one Python process had

    @property
    def result(self):
        return json.loads(self.output.splitlines()[-1])

    @property
    def peak(self):
        return max(self.peaks.values())


def _memory(process):
    """Proportional set size counts a page that forked workers share once."""
    try:
        return process.memory_full_info().pss / 1e9
    except psutil.Error:
        return 0


def _highest_resident(process):
    """The kernel keeps this mark, so no short peak is missed."""
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9 if "python" in process.name() else 0
    except psutil.Error, OSError, TypeError:
        return 0


def timed(*command, **environment):
    peaks, driver_peak, python_peak, lines = {"Starting": 0}, 0, 0, ["Starting"]
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        )
        reader = threading.Thread(target=lambda: lines.extend(line for line in process.stderr if line[0].isalpha()))
        reader.start()
        # Ever more seldom, since reading a process's memory map stalls it.
        while reader.join(min(2, 0.1 + (time.perf_counter() - start) / 5)) or reader.is_alive():
            stage, own = lines[-1].split()[0].strip(":"), _memory(process)
            driver_peak = max(driver_peak, _highest_resident(process))
            python_peak = max(python_peak, driver_peak, *map(_highest_resident, process.children(recursive=True)))
            peaks[stage] = max(peaks.get(stage, 0), own + sum(map(_memory, process.children(recursive=True))))
        if process.wait():
            sys.exit(f"{command} failed:\n{''.join(lines[-20:])}")
        seconds = time.perf_counter() - start
        output.seek(0)
        return Run(seconds, output.read(), peaks, driver_peak, python_peak)


def flags(settings):
    values = {name: value if isinstance(value, tuple | list) else [value] for name, value in settings.items()}
    return [str(item) for name, value in values.items() for item in (f"--{name.replace('_', '-')}", *value)]


def command(*arguments, **settings):
    return timed(sys.executable, "-m", "spark_emb", *arguments, *flags(settings))


def train(corpus, *arguments, name="model", **settings):
    return command("train", corpus, "--output", WORK / name, "--overwrite", "--json", *arguments, **settings)


def tokens_per_second(run):
    """Corpus tokens before subsampling, over the rounds with all their transfers and checkpoints."""
    return run.result["tokens"] * run.result["settings"]["epochs"] / run.result["timings"]["train"]


def scores(embedding):
    return {name: evaluate(embedding, data(f"eval/{file}")).score or 0 for name, file in TESTS.items()}


def best_of(times, function):
    durations = []
    for _ in range(times):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def row(*cells):
    shown = (
        f"{cell:.{3 if abs(cell) < 1 else 2 if abs(cell) < 10 else 1}f}" if isinstance(cell, float) else cell
        for cell in cells
    )
    print("|", " | ".join(map(str, shown)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def comparisons():
    heading("Task", "spark-emb, s", "Peer", "Peer, s", "Times faster")


def compare(task, peer, theirs, ours):
    row(task, ours, peer, theirs, theirs / ours)
